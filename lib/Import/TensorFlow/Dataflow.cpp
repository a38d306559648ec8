// Each op has guards: the loops that it is in, and the sides of the predicates under which it runs.
// Ops are then copied on demand into the outermost open region that provides their guards.
#include "Import/TensorFlow/Dataflow.h"

#include "Dialect/NN/IR/Module.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

#include <list>

namespace lathe::tf {
namespace {

constexpr int kMaxDepth = 4000;

/// The op's name, without the "Ref" of the forms that pass references.
StringRef kindOf(Operation *op) {
  StringRef name = op ? op->getName().stripDialect() : "";
  name.consume_front("Ref");
  return name;
}

Value throughIdentities(Value value) {
  while (kindOf(value.getDefiningOp()) == "Identity" &&
         value.getDefiningOp()->getNumOperands() == 1)
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// A loop's frame, or one side of a predicate.
struct Guard {
  Attribute frame;
  Value predicate;
  bool side = false;

  [[nodiscard]] Guard opposite() const { return {frame, predicate, !side}; }
  bool operator==(const Guard &) const = default;
};

/// Outermost first.
using Guards = SmallVector<Guard, 2>;

struct Frame {
  SmallVector<Operation *> merges;
  SmallVector<Operation *> exits;
  Operation *test = nullptr;
};

class Structurer {
public:
  Structurer(FuncOp function, const ExtraEdges &edges) : function(function), edges(edges) {}

  void run() {
    mlir::Block &source = function.front();
    for (Operation &op : source.without_terminator())
      analyze(&op);
    mlir::Region target;
    Scope &top = scopes.emplace_back(&target.emplaceBlock());
    for (const Value argument : source.getArguments())
      top.values[argument] = top.block->addArgument(argument.getType(), argument.getLoc());
    for (Operation &op : source)
      if (guards.lookup(&op).empty())
        emit(&op);
    function.getBody().takeBody(target);
  }

private:
  struct Scope {
    mlir::Block *block;
    Guards guards;
    llvm::DenseMap<Value, Value> values;
    /// False while the op is being emitted.
    llvm::DenseMap<Operation *, bool> emitted;
  };

  /// The block may be in no op yet, and so know no context.
  mlir::OpBuilder atEndOf(mlir::Block *block) {
    mlir::OpBuilder ops(function.getContext());
    ops.setInsertionPointToEnd(block);
    return ops;
  }

  static void require(bool condition, Operation *op, StringRef problem) {
    LATHE_REQUIRE(condition, "the ", op->getName().stripDialect(), " ", quote(nn::layerOf(op)), " ",
                  problem);
  }

  static bool isLoopSwitch(Operation *op) {
    return kindOf(op) == "Switch" && op->getNumOperands() == 2 &&
           kindOf(op->getOperand(1).getDefiningOp()) == "LoopCond";
  }

  Guards guardsOf(Value value) const {
    Operation *op = value.getDefiningOp();
    Guards all = guards.lookup(op);
    if (kindOf(op) == "Switch" && !isLoopSwitch(op))
      all.push_back({{}, throughIdentities(op->getOperand(1)), value == op->getResult(1)});
    return all;
  }

  static Attribute innermostFrame(const Guards &all, Operation *op) {
    const auto found = llvm::find_if(llvm::reverse(all), [](const Guard &g) { return g.frame; });
    require(found != all.rend(), op, "is outside any loop");
    return found->frame;
  }

  void analyze(Operation *op) {
    const StringRef kind = kindOf(op);
    if (isDataflow(op))
      require(op->getNumOperands() >= (kind == "Switch" ? 2 : 1) &&
                  op->getNumResults() == (kind == "Switch" || kind == "Merge" ? 2 : 1),
              op, "lacks an input or an output");
    Guards own;
    auto inherit = [&](Operation *source, const Guards &more) {
      for (const Guard &guard : more)
        if (!llvm::is_contained(own, guard))
          own.push_back(guard);
      noteSharing(op, source);
    };
    for (const Value operand : op->getOperands())
      inherit(operand.getDefiningOp(), guardsOf(operand));
    for (Operation *control : edges.controls.lookup(op))
      inherit(control, guards.lookup(control));

    if (kind == "Enter") {
      require(op->hasAttr("frame_name"), op, "names no frame");
      own.push_back({op->getAttr("frame_name")});
    } else if (kind == "LoopCond") {
      frames[innermostFrame(own, op)].test = op;
    } else if (kind == "Exit") {
      const Guard frame{innermostFrame(own, op)};
      frames[frame.frame].exits.push_back(op);
      frameOfExit[op] = frame.frame;
      llvm::erase(own, frame);
    } else if (edges.backEdges.contains(op)) {
      frames[innermostFrame(own, op)].merges.push_back(op);
    } else if (kind == "Merge") {
      for (const Value operand : op->getOperands())
        llvm::erase_if(own,
                       [&](const Guard &g) { return !llvm::is_contained(guardsOf(operand), g); });
      branchMerges.push_back(op);
    }
    guards[op] = own;
  }

  /// Whether the op only brings a value into the branch, so that a copy of it costs nothing.
  bool isFree(Operation *op, const Guard &guard) const {
    if (kindOf(op) == "Identity" && op->getNumOperands() == 1 && !edges.controls.contains(op))
      return !llvm::is_contained(guards.lookup(op->getOperand(0).getDefiningOp()), guard);
    return kindOf(op) == "Const";
  }

  /// Merges that share work within a branch must come out of one if, or it would be done twice.
  void noteSharing(Operation *user, Operation *source) {
    for (const Guard &guard : guards.lookup(source)) {
      if (guard.predicate && !isFree(source, guard))
        sharing[guard.predicate].unionSets(user, source);
    }
  }

  Scope &scopeFor(const Guards &needed, Operation *op) {
    const auto found = llvm::find_if(scopes, [&](const Scope &scope) {
      return llvm::all_of(needed,
                          [&](const Guard &g) { return llvm::is_contained(scope.guards, g); });
    });
    require(found != scopes.end(), op, "is inside a branch or a loop, but is used outside it");
    return *found;
  }

  /// The copy of `value` in the open regions.
  Value resolve(Value value) {
    Operation *op = value.getDefiningOp();
    if (!op)
      return scopes.front().values.lookup(value);
    Scope &scope = scopeFor(guardsOf(value), op);
    if (kindOf(op) == "Switch" || kindOf(op) == "Enter") {
      emitControls(op);
      return resolve(op->getOperand(0));
    }
    emit(op);
    require(scope.values.contains(value), op, "has no value here");
    return scope.values.lookup(value);
  }

  void emitControls(Operation *op) {
    for (Operation *control : edges.controls.lookup(op))
      emit(control);
  }

  void emit(Operation *op) {
    const llvm::SaveAndRestore nesting(depth, depth + 1);
    require(depth < kMaxDepth, op, "is too deep inside a branch or a loop");
    Scope &scope = scopeFor(guards.lookup(op), op);
    if (const auto [state, isNew] = scope.emitted.try_emplace(op, false); !isNew)
      return require(state->second, op, "depends on itself");
    const StringRef kind = kindOf(op);
    if (kind == "Exit") {
      emitLoop(frameOfExit[op], scope, op);
    } else if (kind == "Merge") {
      emitMerge(op, scope);
    } else {
      emitControls(op);
      const auto operands =
          llvm::map_to_vector(op->getOperands(), [&](Value v) { return resolve(v); });
      ValueRange results = ValueRange(operands).take_front(1);
      if (!isDataflow(op)) {
        Operation *copy = atEndOf(scope.block).clone(*op);
        copy->setOperands(operands);
        results = copy->getResults();
      }
      for (auto [result, copy] : llvm::zip(op->getResults(), results))
        scope.values[result] = copy;
    }
    scope.emitted[op] = true;
  }

  /// Fills a region of `state`, which has `guard` in addition to those of the open ones.
  void addRegion(mlir::OperationState &state, const Guard &guard,
                 function_ref<SmallVector<Value>(Scope &)> fill) {
    Guards inside = scopes.back().guards;
    inside.push_back(guard);
    Scope &scope = scopes.emplace_back(&state.addRegion()->emplaceBlock(), inside);
    const llvm::scope_exit close([&] { scopes.pop_back(); });
    const SmallVector<Value> results = fill(scope);
    auto ops = atEndOf(scope.block);
    ops.create(state.location, ops.getStringAttr("tf.Yield"), results);
  }

  /// Runs `work` as if only `scope` and those around it were open.
  void inScope(Scope &scope, function_ref<void()> work) {
    std::list<Scope> inner;
    const auto place = llvm::find_if(scopes, [&](const Scope &s) { return &s == &scope; });
    inner.splice(inner.end(), scopes, std::next(place), scopes.end());
    const llvm::scope_exit reopen([&] { scopes.splice(scopes.end(), inner); });
    work();
  }

  ValueRange finish(mlir::OperationState &state, size_t results) {
    state.addTypes(SmallVector<Type>(results, mlir::NoneType::get(function.getContext())));
    return atEndOf(scopes.back().block).create(state)->getResults();
  }

  void emitLoop(Attribute name, Scope &outer, Operation *exit) {
    const Frame &frame = frames[name];
    require(frame.test, exit, "leaves a loop that has no condition");
    mlir::OperationState state(frame.test->getLoc(), "tf.WhileRegion");
    auto enter = [&](Scope &scope) {
      for (Operation *merge : frame.merges) {
        scope.values[merge->getResult(0)] =
            scope.block->addArgument(merge->getResult(0).getType(), merge->getLoc());
        scope.emitted[merge] = true;
      }
    };
    inScope(outer, [&] {
      for (Operation *merge : frame.merges) {
        Operation *entry = merge->getOperand(0).getDefiningOp();
        require(kindOf(entry) == "Enter", merge, "does not follow an Enter");
        emitControls(entry);
        state.addOperands(resolve(entry->getOperand(0)));
      }
      addRegion(state, {name}, [&](Scope &scope) -> SmallVector<Value> {
        enter(scope);
        return {resolve(frame.test->getResult(0))};
      });
      addRegion(state, {name}, [&](Scope &scope) {
        enter(scope);
        return llvm::map_to_vector(frame.merges, [&](Operation *merge) {
          return resolve(edges.backEdges.lookup(merge)->getResult(0));
        });
      });
      const ValueRange results = finish(state, frame.merges.size());
      for (Operation *leaving : frame.exits) {
        Operation *choice = leaving->getOperand(0).getDefiningOp();
        const auto *merge = llvm::find(frame.merges, choice && isLoopSwitch(choice)
                                                         ? choice->getOperand(0).getDefiningOp()
                                                         : nullptr);
        require(merge != frame.merges.end(), leaving, "does not follow a loop's Switch");
        outer.values[leaving->getResult(0)] = results[merge - frame.merges.begin()];
        outer.emitted[leaving] = true;
      }
    });
  }

  /// The inputs of a Merge that the open regions do not rule out.
  SmallVector<Value> liveInputs(Operation *merge) const {
    return llvm::filter_to_vector(merge->getOperands(), [&](Value input) {
      return llvm::none_of(guardsOf(input), [&](const Guard &guard) {
        return llvm::is_contained(scopes.back().guards, guard.opposite());
      });
    });
  }

  /// The predicate that next decides between the inputs; null if there is just one.
  Value deciderOf(Operation *merge) const {
    const SmallVector<Value> live = liveInputs(merge);
    require(!live.empty(), merge, "has no input that is ever computed");
    for (const Guard &guard : live.size() > 1 ? guardsOf(live[0]) : Guards())
      if (guard.predicate && !llvm::is_contained(scopes.back().guards, guard))
        return guard.predicate;
    require(live.size() == 1, merge, "has inputs that no Switch decides between");
    return {};
  }

  /// The value of each Merge, and the number of the input that it took if that is used.
  SmallVector<Value> choose(ArrayRef<Operation *> merges) {
    Value predicate;
    size_t count = 0;
    for (Operation *merge : merges) {
      predicate = predicate ? predicate : deciderOf(merge);
      count += merge->getResult(1).use_empty() ? 1 : 2;
    }
    if (predicate) {
      mlir::OperationState state(merges[0]->getLoc(), "tf.IfRegion");
      state.addOperands(resolve(predicate));
      for (const bool side : {true, false})
        addRegion(state, {{}, predicate, side}, [&](Scope &) { return choose(merges); });
      return finish(state, count);
    }
    SmallVector<Value> results;
    for (Operation *merge : merges) {
      const Value input = liveInputs(merge)[0];
      results.push_back(resolve(input));
      if (!merge->getResult(1).use_empty())
        results.push_back(
            number(merge, llvm::find(merge->getOperands(), input) - merge->operand_begin()));
    }
    return results;
  }

  Value number(Operation *merge, int64_t value) {
    mlir::OperationState state(merge->getLoc(), "tf.Const");
    const auto type = nn::typeOf(function.getContext(), {DType::I32, Shape()});
    state.addAttribute("value", mlir::DenseElementsAttr::get(type, static_cast<int32_t>(value)));
    return finish(state, 1)[0];
  }

  void emitMerge(Operation *op, Scope &outer) {
    inScope(outer, [&] {
      const Value predicate = deciderOf(op);
      const auto merges = llvm::filter_to_vector(branchMerges, [&](Operation *other) {
        return other == op || (predicate && guards.lookup(other) == guards.lookup(op) &&
                               sharing[predicate].isEquivalent(op, other));
      });
      for (Operation *merge : merges) {
        outer.emitted[merge] = false;
        emitControls(merge);
      }
      const SmallVector<Value> results = choose(merges);
      const Value *next = results.begin();
      for (Operation *merge : merges) {
        outer.values[merge->getResult(0)] = *next++;
        if (!merge->getResult(1).use_empty())
          outer.values[merge->getResult(1)] = *next++;
        outer.emitted[merge] = true;
      }
    });
  }

  FuncOp function;
  const ExtraEdges &edges;
  llvm::DenseMap<Operation *, Guards> guards;
  llvm::DenseMap<Attribute, Frame> frames;
  llvm::DenseMap<Operation *, Attribute> frameOfExit;
  SmallVector<Operation *> branchMerges;
  llvm::DenseMap<Value, llvm::EquivalenceClasses<Operation *>> sharing;
  /// The open regions, outermost first.
  std::list<Scope> scopes;
  int depth = 0;
};

/// Whether the op takes a reference first and gives it back. A variable's "read" counts: in
/// TensorFlow it shares the variable's memory, and so sees later updates.
bool passesReference(Operation *op) {
  return llvm::is_contained({"Assign", "AssignAdd", "AssignSub", "RefIdentity", "ScatterUpdate",
                             "ScatterAdd", "ScatterSub", "ScatterMul", "ScatterDiv", "ScatterMin",
                             "ScatterMax", "ScatterNdUpdate", "ScatterNdAdd", "ScatterNdSub",
                             "StridedSliceAssign"},
                            op->getName().stripDialect()) ||
         (kindOf(op) == "Identity" && nn::layerOf(op).ends_with("/read"));
}

void readReferences(FuncOp function) {
  llvm::DenseSet<Value> references;
  function.walk<mlir::WalkOrder::PreOrder>([&](Operation *op) {
    if (kindOf(op) == "VariableV2" || kindOf(op) == "Variable")
      references.insert_range(op->getResults());
    for (mlir::OpOperand &operand : op->getOpOperands()) {
      if (!references.contains(operand.get()) || kindOf(op) == "IsVariableInitialized")
        continue;
      mlir::OpBuilder ops(op);
      if (operand.getOperandNumber() == 0 && passesReference(op))
        references.insert_range(op->getResults());
      else
        operand.set(ops.create(operand.get().getLoc(), ops.getStringAttr("tf.ReadVariableOp"),
                               operand.get(), ops.getNoneType())
                        ->getResult(0));
    }
  });
}

} // namespace

bool isDataflow(Operation *op, StringRef kind) {
  if (!kind.empty())
    return kindOf(op) == kind;
  return llvm::is_contained({"Switch", "Merge", "Enter", "Exit", "LoopCond", "NextIteration"},
                            kindOf(op));
}

void structureDataflow(FuncOp function, const ExtraEdges &edges) {
  if (llvm::any_of(function.front(), [](Operation &op) { return isDataflow(&op); }))
    Structurer(function, edges).run();
  readReferences(function);
}

} // namespace lathe::tf
