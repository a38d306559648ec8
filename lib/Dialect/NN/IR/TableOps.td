include "Dialect/NN/IR/Base.td"

def FindOp : NN_Computation<"find", "Where each of `wanted` first is in the vector `keys`",
    "Computes", "FloatsLikeFirst", "Other"> {
  let description = "The places are int64. What is not there gets the number of keys.";
  let arguments = (ins NN_Data:$keys, NN_Data:$wanted);
  let example = [{ nn.find %a, %b : (tensor<5xi64>, tensor<2xi64>) -> tensor<2xi64> }];
}
