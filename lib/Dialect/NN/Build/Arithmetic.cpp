#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::nn {

Values forEachIndex(Builder &b, Value count, ValueRange initial,
                    function_ref<Values(Value, ValueRange)> body) {
  Values all(initial);
  all.push_back(b.index(0));
  all = b.loop(
      all, [&](ValueRange values) { return b.less(values.back(), count); },
      [&](ValueRange values) {
        Values next = body(values.back(), values.drop_back());
        next.push_back(b.add(values.back(), 1));
        return next;
      });
  all.pop_back();
  return all;
}

Values repeat(Builder &b, Value count, ValueRange state,
              function_ref<Values(Expr, ValueRange)> step) {
  constexpr int kMostWrittenOut = 4;
  Values values(state);
  if (const std::optional<double> known = uniformValue(count); known && *known <= kMostWrittenOut) {
    for (int i = 0; i < *known; ++i)
      values = step({b, b.index(i)}, values);
    return values;
  }
  return forEachIndex(b, count, state, [&](Value i, ValueRange now) { return step({b, i}, now); });
}

} // namespace lathe::nn
