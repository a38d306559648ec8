// Gathers neighbouring elementwise ops of one shape, and a reduction after them, for the JIT.
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/MathOps.h"
#include "Kernels/Walk.h"
#include "Runtime/Planner.h"

namespace lathe::nn {
namespace {

using kernels::Cluster;

class Gatherer {
public:
  Gatherer(Planner &p, const Shape &shape) : p(p), shape(shape) {}

  bool addElementwise(Operation *op) {
    Cluster::Node node;
    if (auto unary = dyn_cast<UnaryOp>(op))
      node.kind = unary.getKind();
    else if (auto binary = dyn_cast<BinaryOp>(op))
      node = {binary.getKind(), binary.getActivation()};
    else
      return false;
    if (!Cluster::takes(node) || dtypeOf(op->getOperand(0)) != DType::F32 ||
        ops.size() == Cluster::kMostNodes ||
        inputs.size() + op->getNumOperands() > Cluster::kMostInputs)
      return false;
    SmallVector<std::pair<Value, Slot>, 2> added;
    Shape joint;
    for (const Value operand : op->getOperands()) {
      if (llvm::is_contained(ops, operand.getDefiningOp())) {
        joint = shape;
        continue;
      }
      const std::optional<Slot> slot = p.obtain(operand, 0);
      if (!slot || !fits(slot->view.shape))
        return false;
      joint = broadcastShapes(joint, slot->view.shape);
      added.emplace_back(operand, *slot);
    }
    if (joint != shape)
      return false;
    for (const auto &[value, slot] : added)
      if (inputValues.insert(value))
        inputs.push_back(slot);
    for (auto [operand, source] : llvm::zip(op->getOperands(), node.operands))
      source = sourceOf(operand);
    cluster.nodes.push_back(node);
    ops.push_back(op);
    return true;
  }

  /// Only over the last axes.
  void addReduction(Operation *op) {
    auto reduce = dyn_cast<ReduceOp>(op);
    if (!reduce || reduce.getInput().getDefiningOp() != ops.back() ||
        !Cluster::takes(reduce.getKind()))
      return;
    const std::optional<Slot> given = p.obtain(reduce.getAxes(), 0);
    if (!given || !given->known)
      return;
    const Shape axes = resolveAxes(given->known.toInts(), static_cast<int64_t>(shape.size()));
    const std::optional<Shape> around = kernels::aroundAxes(shape, axes);
    if (!around || around->back() != 1 || (*around)[1] < 16)
      return;
    for (auto [axis, size] : llvm::enumerate(shape))
      if (const bool goes = llvm::is_contained(axes, axis); !goes || reduce.getKeepDims())
        reducedShape.push_back(goes ? 1 : size);
    cluster.reduction = reduce.getKind();
    reducedLength = (*around)[1];
    ops.push_back(op);
  }

  Slots emit(Site &site) {
    if (ops.size() < 2)
      return {};
    SmallVector<Value, 1> results;
    for (size_t i = 0; i < cluster.nodes.size(); ++i) {
      if (llvm::any_of(ops[i]->getUsers(),
                       [&](Operation *u) { return !llvm::is_contained(ops, u); })) {
        cluster.outputs.push_back(i);
        results.push_back(ops[i]->getResult(0));
      }
    }
    auto isScattered = [&](const Slot &input) {
      return static_cast<uint64_t>(
                 kernels::Walk<1>(shape, {input.view.broadcastTo(shape).strides}).steps()[0]) > 1;
    };
    const auto views = llvm::map_to_vector(inputs, [&](const Slot &input) {
      return (isScattered(input) ? input.view.dense() : input.view).broadcastTo(shape);
    });
    Task task = kernels::clusterTask(cluster, views, reducedLength, p.compiler);
    if (!task)
      return {};
    auto places = llvm::map_to_vector(inputs, [&](const Slot &input) {
      return p.placeOf(isScattered(input) ? p.dense(input) : input);
    });
    Slots made;
    for (size_t i = 0; i < results.size(); ++i)
      made.push_back(p.allocate({DType::F32, shape}));
    if (cluster.reduction) {
      results.push_back(ops.back()->getResult(0));
      made.push_back(p.allocate({DType::F32, reducedShape}));
    }
    for (const Slot &slot : made)
      places.push_back(slot.place);
    for (Operation *op : llvm::drop_begin(ops))
      p.absorb(site, op);
    site.results = results;
    p.emit(std::move(task), places);
    return made;
  }

private:
  [[nodiscard]] bool fits(Dims sizes) const {
    return sizes.size() <= shape.size() &&
           llvm::equal(sizes, Dims(shape).take_back(sizes.size()),
                       [](int64_t size, int64_t whole) { return size == 1 || size == whole; });
  }

  Cluster::Source sourceOf(Value value) {
    if (auto *const op = llvm::find(ops, value.getDefiningOp()); op != ops.end())
      return {false, static_cast<size_t>(op - ops.begin())};
    return {true, static_cast<size_t>(llvm::find(inputValues, value) - inputValues.begin())};
  }

  Planner &p;
  Shape shape;
  Cluster cluster;
  SmallVector<Operation *> ops;
  llvm::SetVector<Value> inputValues;
  Slots inputs;
  Shape reducedShape;
  int64_t reducedLength = 0;
};

} // namespace

Slots planCluster(Planner &p, Site &site) {
  if (!p.compiler || site.last != site.op || site.op->use_empty())
    return {};
  Gatherer gatherer(p, site.out[0].dims());
  if (!gatherer.addElementwise(site.op))
    return {};
  for (Operation *op = site.op->getNextNode();; op = op->getNextNode()) {
    if (isConstant(op))
      continue;
    if (p.isPlanned(op))
      break;
    if (op->use_empty() || !gatherer.addElementwise(op)) {
      gatherer.addReduction(op);
      break;
    }
  }
  return gatherer.emit(site);
}

} // namespace lathe::nn
