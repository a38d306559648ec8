include "Dialect/NN/IR/Base.td"

def UnaryOp : NN_Computation<"unary", "A function of each element"> {
  let arguments = (ins AnyTensor:$input, NN_Kind<"Unary">:$kind);
}

def BinaryOp : NN_Computation<"binary", "A function of two broadcast tensors of one dtype"> {
  let arguments = (ins AnyTensor:$lhs, AnyTensor:$rhs, NN_Kind<"Binary">:$kind,
                       NN_Activation:$activation);
}

def SelectOp : NN_Computation<"select", "Chooses each element; all three operands broadcast"> {
  let arguments = (ins TensorOf<[I1]>:$condition, AnyTensor:$on_true, AnyTensor:$on_false);
}

def CastOp : NN_Computation<"cast", "Converts each element; floats round toward zero"> {
  let arguments = (ins AnyTensor:$input, NN_DType:$to);
}

def ReduceOp : NN_Computation<"reduce", "Combines the elements along some axes"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$axes, NN_Kind<"Reduction">:$kind,
                       NN_Flag:$keep_dims);
}

def ArgReduceOp : NN_Computation<"arg_reduce", "The position of the first max or min"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$axis, NN_Kind<"Reduction">:$kind, NN_DType:$to);
}

def CumulativeSumOp : NN_Computation<"cumulative_sum", "Running totals along an axis"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$axis, NN_Flag:$exclusive, NN_Flag:$backward);
}

def TopKOp : NN_Computation<"top_k", "The k largest along the last axis; ties go to the first"> {
  let arguments = (ins AnyTensor:$input, NN_Ints:$k);
  let results = (outs AnyTensor:$values, NN_Ints:$positions);
}

def SoftmaxOp : NN_Computation<"softmax", "Softmax, or its logarithm, over the last axis"> {
  let arguments = (ins AnyTensor:$input, NN_Flag:$log);
}

def NormalizeOp : NN_Computation<"standardize", "(x - mean) / sqrt(variance + epsilon)"> {
  let description = "The core of layer, group and instance normalization.";
  let arguments = (ins AnyTensor:$input, NN_Ints:$axes, NN_Real:$epsilon);
}
