#include "Quantize/Ties.h"

#include "Dialect/NN/IR/Expression.h"
#include "Quantize/Graph.h"

namespace lathe::quant {
namespace {

using namespace nn;

/// Exporters often store a tied head as a copy.
bool areEqual(Value a, Value b) {
  if (a.getType() != b.getType())
    return false;
  const bool equal = constantValue(a).raw() == constantValue(b).raw();
  releaseConstant(a);
  releaseConstant(b);
  return equal;
}

} // namespace

Ties::Ties(ModuleOp module) {
  std::map<Identity, size_t> known;
  SmallVector<Operation *> lookups;
  module.walk([&](Operation *op) {
    if (!weightedLayer(op) && !isLookup(op))
      return;
    const Value weights = weightsOf(op);
    const auto [entry, isNew] = known.try_emplace(identityOf(weights), groups.size());
    if (isNew && isDense(op))
      for (Operation *lookup : lookups)
        if (areEqual(weightsOf(lookup), weights))
          entry->second = places[lookup];
    if (entry->second == groups.size())
      groups.emplace_back();
    groups[places[op] = entry->second].push_back(op);
    if (isNew && isLookup(op))
      lookups.push_back(op);
  });
  const llvm::DenseSet<Operation *> inner = opsBeforeLayers(module);
  for (const auto &[op, place] : places)
    if (isDense(op) &&
        llvm::none_of(op->getUsers(), [&](Operation *user) { return inner.contains(user); }) &&
        llvm::any_of(lookups, [&](Operation *lookup) {
          return dimOf(weightsOf(lookup), 0) == Layer(op).channels();
        }))
      heads.insert(place);
}

ArrayRef<Operation *> Ties::of(Operation *op) const {
  return places.contains(op) ? ArrayRef(groups[places.at(op)]) : ArrayRef<Operation *>();
}

bool Ties::joinsLookupAndLayer(Operation *op) const {
  return llvm::any_of(of(op), isLookup) && !llvm::all_of(of(op), isLookup);
}

bool Ties::isHead(Operation *op) const {
  return places.contains(op) && heads.contains(places.at(op));
}

} // namespace lathe::quant
