#include "Dialect/NN/Analysis/Costs.h"

#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

#include <set>

namespace lathe::nn {
namespace {

/// Far from overflow even when summed over every op.
constexpr double kHuge = 1e14;

int64_t elementsOf(Value value) {
  double count = 1;
  if (hasRank(value))
    for (const int64_t size : cast<mlir::ShapedType>(value.getType()).getShape())
      count *= size == kDynamic ? 1 : static_cast<double>(size);
  return static_cast<int64_t>(std::min(count, kHuge));
}

int64_t bytesOf(Value value) {
  if (!findDType(value.getType()))
    return 0;
  auto quantized = dyn_cast<mlir::quant::QuantizedType>(mlir::getElementTypeOrSelf(value));
  const size_t bits =
      quantized ? quantized.getStorageTypeIntegralWidth() : 8 * sizeOf(dtypeOf(value));
  return (elementsOf(value) * static_cast<int64_t>(bits) + 7) / 8;
}

/// The ops of one block, numbered, with what each must wait for and which tensors it holds.
class Graph {
public:
  explicit Graph(mlir::Block &block) {
    llvm::DenseMap<Value, size_t> numbers;
    auto addTensor = [&](Value value) {
      numbers[value] = tensors.size();
      tensors.push_back({bytesOf(value)});
    };
    llvm::for_each(block.getArguments(), addTensor);
    inputCount = tensors.size();
    llvm::DenseMap<Operation *, size_t> places;
    std::optional<size_t> lastEffect;
    for (Operation &op : block) {
      if (isConstant(&op))
        continue;
      Node node{&op};
      llvm::SetVector<Value> used(op.operand_begin(), op.operand_end());
      mlir::getUsedValuesDefinedAbove(op.getRegions(), used);
      for (const Value value : used) {
        if (const auto number = numbers.find(value); number != numbers.end()) {
          node.reads.push_back(number->second);
          ++tensors[number->second].readers;
        }
        if (const auto maker = places.find(value.getDefiningOp()); maker != places.end())
          node.after.push_back(maker->second);
      }
      if (!mlir::isMemoryEffectFree(&op) || &op == &block.back())
        if (const auto before = std::exchange(lastEffect, nodes.size()))
          node.after.push_back(*before);
      for (const Value result : op.getResults()) {
        node.makes.push_back(tensors.size());
        addTensor(result);
        node.bytes += tensors.back().bytes;
      }
      places[&op] = nodes.size();
      nodes.push_back(std::move(node));
    }
  }

  /// Positions in the block's present order, without its terminator.
  using Order = std::vector<size_t>;

  [[nodiscard]] Order present() const {
    Order order(nodes.size() - 1);
    std::iota(order.begin(), order.end(), 0);
    return order;
  }

  [[nodiscard]] int64_t peakOf(const Order &order) const {
    std::vector<Held> left = tensors;
    int64_t alive = 0;
    for (size_t i = 0; i < inputCount; ++i)
      alive += left[i].bytes;
    int64_t peak = alive;
    for (const size_t i : order) {
      peak = std::max(peak, alive + nodes[i].bytes);
      alive += growthOf(nodes[i], left);
      for (const size_t read : nodes[i].reads)
        --left[read].readers;
    }
    return peak;
  }

  /// Always runs the ready op that leaves the fewest bytes alive.
  [[nodiscard]] Order greedy() const {
    constexpr size_t kMaxChoices = 64;
    std::vector<Held> left = tensors;
    std::vector<size_t> waits(nodes.size());
    std::vector<SmallVector<size_t, 2>> waiters(nodes.size());
    std::set<size_t> ready;
    for (const size_t i : present()) {
      waits[i] = nodes[i].after.size();
      for (const size_t before : nodes[i].after)
        waiters[before].push_back(i);
      if (waits[i] == 0)
        ready.insert(i);
    }
    Order order;
    while (!ready.empty()) {
      const auto choices = std::next(ready.begin(), std::min(ready.size(), kMaxChoices));
      const size_t best = *std::min_element(ready.begin(), choices, [&](size_t a, size_t b) {
        return growthOf(nodes[a], left) < growthOf(nodes[b], left);
      });
      ready.erase(best);
      order.push_back(best);
      for (const size_t read : nodes[best].reads)
        --left[read].readers;
      for (const size_t waiter : waiters[best])
        if (--waits[waiter] == 0)
          ready.insert(waiter);
    }
    return order;
  }

  /// Finishes one operand before it starts the next, and first the one that needs most room.
  [[nodiscard]] Order depthFirst() const {
    std::vector<int64_t> room(nodes.size());
    std::vector<SmallVector<size_t, 2>> todo(nodes.size());
    for (auto [i, node] : llvm::enumerate(nodes)) {
      todo[i] = node.after;
      llvm::sort(todo[i], [&](size_t a, size_t b) {
        return std::pair(room[a] - nodes[a].bytes, b) < std::pair(room[b] - nodes[b].bytes, a);
      });
      int64_t held = 0;
      for (const size_t before : llvm::reverse(todo[i])) {
        room[i] = std::max(room[i], held + room[before]);
        held += nodes[before].bytes;
      }
      room[i] = std::max(room[i], held + node.bytes);
    }
    Order order;
    std::vector<bool> placed(nodes.size());
    Order stack = present();
    stack.push_back(nodes.size() - 1);
    while (!stack.empty()) {
      const size_t top = stack.back();
      if (!todo[top].empty()) {
        stack.push_back(todo[top].pop_back_val());
        continue;
      }
      stack.pop_back();
      if (!placed[top] && top + 1 < nodes.size())
        order.push_back(top);
      placed[top] = true;
    }
    return order;
  }

  /// The constants are left at the block's start.
  void apply(const Order &order) const {
    for (const size_t i : order)
      nodes[i].op->moveBefore(nodes.back().op);
  }

private:
  struct Held {
    int64_t bytes;
    size_t readers = 0;
  };
  struct Node {
    Operation *op;
    SmallVector<size_t, 2> after, reads, makes;
    int64_t bytes = 0;
  };

  static int64_t growthOf(const Node &node, ArrayRef<Held> left) {
    int64_t growth = 0;
    for (const size_t made : node.makes)
      growth += left[made].readers > 0 ? left[made].bytes : 0;
    for (const size_t read : node.reads)
      growth -= left[read].readers == 1 ? left[read].bytes : 0;
    return growth;
  }

  /// The last is the terminator.
  std::vector<Node> nodes;
  std::vector<Held> tensors;
  size_t inputCount;
};

int64_t multiplyAddsOf(Operation *op) {
  if (isa<QuantizedOp>(op))
    return multiplyAddsOf(FloatTwin(op).op);
  const Layer layer(op);
  if (!layer || !hasRank(layer.weights()))
    return 0;
  auto known = [](int64_t size) { return static_cast<double>(std::max<int64_t>(size, 1)); };
  const auto weights = static_cast<double>(elementsOf(layer.weights()));
  double each = weights / known(layer.channels());
  if (auto matmul = dyn_cast<MatmulOp>(op))
    each = known(dimOf(layer.weights(), matmul.getTransposeWeights() ? -1 : -2));
  const bool spreads = isa<TransposeConvOp>(op);
  if (spreads)
    each = weights / known(dimOf(layer.weights(), -1));
  const auto count = static_cast<double>(elementsOf(spreads ? layer.input() : op->getResult(0)));
  return static_cast<int64_t>(std::min(each * count, kHuge));
}

/// The op that a constant is there for.
Operation *consumerOf(Operation *op) {
  while (isConstant(op) || isa<DequantizeOp>(op)) {
    const auto users = op->getUsers();
    if (users.empty() || (*users.begin())->hasTrait<mlir::OpTrait::IsTerminator>())
      break;
    op = *users.begin();
  }
  return op;
}

} // namespace

Costs costsOf(FuncOp function) {
  const Graph graph(function.front());
  Costs costs{.peakBytes = graph.peakOf(graph.present())};
  llvm::DenseSet<Attribute> seen;
  function.walk([&](Operation *op) {
    // A composite has its constants as operands too.
    if (auto constant = dyn_cast<ConstantOp>(op); constant && !op->use_empty() &&
                                                  !op->getParentOfType<CompositeOp>() &&
                                                  seen.insert(constant.getValue()).second)
      costs.constantBytes[describe(consumerOf(op))] += bytesOf(constant);
    if (!isConstant(op))
      costs.multiplyAdds += multiplyAddsOf(op);
    costs.isExact &= !isa<IfOp, WhileOp>(op) && llvm::all_of(op->getResultTypes(), [](Type type) {
      return !findDType(type) || specOf(type).isStatic();
    });
  });
  return costs;
}

void schedule(ModuleOp module) {
  module.walk([](mlir::Block *block) {
    if (isa<ModuleOp>(block->getParentOp()))
      return;
    const Graph graph(*block);
    const std::array orders{graph.present(), graph.greedy(), graph.depthFirst()};
    graph.apply(*std::ranges::min_element(
        orders, {}, [&](const Graph::Order &order) { return graph.peakOf(order); }));
  });
}

std::map<std::string, int64_t> countOps(ModuleOp module) {
  std::map<std::string, int64_t> counts;
  for (FuncOp function : signaturesOf(module))
    function.getBody().walk([&](Operation *op) {
      if (!isConstant(op) && !op->hasTrait<mlir::OpTrait::IsTerminator>())
        ++counts[describe(op)];
    });
  return counts;
}

} // namespace lathe::nn
