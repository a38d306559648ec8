#pragma once

#include "Dialect/NN/Analysis/Sizes.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/Ops.h"
#include "Target/StableHLO/Export/Emitter.h"

namespace lathe::hlo {

/// Why `op`, which is not quantized, cannot be spelled as it is; empty if it can.
StringRef obstacleTo(Operation *op);
/// Whether the op's "same" padding depends on a dynamic size.
bool needsRuntimePadding(Operation *op);

/// Empty if StableHLO has no such op.
StringRef nameOf(Unary kind);
StringRef nameOf(Binary kind, DType dtype);
StringRef nameOf(Reduction kind);

inline Shape knownInts(Value value) { return nn::constantValue(value).toInts(); }

/// Writes one op without regions.
struct OpEmitter {
  Emitter &e;
  nn::SizeAnalysis &analysis;
  /// The op in the module, its operands, and the type of its first result.
  Operation *source;
  const HloValues &in;
  HloType out;
  /// Whether a convolution's weights are [kernel..., inputs, outputs], and not as in nn.
  bool tapsFirst = false;

  /// `op` is `source`, or the float op that it stands for.
  HloValues spell(Operation *op) const;

  /// The sizes to which the operands broadcast, but for the last `ownAxes`.
  [[nodiscard]] HloValues commonSizes(int64_t ownAxes = 0) const;
  [[nodiscard]] HloValue stretch(size_t i, Dims shape, Emitter::Sizes sizes,
                                 int64_t ownAxes = 0) const;
  [[nodiscard]] HloValue full(size_t i) const {
    return stretch(i, out.dims(), [&] { return commonSizes(); });
  }
  HloValue operator()(nn::UnaryOp op) const;
  HloValue operator()(nn::BinaryOp op) const;
  HloValue operator()(nn::CastOp op) const;

  // SpellingMoves.cpp
  [[nodiscard]] HloValue reversed(const HloValue &x, Dims axes) const;
  [[nodiscard]] HloValues withScalars(ArrayRef<HloValue> first, const HloValue &vector) const;
  [[nodiscard]] HloValue gather(Dims axes, Dims offsets, int64_t vectorAxis,
                                int64_t batchRank) const;
  /// Whether the first operand is a few computed sizes. Consumers fold only simple ops on those.
  [[nodiscard]] bool worksOnSizes() const;
  HloValue operator()(nn::BroadcastToOp op) const;
  HloValue operator()(nn::ReshapeOp op) const;
  HloValue operator()(nn::ExpandDimsOp op) const;
  HloValue operator()(nn::SqueezeOp op) const;
  HloValue operator()(nn::TransposeOp op) const;
  HloValue operator()(nn::ReverseOp op) const;
  HloValue operator()(nn::ConcatOp op) const;
  HloValue operator()(nn::PadOp op) const;
  HloValue operator()(nn::SliceOp op) const;
  HloValue operator()(nn::UpdateSliceOp op) const;
  HloValue operator()(nn::StridedSliceOp op) const;
  HloValue operator()(nn::GatherOp op) const;
  HloValue operator()(nn::GatherNdOp op) const;
  HloValue operator()(nn::ScatterNdOp op) const;
  HloValue operator()(nn::RangeOp op) const;

  // SpellingLayers.cpp
  [[nodiscard]] HloValue identity(Reduction kind) const;
  [[nodiscard]] HloValue slide(const HloValue &x, Reduction kind, Dims kernelSize, Dims strides,
                               Dims amounts) const;
  [[nodiscard]] HloValue convolve(const HloValue &weights, const HloType &result, int64_t groups,
                                  Dims strides, Dims amounts, Dims spacing, Dims dilations,
                                  bool outputsFirst = true) const;
  [[nodiscard]] HloValues topK() const;
  HloValue operator()(nn::ReduceOp op) const;
  HloValue operator()(nn::ArgReduceOp op) const;
  HloValue operator()(nn::CumulativeSumOp op) const;
  HloValue operator()(nn::MatmulOp op) const;
  HloValue operator()(nn::ConvOp op) const;
  HloValue operator()(nn::DepthwiseConvOp op) const;
  HloValue operator()(nn::TransposeConvOp op) const;
  HloValue operator()(nn::PoolOp op) const;
};

} // namespace lathe::hlo
