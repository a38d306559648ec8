#include "Import/Inlining.h"

#include <map>

namespace lathe::nn {
namespace {

constexpr int64_t kMaxOps = 10'000'000;

class OpCounter {
public:
  explicit OpCounter(const mlir::SymbolTable &symbols) : symbols(symbols) {}

  void add(mlir::Region &region) { add(summaryOf(region), 0); }

private:
  struct Summary {
    mlir::Region *region;
    /// 0 until it has been walked.
    int64_t ops = 0;
    std::vector<Summary *> callees;
    bool isOpen = false;
  };

  Summary &summaryOf(mlir::Region &region) {
    return summaries.try_emplace(&region, Summary{&region}).first->second;
  }

  void noteCall(Summary &caller, Attribute attribute) {
    if (auto name = dyn_cast<mlir::FlatSymbolRefAttr>(attribute))
      if (auto callee = symbols.lookup<FuncOp>(name.getAttr()))
        caller.callees.push_back(&summaryOf(callee.getBody()));
  }

  void walk(Summary &summary) {
    summary.ops = 1;
    summary.region->walk([&](Operation *op) {
      ++summary.ops;
      if (auto call = dyn_cast<mlir::func::CallOp>(op))
        return noteCall(summary, call.getCalleeAttr());
      for (const mlir::NamedAttribute attribute : op->getRawDictionaryAttrs()) {
        noteCall(summary, attribute.getValue());
        if (auto list = dyn_cast<mlir::ArrayAttr>(attribute.getValue()))
          for (const Attribute element : list)
            noteCall(summary, element);
      }
    });
  }

  /// Recursion and deep nesting are left to the importer, which knows the layer to blame.
  void add(Summary &summary, size_t depth) {
    if (summary.isOpen || depth > kMaxNesting)
      return;
    if (summary.ops == 0)
      walk(summary);
    total += summary.ops;
    LATHE_REQUIRE(total <= kMaxOps, "with its calls inlined it has more than ", kMaxOps, " ops");
    summary.isOpen = true;
    for (Summary *callee : summary.callees)
      add(*callee, depth + 1);
    summary.isOpen = false;
  }

  const mlir::SymbolTable &symbols;
  std::map<mlir::Region *, Summary> summaries;
  int64_t total = 0;
};

} // namespace

void requireInlinable(mlir::Region &region, const mlir::SymbolTable &symbols) {
  OpCounter(symbols).add(region);
}

void eraseUnused(Operation *root, function_ref<bool(Operation *)> mayErase) {
  root->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](Operation *op) {
    if (op->getNumResults() > 0 && op->use_empty() && mayErase(op))
      op->erase();
  });
}

} // namespace lathe::nn
