// Ops that regroup or mix the elements of the last axis.
include "Dialect/NN/IR/Base.td"

def BitcastOp : NN_Computation<"bitcast", "The same bytes as another dtype",
    "Computes", "First", "Other"> {
  let description = "A narrower dtype adds a last axis, and a wider one takes it away.";
  let arguments = (ins NN_Numbers:$input, NN_DType:$to);
  let example = [{ nn.bitcast %a {to = i32} : (tensor<2x3xf32>) -> tensor<2x3xi32> }];
}

def SpaceToDepthOp : NN_Computation<"space_to_depth", "Moves square blocks into the channels",
    "Moves", "First", "Other"> {
  let arguments = (ins AnyTensor:$input, NN_Int:$block);
  let example = [{
    nn.space_to_depth %a {block = 2} : (tensor<1x8x8x3xf32>) -> tensor<1x4x4x12xf32>
  }];
}

def DepthToSpaceOp : NN_Computation<"depth_to_space", "The inverse of space_to_depth",
    "Moves", "First", "Other"> {
  let arguments = (ins AnyTensor:$input, NN_Int:$block);
  let example = [{
    nn.depth_to_space %a {block = 2} : (tensor<1x4x4x12xf32>) -> tensor<1x8x8x3xf32>
  }];
}

def LocalResponseNormOp : NN_Computation<"local_response_norm",
    "x / (bias + alpha * the sum of the squares within `radius` channels) ^ beta",
    "Computes", "First", "SameSizes"> {
  let arguments = (ins NN_Floats:$input, NN_Int:$radius, NN_Real:$bias, NN_Real:$alpha,
                       NN_Real:$beta);
  let example = [{
    nn.local_response_norm %a {alpha = 1.0, beta = 0.5, bias = 1.0, radius = 2} :
    (tensor<1x8x8x3xf32>) -> tensor<1x8x8x3xf32>
  }];
}
