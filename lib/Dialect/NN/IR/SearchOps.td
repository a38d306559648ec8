// Ops that find and group elements by their values.
include "Dialect/NN/IR/Base.td"

def NonzeroOp : NN_Computation<"nonzero", "The int64 coordinates of each element that is not 0",
    "Computes", "First", "Other"> {
  let arguments = (ins NN_Numbers:$input);
  let example = [{ nn.nonzero %a : (tensor<2x3xf32>) -> tensor<?x2xi64> }];
}

def UniqueOp : NN_Computation<"unique", "A vector's distinct elements, as they first appear",
    "Computes", "First", "Other"> {
  let description = "`positions` says where each element of the input is among `values`.";
  let arguments = (ins NN_Data:$input);
  let results = (outs AnyTensor:$values, NN_Ints:$positions);
  let example = [{ nn.unique %a : (tensor<5xf32>) -> (tensor<?xf32>, tensor<5xi32>) }];
}

def SegmentReduceOp : NN_Computation<"segment_reduce", "Combines the rows that share an id",
    "Computes", "First", "Other"> {
  let description = [{
    `ids` is a vector with one entry below `count` for each row; a negative one drops its row. The
    max or min of no rows is the dtype's lowest or highest finite number.
  }];
  let arguments = (ins NN_Numbers:$input, NN_Ints:$ids, NN_Ints:$count, NN_Kind<"Reduction">:$kind);
  let example = [{
    nn.segment_reduce %a, %b, %c {kind = "sum"} : (tensor<2x3xf32>, tensor<2xi32>, tensor<i32>) ->
    tensor<?x3xf32>
  }];
}
