// Ops that regroup or mix the elements of the last axis.
include "Dialect/NN/IR/Base.td"

def BitcastOp : NN_Computation<"bitcast", "The same bytes as another dtype"> {
  let description = "A narrower dtype adds a last axis, and a wider one takes it away.";
  let arguments = (ins AnyTensor:$input, NN_DType:$to);
}

def SpaceToDepthOp : NN_Computation<"space_to_depth", "Moves square blocks into the channels"> {
  let arguments = (ins AnyTensor:$input, NN_Int:$block);
}

def DepthToSpaceOp : NN_Computation<"depth_to_space", "The inverse of space_to_depth"> {
  let arguments = (ins AnyTensor:$input, NN_Int:$block);
}

def LocalResponseNormOp : NN_Computation<"local_response_norm",
    "x / (bias + alpha * the sum of the squares within `radius` channels) ^ beta"> {
  let arguments = (ins AnyTensor:$input, NN_Int:$radius, NN_Real:$bias, NN_Real:$alpha,
                       NN_Real:$beta);
}
