#include "Import/Squeezes.h"

#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace lathe::nn {
namespace {

/// On the reshape that such a squeeze is.
constexpr llvm::StringLiteral kLeavesRankOpen = "nn.leaves_rank_open";
/// Each doubles the work.
constexpr int64_t kMostUnknownSizes = 4;

/// Whether knowing a rank may tell more about `value`: it has none, or may be made of sizes.
bool mayFollowRank(Value value) {
  return value && isa_and_nonnull<Computation>(value.getDefiningOp()) && !isConstant(value) &&
         (!hasRank(value) || (rankOf(value) <= 1 && !isFloat(dtypeOf(value))));
}

/// The ways from a squeeze to the operands of a node.
class Paths {
public:
  Paths(Builder &b, Node &node, Lowering lowering) : b(b), node(node), lowering(lowering) {
    llvm::SetVector<Value> reached(node.operands.begin(), node.operands.end());
    for (size_t i = 0; i < reached.size() && !squeeze; ++i) {
      if (!mayFollowRank(reached[i]))
        continue;
      Operation *op = reached[i].getDefiningOp();
      squeeze = op->hasAttr(kLeavesRankOpen) ? op : nullptr;
      reached.insert(op->operand_begin(), op->operand_end());
    }
  }

  /// The node's results if the axes `dropped`, and any from `axis` on that have size 1, are gone.
  Values lower(const Shape &dropped, int64_t axis) {
    const Value x = squeeze->getOperand(0);
    if (axis == rankOf(x)) {
      mlir::IRMapping copies;
      copies.map(squeeze->getResult(0), b.squeeze(x, dropped));
      Node ranked(node.op, {}, node.importer);
      for (const Value operand : node.operands)
        ranked.operands.push_back(copyOf(operand, copies));
      return lowerForEachRank(b, ranked, lowering);
    }
    auto without = [&] { return lower(concatDims({dropped, axis}), axis + 1); };
    auto with = [&] { return lower(dropped, axis + 1); };
    if (dimOf(x, axis) != kDynamic)
      return dimOf(x, axis) == 1 ? without() : with();
    try {
      return b.branch(b.equal(b.dim(x, axis), 1), without, with);
    } catch (const Error &) {
      // The source fails too where the op does not take that rank.
      return with();
    }
  }

  /// Null if there is none.
  Operation *squeeze = nullptr;

private:
  Value copyOf(Value value, mlir::IRMapping &copies) {
    if (!mayFollowRank(value) || copies.contains(value))
      return value ? copies.lookupOrDefault(value) : value;
    Operation *op = value.getDefiningOp();
    Values operands;
    for (const Value operand : op->getOperands())
      operands.push_back(copyOf(operand, copies));
    copies.map(op->getResults(), llvm::equal(operands, op->getOperands())
                                     ? Values(ValueRange(op->getResults()))
                                     : b.remake(op, operands));
    return copies.lookup(value);
  }

  Builder &b;
  Node &node;
  Lowering lowering;
};

} // namespace

Value squeezeAll(Builder &b, Value x) {
  if (specOf(x).isStatic())
    return b.reshape(x, llvm::filter_to_vector(shapeOf(x), [](int64_t size) { return size != 1; }));
  const Value shape = b.shape(x);
  const Value kept = b.make<NonzeroOp>(b.binary(Binary::NotEqual, shape, 1));
  const Value squeezed = b.reshape(x, b.gather(shape, flatten(b, kept)));
  if (hasRank(x) && !hasRank(squeezed) && llvm::count(shapeOf(x), kDynamic) <= kMostUnknownSizes)
    squeezed.getDefiningOp()->setDiscardableAttr(kLeavesRankOpen, b.ops.getUnitAttr());
  return squeezed;
}

Values lowerForEachRank(Builder &b, Node &node, Lowering lowering) {
  const Values operands = node.operands;
  try {
    return lowering(b, node);
  } catch (const Error &) {
    node.operands = operands;
    Paths paths(b, node, lowering);
    if (!paths.squeeze)
      throw;
    return paths.lower({}, 0);
  }
}

} // namespace lathe::nn
