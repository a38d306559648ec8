include "Dialect/NN/IR/Base.td"

def UnaryOp : NN_Computation<"unary", "A function of each element",
    "Computes", "First", "Elementwise"> {
  let arguments = (ins NN_Numbers:$input, NN_Kind<"Unary">:$kind);
  let example = [{ nn.unary %a {kind = "tanh"} : (tensor<2x3xf32>) -> tensor<2x3xf32> }];
}

def BinaryOp : NN_Computation<"binary", "A function of two broadcast tensors of one dtype",
    RoleIf<"getKind() == Binary::Max || getKind() == Binary::Min", "Chooses">.value, "All", "Elementwise"> {
  let arguments = (ins NN_Data:$lhs, NN_Data:$rhs, NN_Kind<"Binary">:$kind,
                       NN_Activation:$activation);
  let example = [{
    nn.binary %a, %b {kind = "add"} : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  }];
}

def SelectOp : NN_Computation<"select", "Chooses each element; all three operands broadcast",
    "Moves", "AllButFirst", "Elementwise"> {
  let arguments = (ins TensorOf<[I1]>:$condition, AnyTensor:$on_true, AnyTensor:$on_false);
  let example = [{
    nn.select %a, %b, %c : (tensor<2x1xi1>, tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  }];
}

def CastOp : NN_Computation<"cast", "Converts each element; floats round toward zero",
    "Computes", "First", "Elementwise"> {
  let arguments = (ins AnyTensor:$input, NN_DType:$to);
  let example = [{ nn.cast %a {to = i32} : (tensor<2x3xf32>) -> tensor<2x3xi32> }];
}

def ReduceOp : NN_Computation<"reduce", "Combines the elements along some axes",
    RoleIf<"getKind() == Reduction::Max || getKind() == Reduction::Min", "Chooses">.value, "First", "Other"> {
  let arguments = (ins NN_Numbers:$input, NN_Ints:$axes, NN_Kind<"Reduction">:$kind,
                       NN_Flag:$keep_dims);
  let example = [{
    nn.reduce %a, %b {kind = "sum"} : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2xf32>
  }];
}

def ArgReduceOp : NN_Computation<"arg_reduce", "The position of the first max or min",
    "Chooses", "First", "Other"> {
  let arguments = (ins NN_Numbers:$input, NN_Ints:$axis, NN_Kind<"Reduction">:$kind, NN_DType:$to);
  let example = [{
    nn.arg_reduce %a, %b {kind = "max", to = i32} : (tensor<2x3xf32>, tensor<i32>) ->
    tensor<2xi32>
  }];
}

def CumulativeSumOp : NN_Computation<"cumulative_sum", "Running totals along an axis",
    "Computes", "First", "SameSizes"> {
  let arguments = (ins NN_Numbers:$input, NN_Ints:$axis, NN_Flag:$exclusive, NN_Flag:$backward);
  let example = [{ nn.cumulative_sum %a, %b : (tensor<2x3xf32>, tensor<i32>) -> tensor<2x3xf32> }];
}

def TopKOp : NN_Computation<"top_k", "The k largest along the last axis; ties go to the first",
    "Chooses", "First", "Other"> {
  let arguments = (ins NN_Numbers:$input, NN_Ints:$k);
  let results = (outs AnyTensor:$values, NN_Ints:$positions);
  let example = [{
    nn.top_k %a, %b : (tensor<2x3xf32>, tensor<i32>) -> (tensor<2x2xf32>, tensor<2x2xi32>)
  }];
}

def SoftmaxOp : NN_Computation<"softmax", "Softmax, or its logarithm, over the last axis",
    "Computes", "First", "SameSizes"> {
  let arguments = (ins NN_Floats:$input, NN_Flag:$log);
  let example = [{ nn.softmax %a : (tensor<2x3xf32>) -> tensor<2x3xf32> }];
}

def NormalizeOp : NN_Computation<"normalize", "(x - mean) / sqrt(variance + epsilon)",
    "Computes", "First", "SameSizes"> {
  let description = "The core of layer, group and instance normalization.";
  let arguments = (ins NN_Floats:$input, NN_Ints:$axes, NN_Real:$epsilon);
  let example = [{
    nn.normalize %a, %b {epsilon = 1.0e-5} : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2x3xf32>
  }];
}
