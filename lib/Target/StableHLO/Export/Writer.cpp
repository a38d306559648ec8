#include "Dialect/NN/Build/StoredNumbers.h"
#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Import/Importer.h"
#include "Kernels/Movement.h"
#include "Target/StableHLO/Artifact/Artifact.h"
#include "Target/StableHLO/Export/OpEmitter.h"
#include "Target/StableHLO/StableHLO.h"
#include "Target/StableHLO/State.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/ScopedHashTable.h"

namespace lathe::hlo {
namespace {

using namespace nn;

class Writer {
public:
  Writer(Function &function, bool keepsTypes, SmallVector<CompositeOp> &composites,
         MLIRContext *context)
      : e(context, function.body), function(function), keepsTypes(keepsTypes),
        composites(composites) {}

  void write(mlir::Block &body) {
    e.fill(function.body, regionOf(body));
    eraseUnusedOps(function.body);
    function.inputs.resize(body.getNumArguments());
    function.outputs.resize(body.back().getNumOperands());
    for (const ValueRange ports :
         {ValueRange(body.getArguments()), ValueRange(body.back().getOperands())})
      for (const Value port : ports) {
        function.formulas.emplace_back();
        for (const Formula &size : analysis.dims(port))
          function.formulas.back().push_back(show(size, body));
      }
  }

private:
  /// In JAX's syntax; "" unless it follows from the inputs' sizes.
  std::string show(const Formula &size, mlir::Block &body) {
    std::string sum;
    for (const auto &[symbols, coefficient] : size.terms) {
      sum += cat(coefficient < 0 ? "-" : sum.empty() ? "" : "+", std::abs(coefficient));
      for (const unsigned symbol : symbols) {
        const auto [value, axis, isElement] = analysis.originsOf(Formula::symbol(symbol))[0];
        auto input = dyn_cast<mlir::BlockArgument>(value);
        if (isElement || !input || input.getOwner() != &body)
          return "";
        sum += cat("*d", input.getArgNumber(), "_", axis);
      }
    }
    return sum.empty() ? "0" : sum;
  }

  HloType formOf(Value value) const {
    const Type element = mlir::getElementTypeOrSelf(value);
    const bool isKept =
        keepsTypes &&
        isa<mlir::quant::UniformQuantizedType, mlir::quant::UniformQuantizedPerAxisType>(element);
    return {specOf(value), isKept ? element : Type()};
  }
  HloTypes formsOf(ValueRange values) const {
    return llvm::map_to_vector<2>(values, [&](Value value) { return formOf(value); });
  }

  HloValue constant(Value value, const HloType &form) {
    return e.constant(form, [value] {
      Tensor elements = constantValue(value);
      releaseConstant(value);
      return elements;
    });
  }

  /// A constant is written where it is first used, and known until that region ends.
  HloValue nameOf(Value value) {
    if (!names.count(value))
      names.insert(value, constant(value, formOf(value)));
    return names.lookup(value);
  }
  HloValues namesOf(ValueRange values) {
    return llvm::map_to_vector<2>(values, [&](Value value) { return nameOf(value); });
  }

  Emitter::Region regionOf(mlir::Block &block) {
    return {formsOf(block.getArguments()), [this, &block](const HloValues &arguments) {
              const llvm::ScopedHashTableScope scope(names);
              for (auto [argument, name] : llvm::zip(block.getArguments(), arguments))
                names.insert(argument, name);
              for (Operation &op : block.without_terminator()) {
                if (isConstant(&op))
                  continue;
                e.layer = layerOf(&op);
                for (auto [result, name] :
                     llvm::zip(op.getResults(), writeOp(&op, namesOf(op.getOperands()))))
                  names.insert(result, name);
              }
              return namesOf(block.back().getOperands());
            }};
  }

  /// StableHLO's passes take scales only along the last axis.
  HloValue transposedWeights(Value weights, const Shape &order) {
    kernels::Quantization q = quantizationOf(weights.getType());
    q.grid = q.grid.empty() ? q.grid : permute(q.grid, order);
    const Shape shape = permute(shapeOf(weights), order);
    return e.constant(
        {{q.storage, shape}, quantizedType(e.context, q, shape).getElementType()},
        [weights, order] { return kernels::transpose(constantValue(weights), order); });
  }

  /// Rearranges a few computed sizes one by one, as consumers fold only simple ops on them.
  std::optional<HloValue> moveSizes(Operation *op, const HloValues &in) {
    if (!isa<PadOp, ConcatOp, TransposeOp, GatherOp, SliceOp, StridedSliceOp, BroadcastToOp>(op))
      return std::nullopt;
    auto isFew = [](Value x) {
      return specOf(x).isStatic() && dtypeOf(x) == DType::I32 &&
             llvm::is_contained(iota(1, 17), elementCount(shapeOf(x)));
    };
    if (!isFew(op->getResult(0)) || !hasDynamicInput(op->getParentOfType<FuncOp>()))
      return std::nullopt;
    HloValues pool;
    Tensors operands;
    for (auto [i, x] : llvm::enumerate(op->getOperands())) {
      const bool isData = i == 0 || isa<ConcatOp>(op) || (isa<PadOp>(op) && i == 2);
      if (isData ? !isFew(x) : !isConstant(x))
        return std::nullopt;
      const int64_t first = std::ssize(pool);
      pool.append(isData ? e.elements(in[i]) : HloValues());
      operands.push_back(isData
                             ? Tensor::ofInts(DType::I32, shapeOf(x), iota(first, std::ssize(pool)))
                             : constantValue(x));
    }
    const Shape taken = evaluate(op, operands)[0].toInts();
    return e.reshape(e.vector(llvm::map_to_vector<2>(taken, [&](int64_t i) { return pool[i]; })),
                     shapeOf(op->getResult(0)));
  }

  HloValues writeQuantized(Operation *op, HloValues in, const HloType &out) {
    if (auto perAxis = dyn_cast_or_null<mlir::quant::UniformQuantizedPerAxisType>(in[0].quantized);
        perAxis && isa<DequantizeOp>(op) && isConstant(op->getOperand(0)) &&
        perAxis.getQuantizedDimension() + 1 < out.rank()) {
      Shape order = iota(0, out.rank());
      std::rotate(order.begin() + perAxis.getQuantizedDimension(),
                  order.begin() + perAxis.getQuantizedDimension() + 1, order.end());
      const HloValue stored = transposedWeights(op->getOperand(0), order);
      return {e.one("transpose", e.one("uniform_dequantize", stored, out.with(stored.dims())), out,
                    {HloAttribute::integers("permutation", inversePermutation(order))})};
    }
    if (isa<QuantizeOp>(op))
      return {e.one("uniform_quantize", in, out)};
    if (isa<DequantizeOp>(op))
      return {e.one(in[0].quantized ? "uniform_dequantize" : "convert", in, out)};
    const Value same = reinterpreted(op->getResult(0));
    if (!same) {
      const FloatTwin twin(op);
      const int64_t last = out.rank() - 1;
      const bool turns = isa<ConvOp, DepthwiseConvOp>(twin.op) && isConstant(op->getOperand(1));
      if (turns)
        in[1] = transposedWeights(
            op->getOperand(1),
            concatDims({iota(1, last), isa<ConvOp>(twin.op) ? Shape{last, 0} : Shape{0, last}}));
      if (auto dense = dyn_cast<MatmulOp>(twin.op);
          dense && dense.getTransposeWeights() && in[1].rank() == 2 && !dense.getTransposeInput() &&
          isConstant(op->getOperand(1))) {
        in[1] = transposedWeights(op->getOperand(1), {1, 0});
        dense.setTransposeWeights(false);
      }
      return OpEmitter{e, analysis, op, in, out, turns}.spell(twin.op);
    }
    if (isConstant(same))
      return {constant(same, out)};
    return {in[0].quantized == out.quantized ? in[0] : e.one("bitcast_convert", in[0], out)};
  }

  /// A product can widen its own operands, which is what hardware does fast.
  void dropWidening(Operation *op, HloValues &operands) {
    if (!isa<MatmulOp, ConvOp, DepthwiseConvOp>(op) || dtypeOf(op->getResult(0)) != DType::I32)
      return;
    auto narrow = [&](unsigned i) {
      auto cast = op->getOperand(i).getDefiningOp<CastOp>();
      return cast && dtypeOf(cast.getInput()) == DType::I8 ? cast.getInput() : nullptr;
    };
    if (narrow(0) && narrow(1))
      operands = {nameOf(narrow(0)), nameOf(narrow(1))};
  }

  HloValues writeComposite(CompositeOp op, const HloValues &operands) {
    const StringRef name = op.getSettings().getAs<mlir::StringAttr>("name");
    mlir::Builder make(e.context);
    composites.push_back(op);
    // StableHLO wants a name with a namespace.
    return e.op("composite", operands, formsOf(op.getResults()),
                {HloAttribute::other(
                     "name", make.getStringAttr(cat(name.contains('.') ? "" : "lathe.", name))),
                 HloAttribute::other("composite_attributes", op->getAttr(kKeptAttributes)),
                 HloAttribute::other("decomposition",
                                     mlir::FlatSymbolRefAttr::get(
                                         e.context, cat("__composite", composites.size() - 1))),
                 HloAttribute::other("version", make.getI32IntegerAttr(0))});
  }

  HloValues writeOp(Operation *op, HloValues operands) {
    if (op->getNumResults() == 0)
      return {};
    if (auto composite = dyn_cast<CompositeOp>(op))
      return writeComposite(composite, operands);
    if (isQuantizedFamily(op))
      return writeQuantized(op, operands, formOf(op->getResult(0)));
    if (const std::optional<HloValue> moved = moveSizes(op, operands))
      return {*moved};
    dropWidening(op, operands);
    if (op->getNumRegions() == 0)
      return OpEmitter{e, analysis, op, operands, formOf(op->getResult(0))}.spell(op);
    if (isa<IfOp>(op))
      operands[0] = e.reshape(operands[0], {});
    return e.op(op->getName().stripDialect(), operands, formsOf(op->getResults()), {},
                {regionOf(op->getRegion(0).front()), regionOf(op->getRegion(1).front())});
  }

  Emitter e;
  Function &function;
  bool keepsTypes;
  SmallVector<CompositeOp> &composites;
  SizeAnalysis analysis;
  llvm::ScopedHashTable<Value, HloValue> names;
};

std::vector<PortLabels> labelsOf(ArrayRef<Port> ports, function_ref<Attribute(unsigned)> stateOf) {
  std::vector<PortLabels> all;
  for (const Port &port : ports) {
    PortLabels labels{{"nn.name", port.name}};
    if (auto state = dyn_cast_or_null<mlir::StringAttr>(stateOf(all.size())))
      labels.emplace_back(kState, state.str());
    all.push_back(labels);
  }
  return all;
}

} // namespace

std::map<std::string, int64_t> write(ModuleOp module, const Output &output,
                                     const AtomicFile &file) {
  Program program{module.getContext()};
  SmallVector<CompositeOp> composites;
  auto add = [&](std::string name, mlir::Block &body) -> Function & {
    Function &function = program.functions.emplace_back(std::move(name));
    Writer(function, output.types == QuantizedTypes::Keep, composites, program.context).write(body);
    return function;
  };
  SmallVector<FuncOp> functions = signaturesOf(module);
  const bool isSole = functions.size() == 1;
  if (FuncOp initializer = initializerOf(module))
    functions.push_back(initializer);
  for (FuncOp source : functions) {
    Function &function =
        add(isSole && program.functions.empty() ? "main" : source.getName().str(), source.front());
    function.inputs =
        labelsOf(inputsOf(source), [&](unsigned i) { return source.getArgAttr(i, kState); });
    function.outputs =
        labelsOf(outputsOf(source), [&](unsigned i) { return source.getResultAttr(i, kState); });
    program.isPolymorphic |= hasDynamicInput(source);
  }
  for (size_t i = 0; i < composites.size(); ++i)
    add(cat("__composite", i), composites[i].getBody().front()).isPublic = false;
  if (output.form == FileForm::Text)
    writeText(program, file);
  else if (output.form == FileForm::Artifact)
    writeArtifact(program, file);
  else
    writeExported(program, file);
  return countOps(program);
}

} // namespace lathe::hlo
