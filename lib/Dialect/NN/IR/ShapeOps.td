include "Dialect/NN/IR/Base.td"

def ShapeOp : NN_Computation<"shape", "A tensor's sizes, as int32"> {
  let arguments = (ins AnyTensor:$input);
}

def ReshapeOp : NN_Computation<"reshape", "The same elements in another shape; one size may be -1"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$shape);
}

def ExpandDimsOp : NN_Computation<"expand_dims", "Adds an axis of size 1"> {
  let description = "Becomes a reshape unless too many sizes are dynamic, as does `squeeze`.";
  let arguments = (ins AnyTensor:$input, NN_Ints:$axis);
}

def SqueezeOp : NN_Computation<"squeeze", "Drops the given axes, which have size 1"> {
  let arguments = (ins AnyTensor:$input, DenseI64ArrayAttr:$axes);
}

def TransposeOp : NN_Computation<"transpose", "The result's axis i is the input's axis order[i]"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$order);
}

def BroadcastToOp : NN_Computation<"broadcast_to", "Repeats a tensor to fill a shape"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$shape);
}

def TileOp : NN_Computation<"tile", "Repeats a tensor along each axis"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$multiples);
}

def ReverseOp : NN_Computation<"reverse", "Reverses some axes"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$axes);
}

def ConcatOp : NN_Computation<"concat", "Joins tensors along an axis"> {
  let arguments = (ins Variadic<AnyTensor>:$parts, NN_Int:$axis);
}

def StackOp : NN_Computation<"stack", "Joins tensors along a new axis"> {
  let arguments = (ins Variadic<AnyTensor>:$parts, NN_Int:$axis);
}

def SplitOp : NN_Computation<"split", "Cuts an axis into parts"> {
  let description = "One of `sizes` may be -1, for the rest. Without them the parts are equal.";
  let arguments = (ins AnyTensor:$input, Optional<NN_Ints>:$sizes, NN_Int:$axis);
  let results = (outs Variadic<AnyTensor>:$parts);
}

def UnstackOp : NN_Computation<"unstack", "Each slice along an axis, without that axis"> {
  let arguments = (ins AnyTensor:$input, NN_Int:$axis);
  let results = (outs Variadic<AnyTensor>:$parts);
}

def PadOp : NN_Computation<"pad", "Surrounds a tensor with a scalar; `amounts` is [rank, 2]"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$amounts, AnyTensor:$value);
}

def MirrorPadOp : NN_Computation<"mirror_pad", "Surrounds a tensor with its mirror image"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$amounts, NN_Kind<"Mirror">:$mode);
}

def SpaceToBatchOp : NN_Computation<"space_to_batch", "Pads, then moves blocks into the batch"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$block, NN_Ints:$amounts);
}

def BatchToSpaceOp : NN_Computation<"batch_to_space", "The inverse of space_to_batch"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$block, NN_Ints:$crops);
}

def RangeOp : NN_Computation<"range", "start, start + step, ... up to but without limit"> {
  let arguments = (ins AnyTensor:$start, AnyTensor:$limit, AnyTensor:$step);
}
