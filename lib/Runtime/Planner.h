// Makes a plan by walking a function with the shapes of its inputs known. Sizes are computed on the
// way, ops that only rearrange become views, and the rest become tasks. An op that has no task, or
// whose shapes depend on data, becomes a step that asks the executor.
#pragma once

#include "Interpreter/Executor.h"
#include "Runtime/Plan.h"
#include "Runtime/Program.h"

namespace lathe::nn {

using kernels::Task;
using kernels::View;

/// A value, as far as it is known while planning.
struct Slot {
  View view;
  Place place;
  /// The elements, if they are known already.
  Tensor known;
  /// Set for a fixed value (see Program), which has no place until one is asked for.
  Value fixed;
  /// If set, the value is there, and has no view. `place` then only tracks its uses.
  Tensor *box = nullptr;

  [[nodiscard]] Spec spec() const { return {view.dtype, view.shape}; }
};
using Slots = SmallVector<Slot, 1>;

inline bool fitsArena(const Spec &spec) { return spec.isStatic() && isNumeric(spec.dtype); }

/// An op to be planned. No operand is in a box, and no result is empty.
struct Site {
  /// What is computed; it need not be in the function.
  Operation *op;
  Slots in;
  Specs out;
  /// The last op of the function that the step covers, or null if it may not cover others.
  Operation *last = nullptr;
  /// The values that the planned results stand for.
  SmallVector<Value, 1> results;
};

class Planner {
public:
  Planner(Program &program, Executor &executor, ClusterCompiler compiler, Plan &plan)
      : program(program), compiler(compiler), executor(executor), plan(plan) {}

  /// `arguments` goes on with the specs of `outer`, the values that the block takes from outside.
  void planWhole(mlir::Block &block, ArrayRef<Value> outer, ArrayRef<Spec> arguments,
                 ArrayRef<size_t> inPlace);

  /// The results, or none if the op has no task.
  Slots planTasks(Site &site);

  Slot allocate(const Spec &spec);
  static Slot knownSlot(const Tensor &tensor);
  /// Part of `slot`: `view`, from `offset` bytes on.
  Slot viewOf(const Slot &slot, const View &view, int64_t offset = 0);
  Place placeOf(const Slot &slot);
  /// `slot`, or else a dense copy.
  Slot dense(const Slot &slot);
  void copy(const Slot &from, const Slot &to);
  /// Whether the op is the last that needs the memory of its first operand.
  bool mayOverwrite(const Site &site);

  /// `places` are the operands and the results; the workspace is added.
  void emit(Task task, ArrayRef<Place> places);
  /// The same with one new result, or with none if there is no task.
  Slots emit(Task task, ArrayRef<Slot> operands, const Spec &result);

  /// The op that alone uses the result of site.last, and could share its step.
  Operation *follower(const Site &site);
  /// The slot of a value that is not in a box, if it is planned or can cheaply be planned now.
  std::optional<Slot> obtain(Value value, int depth = 3);
  [[nodiscard]] bool isPlanned(Operation *op) const { return ahead.contains(op); }
  /// Says that the next step does the work of `op` too, and gives its result.
  void absorb(Site &site, Operation *op);

  Program &program;
  const ClusterCompiler compiler;

private:
  /// What is tracked beside each of the plan's buffers.
  struct Usage {
    /// Uses of the values in it that are yet to be planned.
    int64_t pending = 0;
    /// The region, run once or many times, whose own it is.
    int scope = 0;
    /// Set for a resident: the one op that may write to it, or null.
    std::optional<Operation *> writer;
  };

  Slots planBlock(mlir::Block &block, ArrayRef<Slot> arguments);
  void planOp(Operation *op, bool fuses);
  Slots planComputation(Site &site);
  /// `inferred` is empty if the results' shapes are not known.
  Slots planWithExecutor(Operation *op, ArrayRef<Slot> in, ArrayRef<Spec> inferred);
  /// A step that calls `run` on the tensors of `in`, and then those of `outer`. If it `keeps` them,
  /// they may outlive the step.
  void emitOnTensors(ArrayRef<Slot> in, ArrayRef<Value> outer, ArrayRef<Slot> results, bool keeps,
                     std::function<Tensors(Inputs)> run);
  Slot addResident(Plan::Resident resident);
  void addVariables(mlir::Block &block);
  /// For a read or an assignment of one of those. False for any other op.
  bool planAccess(Operation *op);
  Slots planPipeline(Operation *op, ArrayRef<Slot> in);
  Slots planIf(Operation *op, const Slot &condition);
  Slots planWhile(Operation *op, ArrayRef<Slot> initial);
  /// Copies `from` to `to`, all at once.
  void assign(ArrayRef<Slot> from, ArrayRef<Slot> to);
  /// Emits a jump, which is taken unless `condition` holds. Returns the step.
  size_t emitJump(const Slot *condition);
  /// Calls `attempt` until it returns true, and takes back what the others planned.
  void retry(function_ref<bool()> attempt);

  Slot slotOf(Value value);
  Slot fixedSlot(Value value);
  Slot allocateBox();
  /// In the arena if the type of `value` allows.
  Slot allocateFor(Value value);
  Tensor tensorOf(const Slot &slot);
  void bind(Value value, Slot slot);
  void consume(Operation *op);
  void addPlaces(ArrayRef<Place> places);
  void label(Operation *op);

  Executor &executor;
  Plan &plan;
  llvm::DenseMap<Value, Slot> slots;
  std::vector<Usage> usages;
  /// The variables that are residents.
  llvm::StringMap<Slot> variables;
  /// Ops that were planned before their turn.
  llvm::DenseSet<Operation *> ahead;
  int scope = 0;
  int scopes = 0;
  /// The op whose turn it is.
  Operation *current = nullptr;
  std::string layer;
  std::string opName;
};

/// What the regions of `op` take from outside, but for constants.
SmallVector<Value> capturedBy(Operation *op);

/// The pairs of an argument and a result that is the argument with a part replaced, and its only
/// use.
std::vector<std::pair<size_t, size_t>> updatedArguments(mlir::Block &block);

/// By family; each gives no slots for an op that is not its own or that it has no task for.
Slots planMovement(Planner &p, Site &site);
Slots planMath(Planner &p, Site &site);
Slots planCluster(Planner &p, Site &site);
Slots planLayer(Planner &p, Site &site);
Slots planQuantized(Planner &p, Site &site);

/// `product` has all but its operands and its store.
Slots planProduct(Planner &p, Site &site, kernels::Product product);

} // namespace lathe::nn
