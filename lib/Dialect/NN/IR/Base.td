#ifndef LATHE_NN_BASE
#define LATHE_NN_BASE

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def NN_Dialect : Dialect {
  let name = "nn";
  let cppNamespace = "::lathe::nn";
}

def Computation : OpInterface<"Computation"> {
  let cppNamespace = "::lathe::nn";
  let description = "An op whose results depend on its operands alone.";
  let methods = [
    InterfaceMethod<[{
      The shape function. It types the IR from what is known of the operands, verifies it, and
      checks real operands before each call of the kernel. Throws if they do not fit.
    }], "::lathe::nn::Specs", "infer", (ins "::lathe::nn::Facts":$in)>,
    InterfaceMethod<[{
      The kernel. `out` is what `infer` made of these operands.
    }], "::lathe::Tensors", "compute",
      (ins "::lathe::nn::Inputs":$in, "::llvm::ArrayRef<::lathe::Spec>":$out)>,
    InterfaceMethod<"What its declaration says of it.", "::lathe::nn::OpTraits", "traits">
  ];
  let verify = [{ return ::lathe::nn::verifyComputation($_op); }];
}

def Action : OpInterface<"Action"> {
  let cppNamespace = "::lathe::nn";
  let description = "An op that needs the running program: its state, or its regions.";
  let methods = [
    InterfaceMethod<"The kernel.", "::lathe::Tensors", "execute",
      (ins "::lathe::nn::Inputs":$in, "::lathe::nn::Runtime &":$runtime)>
  ];
}

class NN_Op<string mnemonic, string meaning, list<Trait> traits = []>
    : Op<NN_Dialect, mnemonic, traits> {
  let summary = meaning;
  // One line of IR, which docs/ir.md shows and a test verifies.
  string example = "";
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

// The three answers are enumerators of Traits.h, and have no default.
class NN_Computation<string mnemonic, string meaning, string role, string data, string axes>
    : NN_Op<mnemonic, meaning, [NoMemoryEffect, DeclareOpInterfaceMethods<Computation>]> {
  let results = (outs AnyTensor:$result);
  let extraClassDefinition = "OpTraits $cppClass::traits() { using enum Role; return {" # role #
                             ", DataOperands::" # data # ", AxisMap::" # axes # "}; }";
}

// For a role that depends on an attribute.
class RoleIf<string condition, string role> {
  string value = condition # " ? " # role # " : Computes";
}

class NN_Action<string mnemonic, string meaning, list<Trait> traits>
    : NN_Op<mnemonic, meaning, traits # [DeclareOpInterfaceMethods<Action>]>;

// One of the enums in Kernels/Kinds.h, spelled by name.
class NN_Kind<string kind> : Attr<
    CPred<"::llvm::isa<::mlir::StringAttr>($_self) && ::lathe::findKind<::lathe::" # kind #
          ">(::llvm::cast<::mlir::StringAttr>($_self).getValue())">, "a known " # kind> {
  let storageType = "::mlir::StringAttr";
  let returnType = "::lathe::" # kind;
  let convertFromStorage = "::lathe::parseKind<::lathe::" # kind # ">($_self.getValue())";
  let constBuilderCall = "$_builder.getStringAttr(::lathe::kindName($0))";
}

def NN_Activation : DefaultValuedAttr<NN_Kind<"Activation">, "::lathe::Activation::None">;
def NN_Flag : DefaultValuedAttr<BoolAttr, "false">;

def NN_Int : SignlessIntegerAttrBase<I64, "64-bit integer"> {
  let returnType = "int64_t";
  let convertFromStorage = "$_self.getInt()";
}

def NN_Real : FloatAttrBase<F64, "64-bit float"> {
  let returnType = "double";
  let convertFromStorage = "$_self.getValueAsDouble()";
}

def NN_DType : Attr<
    CPred<"::llvm::isa<::mlir::TypeAttr>($_self) && "
          "::lathe::nn::findDType(::llvm::cast<::mlir::TypeAttr>($_self).getValue())">, "a dtype"> {
  let storageType = "::mlir::TypeAttr";
  let returnType = "::lathe::DType";
  let convertFromStorage = "::lathe::nn::dtypeOf($_self.getValue())";
  let constBuilderCall = "::mlir::TypeAttr::get(::lathe::nn::typeOf($_builder.getContext(), $0))";
}

// Axes, sizes, permutations and paddings.
def NN_Ints : TensorOf<[I32]>;

class NN_TensorIf<string predicate, string summary> : Type<And<[IsTensorTypePred, CPred<
    "::lathe::nn::findDType($_self) && ::lathe::" # predicate # "(::lathe::nn::dtypeOf($_self))">]>,
    summary, "::mlir::TensorType">;
// Quantized numbers count as their storage. The shape function checks what else a kernel needs.
def NN_Numbers : NN_TensorIf<"isNumeric", "tensor of numbers">;
def NN_Floats : NN_TensorIf<"isFloat", "tensor of real floats">;
def NN_Indices : NN_TensorIf<"isInteger", "tensor of integers">;
def NN_Data : NN_TensorIf<"isData", "tensor of numbers or strings">;

#endif
