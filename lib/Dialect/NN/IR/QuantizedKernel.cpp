// An integer kernel is the float op's own kernel, run on centred integers and then rescaled. Which
// factors are formed in float and which in double follows LiteRT, since the last bit depends on it.
#include "Dialect/NN/IR/QuantizedKernel.h"

#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/ProductTask.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Kernels/BinaryKind.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Int16.h"
#include "Kernels/Reduce.h"
#include "Kernels/Sampling.h"
#include "Kernels/UnaryKind.h"
#include "Kernels/Walk.h"

namespace lathe::nn {

using kernels::Multiplier;
using kernels::Quantization;
using kernels::Task;
using kernels::View;

static bool isInterpolated(Operation *source, Unary kind) {
  return llvm::is_contained({Unary::Rsqrt, Unary::Exp, Unary::Log}, kind) &&
         dtypeOf(source->getOperand(0)) == DType::I16 &&
         dtypeOf(source->getResult(0)) == DType::I16;
}

Quantization asPlainNumbers(Quantization quantization) {
  quantization.scales = {1};
  quantization.zeroPoints = {0};
  quantization.grid.clear();
  return quantization;
}

QuantizedKernel::QuantizedKernel(Operation *source, ArrayRef<View> operands)
    : source(source), views(operands), twin(source), op(twin.op), way(chooseWay()) {
  if (auto name = op->getAttrOfType<mlir::StringAttr>("activation")) {
    range = clampOf(parseKind<Activation>(name));
    op->setAttr("activation", mlir::StringAttr::get(op->getContext(), "none"));
  }
  if (auto unary = dyn_cast<UnaryOp>(op); unary && way == Way::Arithmetic)
    range = clampOf(unary.getKind()).value_or(Interval());
}

QuantizedKernel::Way QuantizedKernel::chooseWay() const {
  if (onlyMovesElements(op) && !rescalesParts())
    return Way::Moves;
  if (isContraction(op) && !takesQuantized(0) && takesQuantized(1))
    return Way::Hybrid;
  if (auto test = dyn_cast<BinaryOp>(op);
      test && isComparison(test.getKind()) && takesQuantized(0) && takesQuantized(1))
    return views[0].dtype != DType::I16 && std::max(from(0).scale(), from(1).scale()) < 1
               ? Way::Arithmetic
               : Way::Floats;
  if (!takesQuantized(0) || !isQuantized(source->getResult(0)))
    return Way::Floats;
  auto orFloats = [](bool fits, Way way) { return fits ? way : Way::Floats; };
  if (isContraction(op))
    return orFloats(takesQuantized(1) &&
                        llvm::count_if(from(1).grid, [](int64_t blocks) { return blocks > 1; }) <=
                            1,
                    Way::Product);
  if (auto root = dyn_cast<UnaryOp>(op); root && root.getKind() == Unary::Sqrt)
    return orFloats(to().scales.size() == 1, Way::Root);
  if (auto softmax = dyn_cast<SoftmaxOp>(op))
    return orFloats(!softmax.getLog() && from(0).storage == DType::I16 &&
                        to().storage == DType::I16 && to().scale() == 1.0F / 32768,
                    Way::Softmax);
  if (auto unary = dyn_cast<UnaryOp>(op))
    return orFloats(clampOf(unary.getKind()) || unary.getKind() == Unary::Abs ||
                        isInterpolated(source, unary.getKind()),
                    Way::Arithmetic);
  if (auto binary = dyn_cast<BinaryOp>(op)) {
    if (binary.getKind() == Binary::Prelu)
      return orFloats(takesQuantized(1) || views[1].size() == 1, Way::Arithmetic);
    return orFloats(takesQuantized(1) && llvm::is_contained({Binary::Add, Binary::Sub, Binary::Mul,
                                                             Binary::SquaredDifference},
                                                            binary.getKind()),
                    Way::Arithmetic);
  }
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return orFloats(reduce.getKind() == Reduction::Sum || reduce.getKind() == Reduction::Mean,
                    Way::Sum);
  if (isa<ResizeOp>(op))
    return orFloats(views[0].dtype == DType::I16 && from(0) == to(), Way::Resize);
  return orFloats(isa<PoolOp>(op), Way::Pool);
}

Tensors QuantizedKernel::run(Inputs in, ArrayRef<Spec> out) const {
  switch (way) {
  case Way::Moves:
    return move(in);
  case Way::Hybrid:
    return hybrid(in, out[0]);
  case Way::Product:
    return {product(in, out[0])};
  case Way::Arithmetic:
    return {arithmetic(in)};
  case Way::Sum:
    return {total(in, out[0])};
  case Way::Pool: {
    // A tie must survive the division to round away from zero.
    const DType exact = sizeOf(in[0].dtype()) == 1 ? DType::F32 : DType::F64;
    return {kernels::quantize(evaluate(op, in[0].cast(exact))[0], asPlainNumbers(to()))};
  }
  case Way::Root: {
    const Tensor steps = kernels::binary(Binary::Div, evaluate(op, reals(in))[0],
                                         Tensor::ofDoubles(DType::F32, {}, to().scale()));
    Quantization unscaled = to();
    unscaled.scales = {1};
    return {kernels::quantize(kernels::unary(Unary::Floor, steps), unscaled)};
  }
  case Way::Softmax:
    return {kernels::softmaxByTables(in[0], from(0).scale())};
  case Way::Resize: {
    auto resize = cast<ResizeOp>(op);
    return {kernels::resizeInFixedPoint(in[0], in[1].toInts(), resize.getAlignCorners(),
                                        resize.getHalfPixelCenters())};
  }
  default:
    return inFloat(reals(in));
  }
}

bool QuantizedKernel::takesQuantized(size_t i) const { return isQuantized(source->getOperand(i)); }

Quantization QuantizedKernel::from(size_t operand) const {
  return quantizationOf(source->getOperand(operand).getType());
}

Quantization QuantizedKernel::to() const {
  return quantizationOf(source->getResult(0).getType()).clampedTo(range);
}

Tensor QuantizedKernel::centred(Inputs in, size_t i, int shift) const {
  return kernels::centre(in[i], from(i), DType::I32, shift);
}

Tensor QuantizedKernel::rescale(const Tensor &x, ArrayRef<Multiplier> by) const {
  return kernels::store(kernels::multiply(x, by), to());
}

Tensors QuantizedKernel::reals(Inputs in) const {
  Tensors operands(in);
  for (size_t i = 0; i < in.size(); ++i)
    if (takesQuantized(i))
      operands[i] = kernels::dequantize(in[i], from(i));
  return operands;
}

Tensors QuantizedKernel::inFloat(Inputs operands) const {
  Tensors results = evaluate(op, operands);
  if (range != Interval())
    for (const auto &[kind, bound] : {std::pair(Binary::Max, range.low), {Binary::Min, range.high}})
      results[0] =
          kernels::binary(kind, results[0], Tensor::ofDoubles(results[0].dtype(), {}, bound));
  for (auto [tensor, result] : llvm::zip(results, source->getResults()))
    if (isQuantized(result))
      tensor = kernels::quantize(tensor, quantizationOf(result.getType()));
  return results;
}

bool QuantizedKernel::rescalesParts() const {
  return isa<ConcatOp>(op) && isQuantized(source->getResult(0)) &&
         llvm::any_of(llvm::seq(views.size()),
                      [&](size_t i) { return takesQuantized(i) && from(i) != to(); });
}

Tensors QuantizedKernel::move(Inputs in) const {
  // Padding is the real number 0, and not the stored one.
  if (isa<SpaceToBatchOp>(op))
    return {kernels::store(
        evaluate(op, {kernels::centre(in[0], to(), DType::I32), in[1], in[2]})[0], to())};
  if (isa<PadOp>(op) && isFloat(in[2].dtype()))
    return evaluate(op, {in[0], in[1], kernels::quantize(in[2], to())});
  Tensors results = evaluate(op, in);
  LATHE_REQUIRE(results[0].dtype() == dtypeOf(source->getResult(0)), "it takes ",
                results[0].dtype(), " but gives ", dtypeOf(source->getResult(0)));
  return results;
}

int64_t QuantizedKernel::roundedRun() const {
  auto matmul = dyn_cast<MatmulOp>(op);
  if (views[0].size() == 0 || (matmul && matmul.getTransposeInput()))
    return 0;
  return matmul ? views[0].dim(-1) : views[0].size() / views[0].dim(0);
}

std::optional<kernels::HybridScheme> QuantizedKernel::hybridScheme() const {
  const std::optional<unsigned> bias = biasOperandOf(op);
  if (!isa<MatmulOp, ConvOp>(op) || views[0].dtype != DType::F32 || views[1].dtype != DType::I8 ||
      (bias && views[*bias].dtype != DType::F32) || isQuantized(source->getResult(0)) ||
      !roundedRun())
    return std::nullopt;
  return kernels::hybridScheme(from(1), views[1].shape, channelAxisOf(op, views[1].rank()),
                               cast<QuantizedOp>(source).getAsymmetricInput());
}

Tensors QuantizedKernel::hybrid(Inputs in, const Spec &out) const {
  if (std::optional<kernels::HybridScheme> scheme = hybridScheme())
    if (const Task task = productTask(
            op, {.input = in[0], .weights = in[1], .clamp = range, .hybrid = std::move(scheme)},
            out.dims()))
      return {kernels::runOnce(task, {in[0], in[1], biasOperandOf(op) ? in.back() : Tensor(), {}},
                               out.dtype, out.dims())};
  Tensors operands = reals(in);
  // Old files call their signed weights uint8.
  if (in[1].dtype() == DType::U8) {
    Quantization weights = from(1);
    llvm::fill(weights.zeroPoints, 0);
    operands[1] =
        kernels::dequantize(Tensor::over(DType::I8, in[1].shape(), in[1].bytes()), weights);
  }
  if (const int64_t length = roundedRun())
    operands[0] =
        kernels::roundRunsToInt8(in[0], length, cast<QuantizedOp>(source).getAsymmetricInput());
  return inFloat(operands);
}

bool QuantizedKernel::isDense() const {
  auto matmul = dyn_cast<MatmulOp>(op);
  return matmul && matmul.getTransposeWeights() && views[1].rank() == 2;
}

SmallVector<double> QuantizedKernel::productFactors() const {
  const double input = from(0).scale();
  const float output = to().scale();
  return llvm::map_to_vector(from(1).scales, [&](float scale) { return input * scale / output; });
}

std::optional<kernels::IntegerScheme> QuantizedKernel::scheme() const {
  const Quantization weights = from(1);
  const int64_t axis = channelAxisOf(op, views[1].rank());
  const int64_t channels = views[1].shape[axis];
  const std::optional<unsigned> bias = biasOperandOf(op);
  if ((bias && views[*bias].dtype != DType::I32) ||
      (weights.scales.size() > 1 && weights.grid[axis] != channels))
    return std::nullopt;
  return kernels::integerScheme(from(0), weights, to(), channels, productFactors(), isDense());
}

Tensor QuantizedKernel::product(Inputs in, const Spec &out) const {
  const bool hasBias = biasOperandOf(op).has_value();
  if (const std::optional<kernels::IntegerScheme> integers = scheme())
    if (const Task task = productTask(op, {in[0], in[1], {}, nullptr, integers}, out.dims()))
      return kernels::runOnce(task, {in[0], in[1], hasBias ? in.back() : Tensor(), {}}, out.dtype,
                              out.dims());

  const bool isWide = in[0].dtype() == DType::I16 && !(hasBias && in.back().dtype() == DType::I32);
  const DType sums = isWide ? DType::I64 : DType::I32;
  Tensors operands(in);
  if (hasBias)
    operands.back() = Tensor::zeros(DType::F32, in.back().shape());
  auto matmul = dyn_cast<MatmulOp>(op);
  const int64_t terms = matmul ? in[0].dim(matmul.getTransposeInput() ? -2 : -1)
                               : in[1].size() / std::max<int64_t>(1, out.dim(-1));
  Tensor totals = kernels::productByDigits(centred(in, 0), centred(in, 1), terms,
                                           [&](const Tensor &x, const Tensor &weights) {
                                             operands[0] = x;
                                             operands[1] = weights;
                                             return evaluate(op, operands)[0];
                                           })
                      .cast(sums);
  if (hasBias)
    totals = kernels::binary(Binary::Add, totals, in.back().cast(sums));
  if (isDense())
    return kernels::store(kernels::multiplyExactly(totals, productFactors()), to());
  return rescale(totals, llvm::to_vector_of<Multiplier>(productFactors()));
}

Tensor QuantizedKernel::arithmetic(Inputs in) const {
  if (auto unary = dyn_cast<UnaryOp>(op); unary && isInterpolated(source, unary.getKind()))
    return kernels::interpolated(unary.getKind(), in[0], from(0), to());
  if (auto unary = dyn_cast<UnaryOp>(op))
    return rescale(unary.getKind() == Unary::Abs ? evaluate(op, centred(in, 0))[0] : centred(in, 0),
                   Multiplier(from(0).scale() / to().scale()));
  const Binary kind = cast<BinaryOp>(op).getKind();
  if (kind == Binary::Prelu)
    return prelu(in);
  if (isComparison(kind)) {
    auto in256ths = [&](size_t i) {
      return kernels::multiply(centred(in, i, 8), Multiplier(from(i).scale()));
    };
    return evaluate(op, {in256ths(0), in256ths(1)})[0];
  }
  if (kind == Binary::Mul)
    return rescale(evaluate(op, {centred(in, 0), centred(in, 1)})[0], productMultiplier());
  // Both operands go to one scale, with bits to spare below it.
  const bool squares = kind == Binary::SquaredDifference;
  const bool isWide = in[0].dtype() == DType::I16;
  const int shift = squares ? (isWide ? 0 : 7) : (isWide ? 15 : 20);
  const double common = 2 * std::max(from(0).scale(), from(1).scale());
  auto aligned = [&](size_t i) {
    return kernels::multiply(centred(in, i, shift), Multiplier(from(i).scale() / common));
  };
  const double unit = std::ldexp(common, -shift);
  return rescale(evaluate(op, {aligned(0), aligned(1)})[0],
                 Multiplier((squares ? unit * unit : unit) / to().scale()));
}

Multiplier QuantizedKernel::productMultiplier() const {
  return Multiplier(double{from(0).scale()} * from(1).scale() / to().scale());
}

Task QuantizedKernel::pairsTask(const Tensor &table) const {
  const Binary kind = cast<BinaryOp>(op).getKind();
  if (way == Way::Arithmetic && kind == Binary::Mul)
    return kernels::multiplyBytesTask(table, views[0], views[1], {from(0), from(1), to()},
                                      productMultiplier());
  if (way == Way::Arithmetic && (kind == Binary::Add || kind == Binary::Sub))
    return kernels::addBytesTask(table, views[0], views[1], {from(0), from(1), to()},
                                 kind == Binary::Add ? 1 : -1);
  return kernels::lookUpTask(table, views[0], views[1]);
}

Tensor QuantizedKernel::prelu(Inputs in) const {
  const Tensor x = centred(in, 0);
  const Tensor zero = Tensor::zeros(DType::I32, {});
  Tensor below = kernels::binary(Binary::Min, x, zero);
  if (takesQuantized(1))
    below = kernels::binary(Binary::Mul, below, centred(in, 1));
  const float slope =
      takesQuantized(1) ? from(1).scale() : static_cast<float>(in[1].toDoubles()[0]);
  const float input = from(0).scale();
  const float output = to().scale();
  const Tensor above =
      kernels::multiply(kernels::binary(Binary::Max, x, zero), Multiplier(input / output));
  below = kernels::multiply(below, Multiplier(input * slope / output));
  return kernels::store(kernels::binary(Binary::Add, above, below), to());
}

Multiplier QuantizedKernel::sumMultiplier(int64_t count) const {
  const Multiplier ratio(static_cast<double>(from(0).scale()) / to().scale());
  return cast<ReduceOp>(op).getKind() == Reduction::Mean ? ratio.over(count) : ratio;
}

Task QuantizedKernel::sumTask(Dims axes) const {
  const std::optional<Shape> around = kernels::aroundAxes(views[0].shape, axes);
  return around ? kernels::sumBytesTask(*around, from(0), sumMultiplier((*around)[1]), to())
                : Task();
}

Tensor QuantizedKernel::total(Inputs in, const Spec &out) const {
  const Shape axes = resolveAxes(in[1].toInts(), in[0].rank());
  if (const Task task = sumTask(axes))
    return kernels::runOnce(task, in[0], out.dtype, out.dims());
  return rescale(kernels::reduce(Reduction::Sum, centred(in, 0), axes).reshaped(out.dims()),
                 sumMultiplier(elementCount(permute(in[0].shape(), axes))));
}

std::optional<ResultTable> ResultTable::of(Operation *op, Inputs scalars) {
  auto quantized = dyn_cast<QuantizedOp>(op);
  if (quantized ? quantized.getOp() != UnaryOp::getOperationName() &&
                      quantized.getOp() != BinaryOp::getOperationName()
                : !isa<QuantizeOp>(op))
    return std::nullopt;
  auto hasOneScale = [](Value value) { return quantizationOf(value.getType()).scales.size() == 1; };
  ResultTable table{op};
  for (auto [i, operand] : llvm::enumerate(op->getOperands())) {
    if (isQuantized(operand) && !hasOneScale(operand))
      return std::nullopt;
    if (scalars[i]) {
      table.arguments.push_back(scalars[i].reshaped({}));
      continue;
    }
    if (!isQuantized(operand) || sizeOf(dtypeOf(operand)) != 1)
      return std::nullopt;
    const Tensor bytes = kernels::allBytes(dtypeOf(operand));
    table.arguments.push_back(table.indices.empty() ? bytes : bytes.reshaped({256, 1}));
    table.indices.push_back(i);
  }
  const Value result = op->getResult(0);
  const size_t width = sizeOf(dtypeOf(result));
  if (table.indices.empty() || (isQuantized(result) && !hasOneScale(result)) ||
      (width != 1 && (width != 4 || table.indices.size() > 1)))
    return std::nullopt;
  return table;
}

Tensor ResultTable::compute() const { return evaluate(op, arguments)[0]; }

Task ResultTable::task(const Tensor &table, ArrayRef<View> operands) const {
  return operands.size() == 1 ? kernels::lookUpTask(table, operands[0].size())
                              : QuantizedKernel(op, operands).pairsTask(table);
}

Tensors computeQuantized(Operation *quantized, Inputs in, ArrayRef<Spec> out) {
  const Tensors scalars =
      llvm::map_to_vector<2>(in, [](const Tensor &x) { return x.size() == 1 ? x : Tensor(); });
  const std::optional<ResultTable> table = ResultTable::of(quantized, scalars);
  // Only a result that is larger than its table gains by one.
  if (!table || elementCount(out[0].dims()) <= 1 << (8 * table->indices.size()))
    return QuantizedKernel(quantized, llvm::to_vector_of<View>(in)).run(in, out);
  const auto operands = llvm::map_to_vector(table->indices, [&](unsigned i) { return in[i]; });
  const auto views = llvm::map_to_vector(
      operands, [&](const Tensor &x) { return View(x).broadcastTo(out[0].dims()); });
  return {kernels::runOnce(table->task(table->compute(), views), operands, out[0].dtype,
                           out[0].dims())};
}

} // namespace lathe::nn
