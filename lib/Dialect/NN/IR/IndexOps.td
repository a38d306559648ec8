include "Dialect/NN/IR/Base.td"

def SliceOp : NN_Computation<"slice", "A box inside the tensor; a size of -1 reaches to the end",
    "Moves", "First", "AxisByAxis"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$starts, NN_Ints:$sizes);
  let example = [{
    nn.slice %a, %b, %c : (tensor<2x3xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<1x2xf32>
  }];
}

def StridedSliceOp : NN_Computation<"strided_slice", "Python's x[start:stop:step] on every axis",
    "Moves", "First", "AxisByAxis"> {
  let description = "Negative positions count from the end, and all are clamped to the axis.";
  let arguments = (ins AnyTensor:$input, NN_Ints:$starts, NN_Ints:$stops, NN_Ints:$steps);
  let example = [{
    nn.strided_slice %a, %b, %c, %d : (tensor<2x3xf32>, tensor<2xi32>, tensor<2xi32>,
    tensor<2xi32>) -> tensor<2x2xf32>
  }];
}

def UpdateSliceOp : NN_Computation<"update_slice", "Overwrites a box, moved to fit if need be",
    "Moves", "FirstTwo", "SameSizes"> {
  let arguments = (ins AnyTensor:$input, AnyTensor:$update, NN_Ints:$starts);
  let example = [{
    nn.update_slice %a, %b, %c : (tensor<2x3xf32>, tensor<1x3xf32>, tensor<2xi32>) ->
    tensor<2x3xf32>
  }];
}

def GatherOp : NN_Computation<"gather", "Takes slices along an axis",
    "Moves", "First", "Other"> {
  let description = "The first `batch_rank` axes of the input and of the indices go together.";
  let arguments = (ins AnyTensor:$input, NN_Indices:$indices, NN_Int:$axis, NN_Int:$batch_rank,
                       NN_Kind<"OutOfRange">:$out_of_range);
  let example = [{
    nn.gather %a, %b {axis = 0, batch_rank = 0, out_of_range = "error"} : (tensor<2x3xf32>,
    tensor<5xi32>) -> tensor<5x3xf32>
  }];
}

def GatherNdOp : NN_Computation<"gather_nd", "Takes the slices that index tuples name",
    "Moves", "First", "Other"> {
  let arguments = (ins AnyTensor:$input, NN_Indices:$indices, NN_Kind<"OutOfRange">:$out_of_range);
  let example = [{
    nn.gather_nd %a, %b {out_of_range = "error"} : (tensor<2x3xf32>, tensor<5x2xi32>) ->
    tensor<5xf32>
  }];
}

def ScatterNdOp : NN_Computation<"scatter_nd", "Updates the slices that index tuples name",
    RoleIf<"!getCombine()", "Moves">.value, "FirstAndThird", "SameSizes"> {
  let description = "Updates apply in order. Without `combine` each replaces its slice.";
  let arguments = (ins AnyTensor:$input, NN_Indices:$indices, AnyTensor:$updates,
                       NN_Kind<"OutOfRange">:$out_of_range,
                       OptionalAttr<NN_Kind<"Binary">>:$combine);
  let example = [{
    nn.scatter_nd %a, %b, %c {out_of_range = "error"} : (tensor<2x3xf32>, tensor<5x2xi32>,
    tensor<5xf32>) -> tensor<2x3xf32>
  }];
}
