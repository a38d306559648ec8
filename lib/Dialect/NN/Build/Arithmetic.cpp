#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::nn {

Values repeat(Builder &b, Value count, ValueRange state,
              function_ref<Values(Expr, ValueRange)> step) {
  constexpr int kMostWrittenOut = 4;
  Values values(state);
  if (const std::optional<double> known = uniformValue(count); known && *known <= kMostWrittenOut) {
    for (int i = 0; i < *known; ++i)
      values = step({b, b.index(i)}, values);
    return values;
  }
  values.push_back(b.index(0));
  values = b.loop(
      values, [&](ValueRange now) { return b.less(now.back(), count); },
      [&](ValueRange now) {
        Values next = step({b, now.back()}, now.drop_back());
        next.push_back(b.add(now.back(), 1));
        return next;
      });
  values.pop_back();
  return values;
}

} // namespace lathe::nn
