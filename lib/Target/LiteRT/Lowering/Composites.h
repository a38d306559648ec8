// Operators that stay whole. Each becomes an nn.composite: its body says what it means, and it is
// written back as it was read, so a rewrite never trades one fused kernel for many small ones.
#pragma once

#include "Import/Node.h"

namespace lathe::tfl {

using Lowerings = llvm::StringMap<nn::Lowering>;

/// The setting that lists the positions of the operands that were left out.
constexpr llvm::StringLiteral kOmitted = "omitted_operands";

/// An option that numbers the choices of `Kind` as nn does.
template <typename Kind>
Kind choice(const nn::Node &n, StringRef name) {
  const int64_t number = n.integer(name, 0);
  LATHE_REQUIRE(number >= 0 && number < KindNames<Kind>::kAll.size(), "its ", name, " ", number,
                " is not supported");
  return static_cast<Kind>(number);
}

/// What an op means on plain numbers, without a composite. Null for one that always has one.
nn::Lowering findOpenLowering(Operation *op);
/// Null for an op that need not stay whole.
nn::Lowering findWholeLowering(Operation *op);
/// The lowering of an op that is taken apart, for operands that are not quantized.
nn::Lowering findPlainLowering(Operation *op);

/// Null unless it is a custom op of MediaPipe's that ordinary ops can stand for.
nn::Lowering findMediaPipeLowering(Operation *op);

/// The operands of such a composite's operator, with null for those that were left out.
SmallVector<Value> operandsWithGaps(Operation *composite);

/// Variable tensors, sparse constants, QUANTIZE and DEQUANTIZE.
void addStorageLowerings(Lowerings &rows);
/// The meanings of LSTM, RNN and SVDF. They take quantized operands as they are.
void addRecurrentMeanings(Lowerings &rows);
/// The meanings of the builtins that are several nn ops.
void addCompoundMeanings(Lowerings &rows);

/// Runs `lowering` on the real numbers behind the node's operands, then turns what it built into
/// ops on quantized types. The builder's block must be empty but for constants.
nn::Values lowerQuantized(nn::Builder &b, nn::Node &n, nn::Lowering lowering);
/// `x`, which is float, plain or quantized, with the element type of `like`.
Value convertTo(nn::Builder &b, Value x, Type like);

} // namespace lathe::tfl
