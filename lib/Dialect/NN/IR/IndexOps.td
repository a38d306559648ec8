include "Dialect/NN/IR/Base.td"

def SliceOp : NN_Computation<"slice", "A box inside the tensor; a size of -1 reaches to the end"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$starts, NN_Ints:$sizes);
}

def StridedSliceOp : NN_Computation<"strided_slice", "Python's x[start:stop:step] on every axis"> {
  let description = "Negative positions count from the end, and all are clamped to the axis.";
  let arguments = (ins AnyTensor:$input, NN_Ints:$starts, NN_Ints:$stops, NN_Ints:$steps);
}

def UpdateSliceOp : NN_Computation<"update_slice", "Overwrites a box, moved to fit if need be"> {
  let arguments = (ins AnyTensor:$input, AnyTensor:$update, NN_Ints:$starts);
}

def GatherOp : NN_Computation<"gather", "Takes slices along an axis"> {
  let description = "The first `batch_rank` axes of the input and of the indices go together.";
  let arguments = (ins AnyTensor:$input, AnyTensor:$indices, NN_Int:$axis, NN_Int:$batch_rank,
                       NN_Kind<"OutOfRange">:$out_of_range);
}

def GatherNdOp : NN_Computation<"gather_nd", "Takes the slices that index tuples name"> {
  let arguments = (ins AnyTensor:$input, AnyTensor:$indices, NN_Kind<"OutOfRange">:$out_of_range);
}

def ScatterNdOp : NN_Computation<"scatter_nd", "Updates the slices that index tuples name"> {
  let description = "Updates apply in order. Without `combine` each replaces its slice.";
  let arguments = (ins AnyTensor:$input, AnyTensor:$indices, AnyTensor:$updates,
                       NN_Kind<"OutOfRange">:$out_of_range,
                       OptionalAttr<NN_Kind<"Binary">>:$combine);
}
