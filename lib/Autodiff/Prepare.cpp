#include "Autodiff/Prepare.h"

#include "Autodiff/Reverse.h"
#include "Dialect/NN/Build/FakeQuantization.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Transforms/ControlFlow.h"
#include "Transforms/Passes.h"

namespace lathe::autodiff {
namespace {

using namespace nn;

std::optional<size_t> placeOf(ArrayRef<Port> ports, StringRef name) {
  const Port *found = llvm::find_if(ports, [&](const Port &port) { return port.name == name; });
  return found == ports.end() ? std::nullopt : std::optional<size_t>(found - ports.begin());
}

void requireDifferentiable(Value value, StringRef name) {
  LATHE_REQUIRE(isDifferentiable(value), quote(name), " is ", value.getType(),
                "; only floats and complex numbers have gradients");
}

/// A composite that keeps state cannot be run a second time on the way back, nor can lists inside
/// one be lowered.
void openCompounds(FuncOp function) {
  function.walk([](CompositeOp op) {
    auto stays = [](Operation &inner) {
      return isa<OpaqueOp>(inner) ||
             (inner.getNumRegions() == 0 && mlir::isMemoryEffectFree(&inner));
    };
    if (!llvm::all_of(op.getBody().front(), stays))
      openComposite(op);
  });
}

Value readOnce(FuncOp function, const Port &weight) {
  auto ops = mlir::OpBuilder::atBlockBegin(&function.front());
  auto first = ReadVariableOp::create(ops, mlir::NameLoc::get(ops.getStringAttr(weight.name)),
                                      weight.type, weight.name);
  function.walk([&](ReadVariableOp read) {
    if (read != first && read.getVariable() == weight.name) {
      read.replaceAllUsesWith(first.getResult());
      read.erase();
    }
  });
  return first;
}

} // namespace

std::vector<Port> weightsOf(FuncOp function) {
  std::map<std::string, Type> types;
  function.walk([&](ReadVariableOp read) {
    if (isDifferentiable(read))
      types[read.getVariable().str()] = read.getType();
  });
  std::vector<Port> weights;
  for (const auto &[name, type] : types)
    weights.push_back({name, type});
  return weights;
}

std::vector<Port> weightsAmong(FuncOp function, ArrayRef<std::string> names) {
  const std::vector<Port> inputs = inputsOf(function);
  const std::vector<Port> all = weightsOf(function);
  std::vector<Port> weights;
  for (const std::string &name : names) {
    LATHE_REQUIRE(llvm::count(names, name) == 1, quote(name), " is named twice");
    if (const std::optional<size_t> input = placeOf(inputs, name))
      requireDifferentiable(function.getArgument(*input), name);
    else if (const std::optional<size_t> weight = placeOf(all, name))
      weights.push_back(all[*weight]);
    else
      fail("there is no input or weight ", quote(name), "; the inputs are ",
           quoteAll(namesOf(inputs)));
  }
  return weights;
}

FuncOp prepare(FuncOp function, ArrayRef<Port> weights) {
  auto module = function->getParentOfType<ModuleOp>();
  const std::string key = function.getName().str();
  std::vector<std::string> assigned;
  function.walk([&](AssignVariableOp write) {
    if (placeOf(weights, write.getVariable()))
      assigned.push_back(write.getVariable().str());
  });
  LATHE_REQUIRE(assigned.empty(), "the signature ", quote(key), " itself assigns ",
                quoteAll(assigned));
  openCompounds(function);

  // What a function changes is not frozen.
  FuncOp keeper = addFunction(module, "__keep_weights");
  mlir::OpBuilder ops(keeper.getBody());
  Builder b(ops, keeper.getLoc());
  for (const Port &weight : weights) {
    const Value held = ReadVariableOp::create(ops, b.location, weight.type, weight.name);
    AssignVariableOp::create(ops, b.location, b.add(held, held), weight.name);
  }
  setOutputs(keeper, {});
  freezeVariables(module);
  keeper.erase();
  lowerLists(module);
  return signatureOf(module, key);
}

Values sourcesNamed(FuncOp function, ArrayRef<std::string> names, ArrayRef<Port> weights) {
  Values sources;
  for (const std::string &name : names) {
    const std::optional<size_t> weight = placeOf(weights, name);
    sources.push_back(weight ? readOnce(function, weights[*weight])
                             : function.getArgument(*placeOf(inputsOf(function), name)));
  }
  return sources;
}

Values targetsNamed(FuncOp function, ArrayRef<std::string> names) {
  const std::vector<Port> outputs = outputsOf(function);
  Values targets;
  for (const std::string &name : names) {
    const std::optional<size_t> place = placeOf(outputs, name);
    LATHE_REQUIRE(place, "there is no output ", quote(name), "; the outputs are ",
                  quoteAll(namesOf(outputs)));
    targets.push_back(function.front().back().getOperand(*place));
    requireDifferentiable(targets.back(), name);
  }
  return targets;
}

Values reopen(FuncOp function) {
  const Values results(function.front().back().getOperands());
  function.front().back().erase();
  function.removeResAttrsAttr();
  return results;
}

FuncOp copySignature(FuncOp function, StringRef key) {
  FuncOp copy = function.clone();
  copy.setName(key);
  function->getParentOfType<ModuleOp>().push_back(copy);
  return copy;
}

} // namespace lathe::autodiff
