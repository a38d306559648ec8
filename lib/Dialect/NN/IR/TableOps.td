include "Dialect/NN/IR/Base.td"

def FindOp : NN_Computation<"find", "Where each of `wanted` first is in the vector `keys`"> {
  let description = "The places are int64. What is not there gets the number of keys.";
  let arguments = (ins AnyTensor:$keys, AnyTensor:$wanted);
}
