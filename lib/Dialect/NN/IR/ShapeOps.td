include "Dialect/NN/IR/Base.td"

def ShapeOp : NN_Computation<"shape", "A tensor's sizes, as int32",
    "Chooses", "First", "Other"> {
  let arguments = (ins AnyTensor:$input);
  let example = [{ nn.shape %a : (tensor<2x3xf32>) -> tensor<2xi32> }];
}

def ReshapeOp : NN_Computation<"reshape", "The same elements in another shape; one size may be -1",
    "Reshapes", "First", "Other"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$shape);
  let example = [{ nn.reshape %a, %b : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<6xf32> }];
}

def ExpandDimsOp : NN_Computation<"expand_dims", "Adds an axis of size 1",
    "Reshapes", "First", "Other"> {
  let description = "Becomes a reshape unless too many sizes are dynamic, as does `squeeze`.";
  let arguments = (ins AnyTensor:$input, NN_Ints:$axis);
  let example = [{ nn.expand_dims %a, %b : (tensor<2x3xf32>, tensor<i32>) -> tensor<1x2x3xf32> }];
}

def SqueezeOp : NN_Computation<"squeeze", "Drops the given axes, which have size 1",
    "Reshapes", "First", "Other"> {
  let arguments = (ins AnyTensor:$input, DenseI64ArrayAttr:$axes);
  let example = [{ nn.squeeze %a {axes = array<i64: 0>} : (tensor<1x3xf32>) -> tensor<3xf32> }];
}

def TransposeOp : NN_Computation<"transpose", "The result's axis i is the input's axis order[i]",
    "Permutes", "First", "Other"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$order);
  let example = [{ nn.transpose %a, %b : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<3x2xf32> }];
}

def BroadcastToOp : NN_Computation<"broadcast_to", "Repeats a tensor to fill a shape",
    "Moves", "First", "Other"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$shape);
  let example = [{ nn.broadcast_to %a, %b : (tensor<3xf32>, tensor<2xi32>) -> tensor<2x3xf32> }];
}

def TileOp : NN_Computation<"tile", "Repeats a tensor along each axis",
    "Moves", "First", "AxisByAxis"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$multiples);
  let example = [{ nn.tile %a, %b : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<4x3xf32> }];
}

def ReverseOp : NN_Computation<"reverse", "Reverses some axes",
    "Moves", "First", "SameSizes"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$axes);
  let example = [{ nn.reverse %a, %b : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2x3xf32> }];
}

def ConcatOp : NN_Computation<"concat", "Joins tensors along an axis",
    "Moves", "All", "Other"> {
  let arguments = (ins Variadic<AnyTensor>:$parts, NN_Int:$axis);
  let example = [{
    nn.concat %a, %b {axis = 0} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  }];
}

def StackOp : NN_Computation<"stack", "Joins tensors along a new axis",
    "Moves", "All", "Other"> {
  let arguments = (ins Variadic<AnyTensor>:$parts, NN_Int:$axis);
  let example = [{
    nn.stack %a, %b {axis = 0} : (tensor<3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  }];
}

def SplitOp : NN_Computation<"split", "Cuts an axis into parts",
    "Moves", "First", "Other"> {
  let description = "One of `sizes` may be -1, for the rest. Without them the parts are equal.";
  let arguments = (ins AnyTensor:$input, Optional<NN_Ints>:$sizes, NN_Int:$axis);
  let results = (outs Variadic<AnyTensor>:$parts);
  let example = [{
    nn.split %a {axis = 0} : (tensor<2x3xf32>) -> (tensor<1x3xf32>, tensor<1x3xf32>)
  }];
}

def UnstackOp : NN_Computation<"unstack", "Each slice along an axis, without that axis",
    "Moves", "First", "Other"> {
  let arguments = (ins AnyTensor:$input, NN_Int:$axis);
  let results = (outs Variadic<AnyTensor>:$parts);
  let example = [{
    nn.unstack %a {axis = 0} : (tensor<2x3xf32>) -> (tensor<3xf32>, tensor<3xf32>)
  }];
}

def PadOp : NN_Computation<"pad", "Surrounds a tensor with a scalar; `amounts` is [rank, 2]",
    "Moves", "FirstAndThird", "AxisByAxis"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$amounts, AnyTensor:$value);
  let example = [{
    nn.pad %a, %b, %c : (tensor<2x3xf32>, tensor<2x2xi32>, tensor<f32>) -> tensor<4x5xf32>
  }];
}

def MirrorPadOp : NN_Computation<"mirror_pad", "Surrounds a tensor with its mirror image",
    "Moves", "First", "AxisByAxis"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$amounts, NN_Kind<"Mirror">:$mode);
  let example = [{
    nn.mirror_pad %a, %b {mode = "reflect"} : (tensor<2x3xf32>, tensor<2x2xi32>) ->
    tensor<4x5xf32>
  }];
}

def SpaceToBatchOp : NN_Computation<"space_to_batch", "Pads, then moves blocks into the batch",
    "Moves", "First", "Other"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$block, NN_Ints:$amounts);
  let example = [{
    nn.space_to_batch %a, %b, %c : (tensor<1x8x8x3xf32>, tensor<2xi32>, tensor<2x2xi32>) ->
    tensor<4x4x4x3xf32>
  }];
}

def BatchToSpaceOp : NN_Computation<"batch_to_space", "The inverse of space_to_batch",
    "Moves", "First", "Other"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$block, NN_Ints:$crops);
  let example = [{
    nn.batch_to_space %a, %b, %c : (tensor<4x4x4x3xf32>, tensor<2xi32>, tensor<2x2xi32>) ->
    tensor<1x8x8x3xf32>
  }];
}

def RangeOp : NN_Computation<"range", "start, start + step, ... up to but without limit",
    "Computes", "All", "Other"> {
  let arguments = (ins NN_Numbers:$start, NN_Numbers:$limit, NN_Numbers:$step);
  let example = [{
    nn.range %a, %b, %c : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<?xi32>
  }];
}
