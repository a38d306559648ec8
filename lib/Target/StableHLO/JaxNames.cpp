// JAX records the path of each array in its pytree, such as `batch['image']` or `result[0].logits`.
#include "Target/StableHLO/JaxNames.h"

#include "llvm/ADT/StringExtras.h"

namespace lathe::hlo {
namespace {

constexpr llvm::StringLiteral kName = "nn.name";
constexpr llvm::StringLiteral kResultPath = "jax.result_info";

bool isNumber(StringRef step) { return llvm::all_of(step, llvm::isDigit); }

/// The steps of a path joined by underscores, from the first that the author named.
std::string nameOf(StringRef path, bool isResult) {
  SmallVector<StringRef> steps;
  while (!path.empty()) {
    StringRef step;
    if (path.consume_front("['")) {
      std::tie(step, path) = path.split("']");
    } else if (path.consume_front("[")) {
      std::tie(step, path) = path.split(']');
      // A custom node's children are "<flat index 0>".
      step.consume_front("<flat index ");
      step.consume_back(">");
    } else {
      const bool isRoot = !path.consume_front(".");
      step = path.take_front(path.find_first_of(".["));
      path = path.drop_front(step.size());
      if (isRoot && (isResult || step == "args" || step == "kwargs"))
        continue;
    }
    if (!steps.empty() || !isNumber(step))
      steps.push_back(step);
  }
  return llvm::join(steps, "_");
}

/// With dynamic sizes or several platforms, @main only checks its arguments and passes them on.
Location locationOf(mlir::BlockArgument argument) {
  for (mlir::OpOperand &use : argument.getUses()) {
    auto call = dyn_cast<mlir::func::CallOp>(use.getOwner());
    auto callee =
        call && call.getCallee().starts_with("_wrapped_jax_export_main")
            ? mlir::SymbolTable::lookupNearestSymbolFrom<FuncOp>(call, call.getCalleeAttr())
            : nullptr;
    if (callee && !callee.isExternal() && use.getOperandNumber() < callee.getNumArguments())
      return callee.getArgument(use.getOperandNumber()).getLoc();
  }
  return argument.getLoc();
}

/// Each name that is empty, or that another has too, becomes the one in `numbered`.
void settle(std::vector<std::string> &names, ArrayRef<std::string> numbered) {
  llvm::StringMap<int> uses;
  for (auto [name, number] : llvm::zip(names, numbered)) {
    ++uses[name];
    ++uses[number];
  }
  for (auto [name, number] : llvm::zip(names, numbered))
    if (name.empty() || uses[name] > 1)
      name = number;
}

} // namespace

void adoptJaxNames(FuncOp main, Dims keptArguments) {
  if (main.isExternal())
    return;
  mlir::Builder make(main.getContext());
  std::vector<std::string> names;
  std::vector<std::string> numbered;
  bool isFromJax = false;
  for (unsigned i = 0; i < main.getNumResults(); ++i) {
    auto path = main.getResultAttrOfType<mlir::StringAttr>(i, kResultPath);
    isFromJax |= path != nullptr;
    names.push_back(path ? nameOf(path, true) : "");
    numbered.push_back(cat("result", i));
  }
  settle(names, numbered);
  for (auto [i, name] : llvm::enumerate(names))
    if (!main.getResultAttr(i, kName))
      main.setResultAttr(i, kName, make.getStringAttr(name));

  names.clear();
  numbered.clear();
  for (auto [i, argument] : llvm::enumerate(main.getArguments())) {
    auto path = main.getArgAttrOfType<mlir::StringAttr>(i, "jax.arg_info");
    if (auto location = dyn_cast<mlir::NameLoc>(locationOf(argument));
        location && isFromJax && !path)
      path = location.getName();
    names.push_back(path ? nameOf(path, false) : "");
    numbered.push_back(cat("arg", i < keptArguments.size() ? keptArguments[i] : i));
  }
  settle(names, numbered);
  for (auto [i, name] : llvm::enumerate(names))
    if (!main.getArgAttr(i, kName))
      main.setArgAttr(i, kName, make.getStringAttr(name));
}

} // namespace lathe::hlo
