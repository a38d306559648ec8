// An integer kernel is the float op's own kernel, run on centred integers and then rescaled. Which
// factors are formed in float and which in double follows LiteRT, since the last bit depends on it.
#include "Kernels/Elementwise.h"
#include "NN/IR/Ops.h"
#include "NN/IR/Quantization.h"
#include "NN/IR/QuantizedOps.h"

namespace lathe::nn {
namespace {

using kernels::Multiplier;
using kernels::Quantization;

class Kernel {
public:
  Kernel(QuantizedOp source, Inputs in) : source(source), twin(source), op(twin.op), in(in) {
    if (auto name = op->getAttrOfType<mlir::StringAttr>("activation")) {
      range = clampOf(parseKind<Activation>(name));
      op->setAttr("activation", mlir::StringAttr::get(op->getContext(), "none"));
    }
  }

  Tensors run() {
    if (onlyMovesElements(op) && !rescalesParts())
      return move();
    const bool isProduct = isa<MatmulOp, ConvOp, DepthwiseConvOp, TransposeConvOp>(op);
    if (isProduct && !takesQuantized(0) && takesQuantized(1))
      return inFloat(hybridOperands());
    if (takesQuantized(0) && isQuantized(source->getResult(0)))
      if (const Tensor result = isProduct ? product() : inIntegers())
        return {result};
    return inFloat(reals());
  }

private:
  bool takesQuantized(size_t i) { return isQuantized(source->getOperand(i)); }
  Quantization from(size_t i) { return quantizationOf(source->getOperand(i).getType()); }
  Quantization to() { return quantizationOf(source->getResult(0).getType()).clampedTo(range); }
  Tensor centred(size_t i, int shift = 0) {
    return kernels::centre(in[i], from(i), DType::I32, shift);
  }
  Tensor rescale(const Tensor &x, ArrayRef<Multiplier> by) {
    return kernels::store(kernels::multiply(x, by), to());
  }

  Tensors reals() {
    Tensors operands(in);
    for (size_t i = 0; i < in.size(); ++i)
      if (takesQuantized(i))
        operands[i] = kernels::dequantize(in[i], from(i));
    return operands;
  }

  Tensors inFloat(Inputs operands) {
    Tensors results = evaluate(op, operands);
    if (range != Interval())
      for (const auto &[kind, bound] :
           {std::pair(Binary::Max, range.low), {Binary::Min, range.high}})
        results[0] =
            kernels::binary(kind, results[0], Tensor::ofDoubles(results[0].dtype(), {}, bound));
    for (auto [tensor, result] : llvm::zip(results, source.getOutputs()))
      if (isQuantized(result))
        tensor = kernels::quantize(tensor, quantizationOf(result.getType()));
    return results;
  }

  bool rescalesParts() {
    return isa<ConcatOp>(op) && isQuantized(source->getResult(0)) &&
           llvm::any_of(llvm::seq(in.size()),
                        [&](size_t i) { return takesQuantized(i) && from(i) != to(); });
  }

  Tensors move() {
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

  Tensors hybridOperands() {
    Tensors operands = reals();
    // Old files call their signed weights uint8.
    if (in[1].dtype() == DType::U8) {
      Quantization weights = from(1);
      llvm::fill(weights.zeroPoints, 0);
      operands[1] =
          kernels::dequantize(Tensor::over(DType::I8, in[1].shape(), in[1].bytes()), weights);
    }
    auto matmul = dyn_cast<MatmulOp>(op);
    if (in[0].size() == 0 || (matmul && matmul.getTransposeInput()))
      return operands;
    operands[0] = kernels::roundRunsToInt8(
        in[0], matmul ? in[0].dim(-1) : in[0].size() / in[0].dim(0), source.getAsymmetricInput());
    return operands;
  }

  Tensor product() {
    if (!takesQuantized(1))
      return {};
    const Quantization weights = from(1);
    if (llvm::count_if(weights.grid, [](int64_t blocks) { return blocks > 1; }) > 1)
      return {};
    const bool hasBias = in.size() > (isa<TransposeConvOp>(op) ? 3 : 2);
    const bool isWide =
        in[0].dtype() == DType::I16 && !(hasBias && in.back().dtype() == DType::I32);
    const DType sums = isWide ? DType::I64 : DType::I32;
    // The transposed kernel takes only floats, and doubles hold these sums exactly.
    const DType working = isa<TransposeConvOp>(op) ? DType::F64 : sums;
    Tensors operands(in);
    operands[0] = kernels::centre(in[0], from(0), working);
    operands[1] = kernels::centre(in[1], weights, working);
    if (hasBias)
      operands.back() = in.back().cast(working);
    const Tensor totals = evaluate(op, operands)[0].cast(sums);

    auto matmul = dyn_cast<MatmulOp>(op);
    const bool isDense = matmul && matmul.getTransposeWeights() && in[1].rank() == 2;
    const double input = from(0).scale();
    const auto factors = llvm::map_to_vector(
        weights.scales, [&](float scale) { return input * scale / to().scale(); });
    if (isDense)
      return kernels::store(kernels::multiplyExactly(totals, factors), to());
    return rescale(totals, llvm::to_vector_of<Multiplier>(factors));
  }

  /// No tensor if the op has no integer kernel.
  Tensor inIntegers() {
    if (auto unary = dyn_cast<UnaryOp>(op)) {
      const std::optional<Interval> clamp = clampOf(unary.getKind());
      if (!clamp && unary.getKind() != Unary::Abs)
        return {};
      range = clamp.value_or(Interval());
      return rescale(clamp ? centred(0) : evaluate(op, centred(0))[0],
                     Multiplier(from(0).scale() / to().scale()));
    }
    if (auto binary = dyn_cast<BinaryOp>(op)) {
      if (binary.getKind() == Binary::Prelu)
        return prelu();
      return takesQuantized(1) ? arithmetic(binary.getKind()) : Tensor();
    }
    if (auto reduce = dyn_cast<ReduceOp>(op))
      return total(reduce);
    return isa<PoolOp>(op) ? pool() : Tensor();
  }

  Tensor arithmetic(Binary kind) {
    if (kind == Binary::Mul)
      return rescale(evaluate(op, {centred(0), centred(1)})[0],
                     Multiplier(double{from(0).scale()} * from(1).scale() / to().scale()));
    const bool squares = kind == Binary::SquaredDifference;
    if (kind != Binary::Add && kind != Binary::Sub && !squares)
      return {};
    // Both operands go to one scale, with bits to spare below it.
    const bool isWide = in[0].dtype() == DType::I16;
    const int shift = squares ? (isWide ? 0 : 7) : (isWide ? 15 : 20);
    const double common = 2 * std::max(from(0).scale(), from(1).scale());
    auto aligned = [&](size_t i) {
      return kernels::multiply(centred(i, shift), Multiplier(from(i).scale() / common));
    };
    const double unit = std::ldexp(common, -shift);
    return rescale(evaluate(op, {aligned(0), aligned(1)})[0],
                   Multiplier((squares ? unit * unit : unit) / to().scale()));
  }

  Tensor prelu() {
    const Tensor x = centred(0);
    const Tensor zero = Tensor::zeros(DType::I32, {});
    Tensor below = kernels::binary(Binary::Min, x, zero);
    if (takesQuantized(1))
      below = kernels::binary(Binary::Mul, below, centred(1));
    else if (in[1].size() != 1)
      return {};
    const float slope =
        takesQuantized(1) ? from(1).scale() : static_cast<float>(in[1].toDoubles()[0]);
    const float input = from(0).scale();
    const float output = to().scale();
    const Tensor above =
        kernels::multiply(kernels::binary(Binary::Max, x, zero), Multiplier(input / output));
    below = kernels::multiply(below, Multiplier(input * slope / output));
    return kernels::store(kernels::binary(Binary::Add, above, below), to());
  }

  Tensor total(ReduceOp reduce) {
    const Reduction kind = reduce.getKind();
    if (kind != Reduction::Sum && kind != Reduction::Mean)
      return {};
    reduce.setKind(Reduction::Sum);
    const Tensor sums = evaluate(op, {centred(0), in[1]})[0];
    const Multiplier ratio(static_cast<double>(from(0).scale()) / to().scale());
    const bool divides = kind == Reduction::Mean && sums.size() > 0;
    return rescale(sums, divides ? ratio.over(in[0].size() / sums.size()) : ratio);
  }

  /// Pools the stored numbers themselves. A tie must survive the division to round away from zero.
  Tensor pool() {
    Quantization whole = to();
    whole.scales = {1};
    whole.zeroPoints = {0};
    return kernels::quantize(evaluate(op, in[0].cast(DType::F64))[0], whole);
  }

  QuantizedOp source;
  FloatTwin twin;
  /// The float op without its activation, which is `range`.
  Operation *op;
  Inputs in;
  Interval range;
};

} // namespace

Tensors computeQuantized(Operation *quantized, Inputs in) {
  return Kernel(cast<QuantizedOp>(quantized), in).run();
}

} // namespace lathe::nn
