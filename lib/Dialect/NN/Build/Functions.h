// All that the compiler knows of each kind of nn.unary, apart from its kernel.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::nn {

struct UnaryFunction {
  using Formula = Expr (*)(Expr x);

  /// From the incoming gradient, the operand and the result. Null for a staircase.
  Expr (*gradient)(Expr g, Expr x, Expr y);
  /// The same function, exactly, in simpler ops; for a target that lacks it.
  Formula decomposition = nullptr;
  /// The same in ops that have integer kernels, if it has none of its own.
  Formula inIntegers = nullptr;
  /// Operands outside it all give about the same, so a quantized range need not hold them.
  Interval needed;
};

UnaryFunction functionOf(Unary kind);

} // namespace lathe::nn
