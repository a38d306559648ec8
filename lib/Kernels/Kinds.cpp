#include "Kernels/Kinds.h"
#include "Kernels/UnaryKind.h"

namespace lathe {

std::optional<Interval> clampOf(Unary kind) {
  switch (kind) {
  case Unary::Relu:
    return Interval{0, kInfinity};
  case Unary::Relu6:
    return Interval{0, 6};
  case Unary::ReluN1To1:
    return Interval{-1, 1};
  case Unary::Relu0To1:
    return Interval{0, 1};
  default:
    return std::nullopt;
  }
}

Interval clampOf(Activation activation) {
  const std::optional<Unary> kind = asUnary(activation);
  return kind ? clampOf(*kind).value_or(Interval()) : Interval();
}

std::optional<Unary> asUnary(Activation activation) {
  return findKind<Unary>(kindName(activation));
}

std::optional<Activation> asActivation(Unary kind) { return findKind<Activation>(kindName(kind)); }

} // namespace lathe
