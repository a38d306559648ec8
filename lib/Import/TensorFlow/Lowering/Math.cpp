// Elementwise functions, reductions and products.
#include "Dialect/NN/Build/Idioms.h"
#include "Import/Einsum.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Kernels/UnaryKind.h"

namespace lathe::tf {
namespace {

using namespace nn;

template <Reduction Kind>
Values lowerArgReduction(Builder &b, Node &n) {
  return b.make<ArgReduceOp>(n[0], b.asInts(n[1]), Kind, n.dtype("output_type", DType::I64));
}

Values lowerTopK(Builder &b, Node &n) {
  Values results = b.makeSeveral<TopKOp>(2, n[0], b.asInts(n[1]));
  results[1] = b.cast(results[1], n.dtype("index_type", DType::I32));
  return results;
}

Values lowerBatchMatmul(Builder &b, Node &n) {
  auto operand = [&](size_t i, StringRef adjoint) {
    const Value x = b.cast(n[i], n.dtype("Tout", dtypeOf(n[0])));
    return n.flag(adjoint) ? conjugate(b, x) : x;
  };
  return b.matmul(operand(0, "adj_x"), operand(1, "adj_y"), n.flag("adj_x"), n.flag("adj_y"));
}

void addElementwiseOps(Operators &rows) {
  rows.add("Abs ComplexAbs", lowerUnary<Unary::Abs>);
  rows.add("Neg", lowerUnary<Unary::Neg>);
  rows.add("Sign", lowerUnary<Unary::Sign>);
  rows.add("Floor", lowerUnary<Unary::Floor>);
  rows.add("Ceil", lowerUnary<Unary::Ceil>);
  rows.add("Round Rint", lowerUnary<Unary::Round>);
  rows.add("Square", lowerUnary<Unary::Square>);
  rows.add("Sqrt", lowerUnary<Unary::Sqrt>);
  rows.add("Rsqrt", lowerUnary<Unary::Rsqrt>);
  rows.add("Exp", lowerUnary<Unary::Exp>);
  rows.add("Expm1", lowerUnary<Unary::Expm1>);
  rows.add("Log", lowerUnary<Unary::Log>);
  rows.add("Log1p", lowerUnary<Unary::Log1p>);
  rows.add("Sin", lowerUnary<Unary::Sin>);
  rows.add("Cos", lowerUnary<Unary::Cos>);
  rows.add("Tanh", lowerUnary<Unary::Tanh>);
  rows.add("Sigmoid", lowerUnary<Unary::Logistic>);
  rows.add("Erf", lowerUnary<Unary::Erf>);
  rows.add("Erfc", lowerUnary<Unary::Erfc>);
  rows.add("Softplus", lowerUnary<Unary::Softplus>);
  rows.add("Elu", lowerUnary<Unary::Elu>);
  rows.add("Relu", lowerUnary<Unary::Relu>);
  rows.add("Relu6", lowerUnary<Unary::Relu6>);
  rows.add("LogicalNot Invert", lowerUnary<Unary::Not>);
  rows.add("Real", lowerUnary<Unary::Real>);
  rows.add("Imag", lowerUnary<Unary::Imag>);
  rows.add("Add AddV2", lowerBinary<Binary::Add>);
  rows.add("Sub", lowerBinary<Binary::Sub>);
  rows.add("Mul", lowerBinary<Binary::Mul>);
  rows.add("Div RealDiv", lowerBinary<Binary::Div>);
  rows.add("Mod TruncateMod", lowerBinary<Binary::Rem>);
  rows.add("FloorDiv", lowerBinary<Binary::FloorDiv>);
  rows.add("FloorMod", lowerBinary<Binary::FloorMod>);
  rows.add("Pow", lowerBinary<Binary::Pow>);
  rows.add("Maximum", lowerBinary<Binary::Max>);
  rows.add("Minimum", lowerBinary<Binary::Min>);
  rows.add("SquaredDifference", lowerBinary<Binary::SquaredDifference>);
  rows.add("Atan2", lowerBinary<Binary::Atan2>);
  rows.add("LogicalAnd BitwiseAnd", lowerBinary<Binary::And>);
  rows.add("LogicalOr BitwiseOr", lowerBinary<Binary::Or>);
  rows.add("BitwiseXor", lowerBinary<Binary::Xor>);
  rows.add("LeftShift", lowerBinary<Binary::ShiftLeft>);
  rows.add("RightShift", lowerBinary<Binary::ShiftRight>);
  rows.add("Complex", lowerBinary<Binary::Complex>);
  rows.add("Equal", lowerBinary<Binary::Equal>);
  rows.add("NotEqual", lowerBinary<Binary::NotEqual>);
  rows.add("Less", lowerBinary<Binary::Less>);
  rows.add("LessEqual", lowerBinary<Binary::LessEqual>);
  rows.add("Greater", lowerBinary<Binary::Greater>);
  rows.add("GreaterEqual", lowerBinary<Binary::GreaterEqual>);
  rows.add("Select", lowerSelectRows);
  rows.add("SelectV2", lowerSelect);
  rows.add("Cast", [](Builder &b, Node &n) -> Values { return b.cast(n[0], n.dtype("DstT")); });
  rows.add("Conj", [](Builder &b, Node &n) -> Values { return conjugate(b, n[0]); });
  rows.add("Reciprocal Inv", [](Builder &b, Node &n) -> Values { return b.div(1.0, n[0]); });
  rows.add("ClipByValue",
           [](Builder &b, Node &n) -> Values { return b.max(b.min(n[0], n[2]), n[1]); });
  rows.add("DivNoNan", [](Builder &b, Node &n) -> Values {
    return b.select(b.equal(n[1], 0.0), 0.0, b.div(n[0], n[1]));
  });
}

} // namespace

void addMathOps(Operators &rows) {
  addElementwiseOps(rows);
  rows.add("Sum", lowerReduction<Reduction::Sum>);
  rows.add("Mean", lowerReduction<Reduction::Mean>);
  rows.add("Prod", lowerReduction<Reduction::Prod>);
  rows.add("Max", lowerReduction<Reduction::Max>);
  rows.add("Min", lowerReduction<Reduction::Min>);
  rows.add("Any", lowerReduction<Reduction::Any>);
  rows.add("All", lowerReduction<Reduction::All>);
  rows.add("ArgMax", lowerArgReduction<Reduction::Max>);
  rows.add("ArgMin", lowerArgReduction<Reduction::Min>);
  rows.add("Cumsum", lowerCumulativeSum);
  rows.add("TopKV2", lowerTopK, "values indices");

  rows.add("MatMul", [](Builder &b, Node &n) -> Values {
    return b.matmul(n[0], n[1], n.flag("transpose_a"), n.flag("transpose_b"));
  });
  rows.add("BatchMatMul BatchMatMulV2 BatchMatMulV3", lowerBatchMatmul);
  rows.add("Einsum XlaEinsum",
           [](Builder &b, Node &n) -> Values { return einsum(b, n.text("equation"), n.range(0)); });
}

} // namespace lathe::tf
