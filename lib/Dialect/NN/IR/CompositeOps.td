include "Dialect/NN/IR/Base.td"

def CompositeOp : NN_Action<"composite", "An op of some format that stays whole",
                            [RecursiveMemoryEffects, IsolatedFromAbove]> {
  let description = [{
    A target that knows `source` writes it with `settings`. For all else, the meaning is `body`,
    which takes the inputs.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, StrAttr:$source, DictionaryAttr:$settings);
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "`(` operands `)` $body attr-dict `:` functional-type(operands, results)";
  let example = [{
    nn.composite (%a) { ^bb0(%x: tensor<3xf32>): nn.yield %x : (tensor<3xf32>) -> () }
    {settings = {}, source = "identity"} : (tensor<3xf32>) -> tensor<3xf32>
  }];
}

def StateOp : NN_Action<"state", "What a recurrent op keeps from run to run",
                        [MemoryEffects<[MemRead]>]> {
  let description = "Unlike a variable it needs no initializer: it starts as the real number 0.";
  let arguments = (ins StrAttr:$key);
  let results = (outs AnyStaticShapeTensor:$result);
  let example = [{ nn.state {key = "h"} : () -> tensor<2x3xf32> }];
}

def SetStateOp : NN_Action<"set_state", "Replaces a state", [MemoryEffects<[MemWrite]>]> {
  let arguments = (ins AnyTensor:$value, StrAttr:$key);
  let example = [{ nn.set_state %a {key = "h"} : (tensor<2x3xf32>) -> () }];
}
