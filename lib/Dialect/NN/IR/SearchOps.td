// Ops that find and group elements by their values.
include "Dialect/NN/IR/Base.td"

def NonzeroOp : NN_Computation<"nonzero", "The int64 coordinates of each element that is not 0"> {
  let arguments = (ins AnyTensor:$input);
}

def UniqueOp : NN_Computation<"unique", "A vector's distinct elements, as they first appear"> {
  let description = "`positions` says where each element of the input is among `values`.";
  let arguments = (ins AnyTensor:$input);
  let results = (outs AnyTensor:$values, NN_Ints:$positions);
}

def SegmentReduceOp : NN_Computation<"segment_reduce", "Combines the rows that share an id"> {
  let description = [{
    `ids` is a vector with one entry below `count` for each row; a negative one drops its row. The
    max or min of no rows is the dtype's lowest or highest finite number.
  }];
  let arguments = (ins AnyTensor:$input, NN_Ints:$ids, NN_Ints:$count, NN_Kind<"Reduction">:$kind);
}
