// Lists of tensors. `element_shape` is -1 for an unknown rank, or sizes with -1 for unknown ones.
include "Dialect/NN/IR/Base.td"

class NN_ListOp<string mnemonic, string meaning> : NN_Action<mnemonic, meaning, [NoMemoryEffect]> {
  let results = (outs AnyTensor:$result);
}

def ListMakeOp : NN_ListOp<"list_make", "A list of items that are yet to be written"> {
  let arguments = (ins NN_Ints:$length, NN_Ints:$element_shape);
}

def ListFromOp : NN_ListOp<"list_from", "The slices of a tensor along its first axis"> {
  let arguments = (ins AnyTensor:$input);
}

def ListLengthOp : NN_ListOp<"list_length", "The number of items, as int32"> {
  let arguments = (ins AnyTensor:$list);
}

def ListResizeOp : NN_ListOp<"list_resize", "Cuts a list, or adds unwritten items"> {
  let arguments = (ins AnyTensor:$list, NN_Ints:$length, NN_Flag:$only_grows);
}

def ListReadOp : NN_ListOp<"list_read", "One item, or several of one shape, stacked"> {
  let description = "Without `indices` it reads all. An item that was never written is zeros.";
  let arguments = (ins AnyTensor:$list, NN_Ints:$element_shape, Optional<NN_Ints>:$indices);
}

def ListWriteOp : NN_ListOp<"list_write", "The list with one item replaced"> {
  let arguments = (ins AnyTensor:$list, NN_Ints:$index, AnyTensor:$item);
}
