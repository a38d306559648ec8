#pragma once

#include "NN/IR/ChannelOps.h"
#include "NN/IR/Ops.h"
#include "NN/IR/Sizes.h"
#include "StableHLO/Export/Emitter.h"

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
struct Speller {
  Emitter &e;
  nn::SizeAnalysis &analysis;
  /// The op in the module, its operands, and the type of its first result.
  Operation *source;
  const Names &in;
  Form out;
  /// Whether a convolution's weights are [taps..., inputs, outputs], and not as in nn.
  bool tapsFirst = false;

  /// `op` is `source`, or the float op that it stands for.
  Names spell(Operation *op) const;

  /// The sizes to which the operands broadcast, but for the last `ownAxes`.
  [[nodiscard]] Names commonSizes(int64_t ownAxes = 0) const;
  [[nodiscard]] Name stretch(size_t i, Dims shape, Emitter::Sizes sizes, int64_t ownAxes = 0) const;
  [[nodiscard]] Name full(size_t i) const {
    return stretch(i, out.dims(), [&] { return commonSizes(); });
  }
  Name operator()(nn::UnaryOp op) const;
  Name operator()(nn::BinaryOp op) const;
  Name operator()(nn::CastOp op) const;

  // SpellingMoves.cpp
  [[nodiscard]] Name reversed(const Name &x, Dims axes) const;
  [[nodiscard]] Names withScalars(ArrayRef<Name> first, const Name &vector) const;
  [[nodiscard]] Name gather(Dims axes, Dims offsets, int64_t vectorAxis, int64_t batchRank) const;
  /// Whether the first operand is a few computed sizes. Consumers fold only simple ops on those.
  [[nodiscard]] bool worksOnSizes() const;
  Name operator()(nn::BroadcastToOp op) const;
  Name operator()(nn::ReshapeOp op) const;
  Name operator()(nn::ExpandDimsOp op) const;
  Name operator()(nn::SqueezeOp op) const;
  Name operator()(nn::TransposeOp op) const;
  Name operator()(nn::ReverseOp op) const;
  Name operator()(nn::ConcatOp op) const;
  Name operator()(nn::PadOp op) const;
  Name operator()(nn::SliceOp op) const;
  Name operator()(nn::UpdateSliceOp op) const;
  Name operator()(nn::StridedSliceOp op) const;
  Name operator()(nn::GatherOp op) const;
  Name operator()(nn::GatherNdOp op) const;
  Name operator()(nn::ScatterNdOp op) const;
  Name operator()(nn::RangeOp op) const;

  // SpellingLayers.cpp
  [[nodiscard]] Name identity(Reduction kind) const;
  [[nodiscard]] Name slide(const Name &x, Reduction kind, Dims taps, Dims strides,
                           Dims amounts) const;
  [[nodiscard]] Name convolve(const Name &weights, const Form &result, int64_t groups, Dims strides,
                              Dims amounts, Dims spacing, Dims dilations,
                              bool outputsFirst = true) const;
  [[nodiscard]] Names topK() const;
  Name operator()(nn::ReduceOp op) const;
  Name operator()(nn::ArgReduceOp op) const;
  Name operator()(nn::CumulativeSumOp op) const;
  Name operator()(nn::MatmulOp op) const;
  Name operator()(nn::ConvOp op) const;
  Name operator()(nn::DepthwiseConvOp op) const;
  Name operator()(nn::TransposeConvOp op) const;
  Name operator()(nn::PoolOp op) const;
};

} // namespace lathe::hlo
