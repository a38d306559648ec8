// Lists of tensors. `element_shape` is -1 for an unknown rank, or sizes with -1 for unknown ones.
include "Dialect/NN/IR/Base.td"

class NN_ListOp<string mnemonic, string meaning> : NN_Action<mnemonic, meaning, [NoMemoryEffect]> {
  let results = (outs AnyTensor:$result);
}

def ListMakeOp : NN_ListOp<"list_make", "A list of items that are yet to be written"> {
  let arguments = (ins NN_Ints:$length, NN_Ints:$element_shape);
  let example = [{ nn.list_make %a, %b : (tensor<i32>, tensor<1xi32>) -> tensor<!nn.variant> }];
}

def ListFromOp : NN_ListOp<"list_from", "The slices of a tensor along its first axis"> {
  let arguments = (ins AnyTensor:$input);
  let example = [{ nn.list_from %a : (tensor<2x3xf32>) -> tensor<!nn.variant> }];
}

def ListLengthOp : NN_ListOp<"list_length", "The number of items, as int32"> {
  let arguments = (ins AnyTensor:$list);
  let example = [{ nn.list_length %a : (tensor<!nn.variant>) -> tensor<i32> }];
}

def ListResizeOp : NN_ListOp<"list_resize", "Cuts a list, or adds unwritten items"> {
  let arguments = (ins AnyTensor:$list, NN_Ints:$length, NN_Flag:$only_grows);
  let example = [{
    nn.list_resize %a, %b : (tensor<!nn.variant>, tensor<i32>) -> tensor<!nn.variant>
  }];
}

def ListReadOp : NN_ListOp<"list_read", "One item, or several of one shape, stacked"> {
  let description = "Without `indices` it reads all. An item that was never written is zeros.";
  let arguments = (ins AnyTensor:$list, NN_Ints:$element_shape, Optional<NN_Ints>:$indices);
  let example = [{ nn.list_read %a, %b : (tensor<!nn.variant>, tensor<1xi32>) -> tensor<?x3xf32> }];
}

def ListWriteOp : NN_ListOp<"list_write", "The list with one item replaced"> {
  let arguments = (ins AnyTensor:$list, NN_Ints:$index, AnyTensor:$item);
  let example = [{
    nn.list_write %a, %b, %c : (tensor<!nn.variant>, tensor<i32>, tensor<3xf32>) ->
    tensor<!nn.variant>
  }];
}
