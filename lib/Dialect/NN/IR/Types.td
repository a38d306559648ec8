include "Dialect/NN/IR/Base.td"
include "mlir/IR/AttrTypeBase.td"

class NN_ElementType<string name, string spelling, string meaning> : TypeDef<NN_Dialect, name> {
  let mnemonic = spelling;
  let summary = meaning;
}

def NN_String : NN_ElementType<"String", "string", "A string of bytes">;
def NN_Resource : NN_ElementType<"Resource", "resource", "The name of a variable or a table">;
def NN_Variant : NN_ElementType<"Variant", "variant", "An object that only its own ops look into">;
