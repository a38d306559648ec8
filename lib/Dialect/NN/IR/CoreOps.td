include "Dialect/NN/IR/Base.td"

def ConstantOp : NN_Op<"constant", "A tensor: dense, splat, or a resource blob",
                       [ConstantLike, Pure, AllTypesMatch<["value", "result"]>]> {
  let arguments = (ins ElementsAttr:$value);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "attr-dict $value";
  let hasFolder = 1;
  let example = [{ nn.constant dense<[1.0, 2.0]> : tensor<2xf32> }];
}

def OpaqueOp : NN_Action<"opaque", "A source op whose meaning is not known",
                         [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let description = [{
    `reason` says why it could not be imported; an op that is opaque only because an operand is has
    none. A result whose dtype is not known has the type `none`.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, StrAttr:$source, OptionalAttr<StrAttr>:$reason,
                       UnitAttr:$has_effects);
  let results = (outs Variadic<AnyType>:$outputs);
  let example = [{
    nn.opaque %a {source = "DecodeJpeg"} : (tensor<!nn.string>) -> tensor<?x?x3xui8>
  }];
}

def HandleOp : NN_Op<"handle", "Names a variable while a model is imported", [Pure]> {
  let description = "`content` is the type of what it holds. Import leaves no use of it behind.";
  let arguments = (ins StrAttr:$variable, TypeAttr:$content);
  let results = (outs AnyTensor:$result);
  let example = [{
    nn.handle {content = tensor<2xf32>, variable = "v"} : () -> tensor<!nn.resource>
  }];
}

def ReadVariableOp : NN_Action<"read_variable", "A variable's value", [MemoryEffects<[MemRead]>]> {
  let arguments = (ins StrAttr:$variable);
  let results = (outs AnyTensor:$result);
  let example = [{ nn.read_variable {variable = "v"} : () -> tensor<2x3xf32> }];
}

def AssignVariableOp : NN_Action<"assign_variable", "Sets a variable, for this run and later ones",
                                 [MemoryEffects<[MemWrite]>]> {
  let arguments = (ins AnyTensor:$value, StrAttr:$variable);
  let example = [{ nn.assign_variable %a {variable = "v"} : (tensor<2x3xf32>) -> () }];
}

def AssertOp : NN_Action<"assert", "Fails the run unless all of `condition` is true",
                         [MemoryEffects<[MemWrite]>]> {
  let description = "Only runs keep it: no format that is written can raise an error.";
  let arguments = (ins TensorOf<[I1]>:$condition, StrAttr:$message);
  let example = [{ nn.assert %a {message = "id too large"} : (tensor<i1>) -> () }];
}

def RandomOp : NN_Action<"random", "Random floats", []> {
  let description = "Seeds that are both 0 ask for different numbers in every process.";
  let arguments = (ins NN_Ints:$shape, NN_Kind<"Distribution">:$kind, NN_Int:$seed, NN_Int:$seed2);
  // An allocation may be dropped when unused, but is never merged with another.
  let results = (outs Res<AnyTensor, "", [MemAlloc]>:$result);
  let example = [{
    nn.random %a {kind = "uniform", seed = 1, seed2 = 2} : (tensor<2xi32>) -> tensor<2x3xf32>
  }];
}

def YieldOp : NN_Op<"yield", "A region's results", [Pure, Terminator]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let example = [{
    nn.if %a { nn.yield : () -> () } else { nn.yield : () -> () } : (tensor<i1>) -> ()
  }];
}

def IfOp : NN_Action<"if", "Runs one of two regions", [RecursiveMemoryEffects, NoRegionArguments]> {
  let arguments = (ins TensorOf<[I1]>:$condition);
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region SizedRegion<1>:$then_branch, SizedRegion<1>:$else_branch);
  let assemblyFormat = [{
    operands $then_branch `else` $else_branch attr-dict `:` functional-type(operands, results)
  }];
  let hasRegionVerifier = 1;
  let example = [{
    nn.if %a { nn.yield %a : (tensor<i1>) -> () } else { nn.yield %a : (tensor<i1>) -> () }
    : (tensor<i1>) -> tensor<i1>
  }];
}

def WhileOp : NN_Action<"while", "Runs `body` while `condition` holds", [RecursiveMemoryEffects]> {
  let description = "Both regions take the loop values, and may use values from outside.";
  let arguments = (ins Variadic<AnyType>:$initial);
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region SizedRegion<1>:$condition, SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` operands `)` $condition `do` $body attr-dict `:` functional-type(operands, results)
  }];
  let hasRegionVerifier = 1;
  let example = [{
    nn.while (%a) { ^bb0(%x: tensor<i1>): nn.yield %x : (tensor<i1>) -> () }
    do { ^bb0(%x: tensor<i1>): nn.yield %x : (tensor<i1>) -> () } : (tensor<i1>) -> tensor<i1>
  }];
}
