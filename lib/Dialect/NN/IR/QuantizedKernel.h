#pragma once

#include "Dialect/NN/IR/Quantization.h"
#include "Kernels/QuantizedTasks.h"

namespace lathe::nn {

/// How an nn.quantized computes on operands of some shapes. Its fast forms give the same bits as
/// run() does without them.
class QuantizedKernel {
public:
  enum class Way : uint8_t {
    /// The float op, on the stored numbers.
    Moves,
    /// A product whose float input is first rounded to 8 bits.
    Hybrid,
    Product,
    /// An elementwise op, in integers.
    Arithmetic,
    Sum,
    /// The float op on the stored numbers as floats, rounded.
    Pool,
    /// A bilinear one of int16, in fixed point.
    Resize,
    /// A square root, which LiteRT rounds down.
    Root,
    /// One of int16, by tables.
    Softmax,
    /// The float op, between dequantizing and quantizing.
    Floats,
  };

  QuantizedKernel(Operation *source, ArrayRef<kernels::View> operands);

  [[nodiscard]] Tensors run(Inputs in, ArrayRef<Spec> out) const;

  /// For Way::Product; nothing unless all but the bias are bytes.
  [[nodiscard]] std::optional<kernels::IntegerScheme> scheme() const;
  /// For Way::Hybrid; nothing if it must be multiplied in floats.
  [[nodiscard]] std::optional<kernels::HybridScheme> hybridScheme() const;
  /// For a binary op on bytes of one shape, of which `table` holds all results.
  [[nodiscard]] kernels::Task pairsTask(const Tensor &table) const;
  /// For Way::Sum, on a dense operand.
  [[nodiscard]] kernels::Task sumTask(Dims axes) const;
  /// For Way::Hybrid: how many neighbours of the input share a range; 0 if it is not rounded.
  [[nodiscard]] int64_t roundedRun() const;
  [[nodiscard]] kernels::Quantization from(size_t operand) const;
  /// The result's, narrowed to `range`.
  [[nodiscard]] kernels::Quantization to() const;

private:
  Operation *source;
  SmallVector<kernels::View, 3> views;
  FloatTwin twin;

public:
  /// The float op without its activation, which is `range`.
  Operation *const op;
  Interval range;
  Way way;

private:
  [[nodiscard]] Way chooseWay() const;
  [[nodiscard]] bool takesQuantized(size_t i) const;
  [[nodiscard]] bool rescalesParts() const;
  [[nodiscard]] bool isDense() const;
  [[nodiscard]] SmallVector<double> productFactors() const;
  [[nodiscard]] kernels::Multiplier productMultiplier() const;
  [[nodiscard]] kernels::Multiplier sumMultiplier(int64_t count) const;
  [[nodiscard]] Tensor centred(Inputs in, size_t i, int shift = 0) const;
  [[nodiscard]] Tensor rescale(const Tensor &x, ArrayRef<kernels::Multiplier> by) const;
  [[nodiscard]] Tensors reals(Inputs in) const;
  [[nodiscard]] Tensors inFloat(Inputs operands) const;
  [[nodiscard]] Tensors move(Inputs in) const;
  [[nodiscard]] Tensors hybrid(Inputs in, const Spec &out) const;
  [[nodiscard]] Tensor product(Inputs in, const Spec &out) const;
  [[nodiscard]] Tensor arithmetic(Inputs in) const;
  [[nodiscard]] Tensor prelu(Inputs in) const;
  [[nodiscard]] Tensor total(Inputs in, const Spec &out) const;
};

/// `quantization` with scale 1 and zero point 0, so that the stored numbers stand for themselves.
kernels::Quantization asPlainNumbers(kernels::Quantization quantization);

/// An elementwise nn.quantized or nn.quantize of bytes, as a look-up in a table of all its results.
struct ResultTable {
  /// Nothing for any other op. `scalars` has a tensor for each operand that is one known number.
  static std::optional<ResultTable> of(Operation *op, Inputs scalars);

  [[nodiscard]] Tensor compute() const;
  /// `operands` are the one or two of `indices`, with the result's shape; a lone one is dense.
  [[nodiscard]] kernels::Task task(const Tensor &table, ArrayRef<kernels::View> operands) const;

  Operation *op;
  Tensors arguments;
  /// The operands that are looked up.
  SmallVector<unsigned, 2> indices;
};

} // namespace lathe::nn
