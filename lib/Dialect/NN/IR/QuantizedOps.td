// The only ops that compute on quantized types, so no rewrite of float or integer ops meets one.
include "Dialect/NN/IR/Base.td"

def QuantizeOp : NN_Computation<"quantize", "Rounds floats or quantized numbers to its type",
    "Computes", "First", "SameSizes"> {
  let arguments = (ins NN_Numbers:$input);
  let example = [{ nn.quantize %a : (tensor<3xf32>) -> tensor<3x!quant.uniform<i8:f32, 0.1>> }];
}

def DequantizeOp : NN_Computation<"dequantize", "The float32 numbers that a tensor stands for",
    "Computes", "First", "SameSizes"> {
  let description = "The input is quantized or float16. It is never folded, so weights stay small.";
  let arguments = (ins NN_Numbers:$input);
  let example = [{ nn.dequantize %a : (tensor<3xf16>) -> tensor<3xf32> }];
}

def QuantizedOp : NN_Computation<"quantized", "A float op, on quantized operands or results",
    "Computes", "FloatsLikeFirst", "Other"> {
  let description = [{
    `op` and `settings` are the float op's name and attributes. An op that only moves elements
    leaves the stored numbers as they are. A product of a float input and quantized weights first
    rounds the input to 8 bits, about zero unless `asymmetric_input` is set.
  }];
  let arguments = (ins Variadic<AnyTensor>:$inputs, StrAttr:$op, DictionaryAttr:$settings,
                       NN_Flag:$asymmetric_input);
  let results = (outs Variadic<AnyTensor>:$outputs);
  let example = [{
    nn.quantized %a {op = "nn.unary", settings = {kind = "relu"}} :
    (tensor<3x!quant.uniform<i8:f32, 0.1>>) -> tensor<3x!quant.uniform<i8:f32, 0.1>>
  }];
}
