// RUN: lathe-opt %s -tf-to-nn -nn-optimize -nn-legalize-litert -nn-to-tfl | FileCheck %s

// CHECK-LABEL: @dense
// CHECK: %[[Y:.*]] = "tfl.fully_connected"(%arg0, {{.*}}fused_activation_function = 1{{.*}} -> tensor<?x3xf32>
// CHECK-NEXT: return %[[Y]]
func.func @dense(%x: tensor<?x2xf32>) -> tensor<*xf32> {
  %w = "tf.Const"() {value = dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>} : () -> tensor<*xf32>
  %b = "tf.Const"() {value = dense<[1.0, 2.0, 3.0]> : tensor<3xf32>} : () -> tensor<*xf32>
  %product = "tf.MatMul"(%x, %w) : (tensor<?x2xf32>, tensor<*xf32>) -> tensor<*xf32>
  %sum = "tf.BiasAdd"(%product, %b) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
  %y = "tf.Relu"(%sum) : (tensor<*xf32>) -> tensor<*xf32>
  return %y : tensor<*xf32>
}
