// Brings the converter's ops into the form that the reader of .tflite files gives.
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Target/LiteRT/Operators.h"
#include "Target/LiteRT/Text/Text.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

namespace lathe::tfl {
namespace {

/// The words of an option's choices, in the order of their numbers.
SmallVector<StringRef> choicesOf(StringRef option) {
  return llvm::StringSwitch<SmallVector<StringRef>>(option)
      .Case("fused_activation_function",
            {"NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"})
      .Case("padding", {"SAME", "VALID"})
      .Case("weights_format", {"DEFAULT", "SHUFFLED4x16INT8"})
      .Case("mode", {"REFLECT", "SYMMETRIC"})
      .Case("kernel_type", {"FULL", "BASIC"})
      .Default({});
}

bool mayBeLeftOut(const Option &option) {
  if (option.type == Option::Type::Byte)
    return option.name != "padding" && option.name != "mode";
  return option.type == Option::Type::Text || option.type == Option::Type::Ints ||
         llvm::is_contained({"batch_dims", "seed", "seed2", "cell_clip", "proj_clip",
                             "retired_height", "retired_width"},
                            option.name);
}

std::optional<int64_t> numberOf(const Option &option, Attribute given) {
  if (auto integer = dyn_cast<mlir::IntegerAttr>(given)) {
    const llvm::APInt value = integer.getValue();
    return value.getBitWidth() == 1 ? value.getBoolValue() : value.trySExtValue();
  }
  if (auto type = dyn_cast<mlir::TypeAttr>(given))
    return tensorTypeOf(nn::dtypeOf(type.getValue()));
  if (auto word = dyn_cast<mlir::StringAttr>(given))
    for (auto [number, choice] : llvm::enumerate(choicesOf(option.name)))
      if (choice == word.getValue())
        return number;
  return std::nullopt;
}

/// Null if `given` is of the wrong kind.
Attribute convertOption(const Option &option, Attribute given, mlir::Builder make) {
  auto list = dyn_cast<mlir::ArrayAttr>(given);
  switch (option.type) {
  case Option::Type::Int:
  case Option::Type::Byte:
  case Option::Type::Long: {
    const std::optional<int64_t> number = numberOf(option, given);
    const bool fits = number && (option.type == Option::Type::Long || llvm::isInt<32>(*number));
    return fits ? make.getI64IntegerAttr(*number) : nullptr;
  }
  case Option::Type::Float: {
    auto real = dyn_cast<mlir::FloatAttr>(given);
    return real ? make.getF32FloatAttr(static_cast<float>(real.getValueAsDouble())) : nullptr;
  }
  case Option::Type::Ints:
  case Option::Type::Longs:
    if (!list || !llvm::all_of(list, llvm::IsaPred<mlir::IntegerAttr>))
      return nullptr;
    return make.getDenseI64ArrayAttr(llvm::map_to_vector(
        list, [&](Attribute element) { return numberOf(option, element).value_or(INT64_MAX); }));
  case Option::Type::Floats:
    if (!list || !llvm::all_of(list, llvm::IsaPred<mlir::FloatAttr>))
      return nullptr;
    return make.getDenseF32ArrayAttr(llvm::map_to_vector(list, [](Attribute element) {
      return static_cast<float>(cast<mlir::FloatAttr>(element).getValueAsDouble());
    }));
  case Option::Type::Text:
    return dyn_cast<mlir::StringAttr>(given);
  case Option::Type::Subgraph:
    return dyn_cast<mlir::FlatSymbolRefAttr>(given);
  }
  return nullptr;
}

Attribute defaultOf(const Option &option, mlir::Builder make) {
  if (option.type == Option::Type::Text)
    return make.getStringAttr("");
  if (option.type == Option::Type::Ints)
    return make.getDenseI64ArrayAttr({});
  if (option.type == Option::Type::Float)
    return make.getF32FloatAttr(0);
  return make.getI64IntegerAttr(option.fallback);
}

mlir::NamedAttrList optionsOf(const Operator &row, Operation *op) {
  const mlir::Builder make(op->getContext());
  mlir::NamedAttrList options;
  for (const Option &option : row.options) {
    Attribute given = op->getAttr(option.name);
    // The text leaves these to the type of the last result.
    if ((option.name.ends_with("out_type") || option.name == "output_type") && op->getNumResults())
      given = mlir::TypeAttr::get(op->getResults().back().getType());
    LATHE_REQUIRE(given || mayBeLeftOut(option), "its attribute ", quote(option.name),
                  " is missing");
    const Attribute value = given ? convertOption(option, given, make) : defaultOf(option, make);
    LATHE_REQUIRE(value, "its attribute ", quote(option.name), " has a value that is not known");
    options.set(option.name, value);
  }
  return options;
}

/// A file holds float32 scales, and no narrower range than that of the storage.
Type asStored(Type type) {
  if (!nn::isQuantized(type))
    return type;
  auto tensor = dyn_cast<mlir::TensorType>(type);
  LATHE_REQUIRE(tensor, "the type ", type, " is no tensor");
  kernels::Quantization stored = nn::quantizationOf(type);
  const auto element = cast<mlir::quant::QuantizedType>(tensor.getElementType());
  const unsigned bits = element.getStorageTypeIntegralWidth();
  stored.low = element.isSigned() ? llvm::minIntN(bits) : 0;
  stored.high =
      element.isSigned() ? llvm::maxIntN(bits) : static_cast<int64_t>(llvm::maxUIntN(bits));
  for (const int64_t zero : stored.zeroPoints)
    LATHE_REQUIRE(zero >= stored.low && zero <= stored.high, "the zero point ", zero,
                  " does not fit in ", stored.storage);
  const std::optional<Shape> shape = nn::specOf(type).shape;
  return nn::withShape(nn::quantizedType(type.getContext(), stored, shape.value_or(Shape())),
                       shape);
}

/// The operands that a recurrent builtin keeps from run to run.
Shape stateOperandsOf(StringRef name) {
  return llvm::StringSwitch<Shape>(name)
      .Cases({"lstm", "unidirectional_sequence_lstm"}, Shape{18, 19})
      .Case("bidirectional_sequence_lstm", Shape{35, 36, 37, 38})
      .Cases({"svdf", "unidirectional_sequence_rnn"}, Shape{4})
      .Default(Shape());
}

class Adopter {
public:
  explicit Adopter(ModuleOp module) : module(module), ops(module.getContext()) {}

  void run() {
    SmallVector<Operation *> all;
    module.walk([&](Operation *op) { all.push_back(op); });
    for (Operation *op : all)
      within(cat(op->getName(), " at ", quote(nn::layerOf(op))), [&] { adoptTypes(op); });
    for (const FuncOp function : nn::signaturesOf(module))
      dropAbsentInputs(function);
    for (Operation *op : all)
      if (op->getName().getDialectNamespace() == "tfl")
        within(cat(op->getName(), " at ", quote(nn::layerOf(op))), [&] { adopt(op); });
  }

private:
  static void adoptTypes(Operation *op) {
    for (Value result : op->getResults())
      result.setType(asStored(result.getType()));
    for (mlir::Region &region : op->getRegions())
      for (mlir::Block &block : region)
        for (Value argument : block.getArguments())
          argument.setType(asStored(argument.getType()));
    if (auto function = dyn_cast<FuncOp>(op))
      function.setFunctionType(function.getFunctionType().clone(
          llvm::map_to_vector(function.getArgumentTypes(), asStored),
          llvm::map_to_vector(function.getResultTypes(), asStored)));
  }

  /// An argument of the type `none` stands for an optional operand that is left out.
  void dropAbsentInputs(FuncOp function) {
    if (function.isExternal())
      return;
    const std::vector<nn::Port> inputs = nn::inputsOf(function);
    ops.setInsertionPointToStart(&function.front());
    for (size_t i = inputs.size(); i-- > 0;) {
      if (!isa<mlir::NoneType>(inputs[i].type))
        continue;
      function.getArgument(i).replaceAllUsesWith(
          ops.create(function.getLoc(), ops.getStringAttr(kNoValue), {}, inputs[i].type)
              ->getResult(0));
      (void)function.eraseArgument(i);
    }
  }

  void adopt(Operation *op) {
    const StringRef name = op->getName().stripDialect();
    ops.setInsertionPoint(op);
    if (name == "call_once")
      return hoistInitializer(op);
    if (name == "custom") {
      auto code = op->getAttrOfType<mlir::StringAttr>("custom_code");
      auto bytes = op->getAttrOfType<mlir::StringAttr>("custom_option");
      LATHE_REQUIRE(code && !code.empty() && bytes, "it needs a custom_code and a custom_option");
      return replace(op, cat(kCustom, code.getValue()), {{kCustomOptions, bytes}});
    }
    const bool isBasic = name == "basic_lstm";
    const Operator *row = findOperator(isBasic ? "lstm" : name);
    if (!row || name == "while" || name == "if")
      return;
    if (isBasic) {
      op->setAttr("kernel_type", ops.getStringAttr("BASIC"));
      op->setAttr("fused_activation_function", ops.getStringAttr("TANH"));
    }
    mlir::NamedAttrList options = optionsOf(*row, op);
    addIntermediates(op, options);
    if (auto type = op->getAttrOfType<mlir::TypeAttr>(kQuantizedType);
        type && isa<mlir::TensorType>(type.getValue()) && nn::isQuantized(type.getValue()))
      options.set(kQuantizedType, type);
    for (const int64_t state : stateOperandsOf(name))
      if (state < op->getNumOperands())
        makeVariable(op->getOpOperand(state));
    replace(op, cat("tfl.", row->name), options.getAttrs());
  }

  /// Also leaves the properties behind, which would hide the options.
  void replace(Operation *op, StringRef name, ArrayRef<mlir::NamedAttribute> attributes) {
    op->replaceAllUsesWith(ops.create(op->getLoc(), ops.getStringAttr(name), op->getOperands(),
                                      op->getResultTypes(), attributes));
    op->erase();
  }

  void addIntermediates(Operation *op, mlir::NamedAttrList &options) {
    SmallVector<Type> types;
    for (const StringRef stem : {"input_to_input", "input_to_forget", "input_to_cell",
                                 "input_to_output", "effective_hidden_scale"})
      if (auto type = op->getAttrOfType<mlir::TypeAttr>(cat(stem, "_intermediate")))
        types.push_back(type.getValue());
    if (llvm::none_of(types, [](Type type) {
          return isa<mlir::quant::UniformQuantizedType>(mlir::getElementTypeOrSelf(type));
        }))
      return;
    for (Type &type : types) {
      LATHE_REQUIRE(isa<mlir::RankedTensorType>(type), "an intermediate type is no ranked tensor");
      type = asStored(type);
    }
    options.set(kIntermediates, ops.getTypeArrayAttr(types));
  }

  /// The converter prints a state as a constant, with any value that tells it from the others. In
  /// the file it starts from zeros.
  void makeVariable(mlir::OpOperand &state) {
    Operation *maker = state.get().getDefiningOp();
    if (maker && maker->getName().getStringRef() == kStatistics && maker->getNumOperands() == 1)
      maker = maker->getOperand(0).getDefiningOp();
    if (!maker || !maker->hasAttrOfType<mlir::ElementsAttr>("value"))
      return;
    const mlir::NamedAttribute key("key", ops.getStringAttr(cat("state:", variables++)));
    state.set(
        ops.create(maker->getLoc(), ops.getStringAttr(kVariable), {}, state.get().getType(), key)
            ->getResult(0));
  }

  /// LiteRT runs the function before all else, which is what an initializer is for.
  void hoistInitializer(Operation *op) {
    auto name = op->getAttrOfType<mlir::StringAttr>("session_init_function");
    auto function = name ? module.lookupSymbol<FuncOp>(name) : nullptr;
    LATHE_REQUIRE(function && op->use_empty(), "its function is missing");
    op->erase();
    if (!initializers.insert(function).second)
      return;
    function.setPrivate();
    ops.setInsertionPoint(nn::ensureInitializer(module).front().getTerminator());
    mlir::func::CallOp::create(ops, function.getLoc(), function);
  }

  ModuleOp module;
  mlir::OpBuilder ops;
  int variables = 0;
  llvm::DenseSet<Operation *> initializers;
};

} // namespace

void adoptText(ModuleOp module) { Adopter(module).run(); }

} // namespace lathe::tfl
