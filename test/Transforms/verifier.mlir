// RUN: lathe-opt %s -split-input-file -verify-diagnostics

func.func @broadcast(%a: tensor<2x3xf32>, %b: tensor<4xf32>) -> tensor<2x3xf32> {
  // expected-error @+1 {{the shapes [2,3] and [4] do not broadcast}}
  %y = nn.binary %a, %b {kind = "add"} : (tensor<2x3xf32>, tensor<4xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// -----

func.func @result_type(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) -> tensor<2x3xf32> {
  // expected-error @+1 {{gives float32[2,4], not float32[2,3]}}
  %y = nn.matmul %a, %b : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// -----

func.func @dtype(%x: tensor<2xi32>) -> tensor<2xi32> {
  // expected-error @+1 {{tanh is not defined for int32}}
  %y = nn.unary %x {kind = "tanh"} : (tensor<2xi32>) -> tensor<2xi32>
  return %y : tensor<2xi32>
}
