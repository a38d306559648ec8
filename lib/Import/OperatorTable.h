#pragma once

#include "Import/Node.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

namespace lathe::nn {

/// A format's lowerings by op name. `Call` is how they see an op.
template <typename Call>
class OperatorTable {
public:
  using Function = std::function<Values(Call &)>;
  struct Row {
    Function lower;
    /// Whether narrow floats are computed in float32, as it has many roundings where the op has
    /// one.
    bool widens;
  };

  /// `names` are ops, with spaces between, that mean the same.
  void add(StringRef names, Function lower, bool widens = false) {
    for (const StringRef name : llvm::split(names, ' '))
      LATHE_CHECK(rows.try_emplace(name, Row{lower, widens}).second, "two rows for ", name);
  }
  void addWidened(StringRef names, Function lower) { add(names, std::move(lower), true); }

  /// Null for an op that has no row.
  [[nodiscard]] const Row *find(StringRef name) const {
    const auto found = rows.find(name);
    return found == rows.end() ? nullptr : &found->second;
  }
  [[nodiscard]] std::vector<std::string> names() const {
    std::vector<std::string> all(rows.keys().begin(), rows.keys().end());
    llvm::sort(all);
    return all;
  }

private:
  llvm::StringMap<Row> rows;
};

/// Float16 and bfloat16 as float32; any other value, or null, as it is.
inline Value widened(Builder &b, Value x) {
  return x && findDType(x.getType()) && isNarrowFloat(dtypeOf(x)) ? b.cast(x, DType::F32) : x;
}

} // namespace lathe::nn
