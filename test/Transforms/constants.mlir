// RUN: lathe-opt %s -nn-freeze-variables -nn-simplify | FileCheck %s

// CHECK-LABEL: @small_constants_fold
// CHECK-NEXT: nn.constant dense<[2.000000e+00, 3.000000e+00]>
// CHECK-NEXT: return
func.func @small_constants_fold() -> tensor<?xf32> {
  %v = nn.read_variable {variable = "v"} : () -> tensor<?xf32>
  %y = nn.unary %v {kind = "sqrt"} : (tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @large_constants_stay_expressions
// CHECK: nn.unary {{.*}}nn.pending
func.func @large_constants_stay_expressions() -> tensor<512x512xf32> {
  %c = nn.constant dense<2.0> : tensor<512x512xf32>
  %y = nn.unary %c {kind = "sqrt"} : (tensor<512x512xf32>) -> tensor<512x512xf32>
  return %y : tensor<512x512xf32>
}

// CHECK-NOT: @initialize
func.func @initialize() attributes {nn.initializer} {
  %c = nn.constant dense<[4.0, 9.0]> : tensor<2xf32>
  nn.assign_variable %c {variable = "v"} : (tensor<2xf32>) -> ()
  return
}
