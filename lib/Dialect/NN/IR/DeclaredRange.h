// The numbers that an input's 256 levels stand for, where the source says that callers fill it with
// bytes, such as the pixels of an image.
#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Kernels/Quantized.h"

namespace lathe::nn {

constexpr llvm::StringLiteral kDeclaredRange = "nn.range";

inline void declareRange(FuncOp function, unsigned input, Interval range) {
  function.setArgAttr(input, kDeclaredRange,
                      mlir::Builder(function).getDenseF32ArrayAttr({range.low, range.high}));
}

/// Those levels as int8, for an argument of a function.
inline std::optional<kernels::Quantization> declaredLevelsOf(mlir::BlockArgument input) {
  const auto bounds =
      cast<FuncOp>(input.getOwner()->getParentOp())
          .getArgAttrOfType<mlir::DenseF32ArrayAttr>(input.getArgNumber(), kDeclaredRange);
  if (!bounds || bounds.size() != 2 || !(bounds[0] <= 0 && bounds[1] > 0))
    return std::nullopt;
  const double scale = (double{bounds[1]} - bounds[0]) / UINT8_MAX;
  const int64_t zero = INT8_MIN + std::lround(-bounds[0] / scale);
  return kernels::Quantization{DType::I8, INT8_MIN, INT8_MAX, {}, {static_cast<float>(scale)},
                               {zero}};
}

} // namespace lathe::nn
