// Pruned weights are stored as the blocks of their last axis that are not all zero. LiteRT expands
// them once, with DENSIFY, and then runs the same kernels as for dense ones.
#include "Dialect/NN/Build/Builder.h"
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Operators.h"

namespace lathe::tfl {
namespace {

/// What the operator, its tensor and the tables of the layout add, apart from scales.
constexpr int64_t kOverhead = 400;
constexpr int64_t kBytesPerScale = 12;

struct Encoding {
  int64_t block = 1;
  std::string values;
  /// Where each row's blocks begin among `indices`, and their places in the row.
  Shape segments{0};
  Shape indices;

  [[nodiscard]] int64_t bytes() const {
    auto sizeOfInts = [](Dims ints) -> int64_t {
      const int64_t largest = ints.empty() ? 0 : *llvm::max_element(ints);
      return std::ssize(ints) * (largest <= UINT8_MAX ? 1 : largest <= UINT16_MAX ? 2 : 4);
    };
    return std::ssize(values) + sizeOfInts(segments) + sizeOfInts(indices);
  }
};

Encoding encode(const Tensor &dense, int64_t block) {
  Encoding encoding{block};
  const size_t width = block * sizeOf(dense.dtype());
  const int64_t perRow = dense.dim(-1) / block;
  // Pruning by a mask leaves negative zeros.
  const Tensor kept = dense.cast(DType::Bool);
  for (int64_t i = 0; i < dense.size() / block; ++i) {
    if (llvm::is_contained(kept.values<bool>().slice(i * block, block), true)) {
      encoding.values += dense.raw().substr(i * width, width);
      encoding.indices.push_back(i % perRow);
    }
    if ((i + 1) % perRow == 0)
      encoding.segments.push_back(std::ssize(encoding.indices));
  }
  return encoding;
}

/// Whether DENSIFY takes it, and would fill in the real number 0.
bool canBeSparse(Value weights) {
  if (!nn::isConstant(weights) || nn::rankOf(weights) < 2 ||
      elementCount(nn::shapeOf(weights)) == 0)
    return false;
  if (!nn::isQuantized(weights))
    return nn::dtypeOf(weights) == DType::F32 || nn::dtypeOf(weights) == DType::F16;
  const kernels::Quantization numbers = nn::quantizationOf(weights.getType());
  return numbers.high == INT8_MAX &&
         llvm::all_of(numbers.zeroPoints, [](int64_t zero) { return zero == 0; });
}

std::optional<Encoding> smallerEncodingOf(Value weights) {
  const Tensor dense = nn::constantValue(weights);
  const auto scales =
      nn::isQuantized(weights) ? std::ssize(nn::quantizationOf(weights.getType()).scales) : 0;
  int64_t least = std::ssize(dense.raw()) - kOverhead - 2 * kBytesPerScale * scales;
  std::optional<Encoding> best;
  for (const int64_t block : {16, 4, 1}) {
    if (dense.dim(-1) % block != 0)
      continue;
    if (Encoding found = encode(dense, block); !found.values.empty() && found.bytes() < least) {
      least = found.bytes();
      best = std::move(found);
    }
  }
  nn::releaseConstant(weights);
  return best;
}

/// XNNPACK accepts these with densified weights, and then fails. A reshape hides them from it.
bool upsetsXnnpack(Operation *op) {
  return op->getNumOperands() > 1 && nn::isQuantized(op->getOperand(1)) &&
         (op->getName().stripDialect() == "fully_connected" ||
          isFloat(nn::dtypeOf(op->getOperand(0))));
}

Value densified(nn::Builder &b, Value weights, const Encoding &encoding) {
  const int64_t last = nn::rankOf(weights) - 1;
  Shape sizes = nn::shapeOf(weights);
  sizes.back() = -1;
  if (encoding.block > 1)
    sizes.push_back(encoding.block);
  auto onLastAxis = [&](Dims ints) {
    SmallVector<Attribute> levels(sizes.size(), b.ops.getDenseI64ArrayAttr({}));
    levels[last] = b.ops.getDenseI64ArrayAttr(ints);
    return b.ops.getArrayAttr(levels);
  };
  const Value values =
      b.constant(Tensor::over(nn::dtypeOf(weights), std::ssize(encoding.indices) * encoding.block,
                              Bytes::own(encoding.values)));
  Operation *sparse = b.ops.create(
      b.location, b.ops.getStringAttr(kSparse), values, weights.getType(),
      {{"traversal_order", b.ops.getDenseI64ArrayAttr(iota(0, std::ssize(sizes)))},
       {"block_map", b.ops.getDenseI64ArrayAttr(encoding.block > 1 ? Shape{last} : Shape())},
       {"dense_sizes", b.ops.getDenseI64ArrayAttr(sizes)},
       {"segments", onLastAxis(encoding.segments)},
       {"indices", onLastAxis(encoding.indices)}});
  return b.ops
      .create(b.location, b.ops.getStringAttr("tfl.densify"), sparse->getResults(),
              weights.getType())
      ->getResult(0);
}

} // namespace

int64_t sparsify(ModuleOp module) {
  llvm::DenseMap<Value, Value> replacements;
  int64_t count = 0;
  module.walk([&](Operation *op) {
    const StringRef name = op->getName().getStringRef();
    if (!llvm::is_contained({"tfl.fully_connected", "tfl.conv_2d", "tfl.depthwise_conv_2d",
                             "tfl.transpose_conv", "tfl.dequantize"},
                            name))
      return;
    mlir::OpOperand &operand = op->getOpOperand(name == "tfl.dequantize" ? 0 : 1);
    const auto [entry, isNew] = replacements.try_emplace(operand.get(), operand.get());
    if (const auto encoding =
            isNew && canBeSparse(operand.get()) ? smallerEncodingOf(operand.get()) : std::nullopt) {
      mlir::OpBuilder ops(op);
      nn::Builder b(ops, op->getLoc());
      entry->second = densified(b, operand.get(), *encoding);
      if (upsetsXnnpack(op))
        entry->second =
            ops.create(b.location, ops.getStringAttr("tfl.reshape"),
                       {entry->second, b.ints(nn::shapeOf(operand.get()))}, operand.get().getType())
                ->getResult(0);
      ++count;
    }
    operand.set(entry->second);
  });
  return count;
}

} // namespace lathe::tfl
