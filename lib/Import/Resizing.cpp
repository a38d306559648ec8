#include "Import/Resizing.h"

#include "Dialect/NN/Build/Arithmetic.h"
#include "Import/Einsum.h"

namespace lathe::nn {

Value resizingMatrix(Builder &b, Value length, Value newLength, DType dtype, Resizer resize) {
  const Expr places = upTo(b, length);
  const Expr identity = equal(places.expand(1), places).as(dtype);
  return b.squeeze(resize(identity.expand(1).expand(0), sizes(b, {newLength, 1})), {0, 2});
}

Value resizeBackward(Builder &b, Value gradient, Value size, Resizer resize) {
  auto matrixOf = [&](int64_t axis) {
    return resizingMatrix(b, elementOf(b, size, axis - 1), b.dim(gradient, axis), dtypeOf(gradient),
                          resize);
  };
  const Value rows = einsum(b, "nijc,ih->nhjc", {gradient, matrixOf(1)});
  return einsum(b, "nhjc,jw->nhwc", {rows, matrixOf(2)});
}

} // namespace lathe::nn
