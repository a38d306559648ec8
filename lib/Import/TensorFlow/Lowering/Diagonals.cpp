// The diagonals and bands of matrices.
#include "Dialect/NN/Build/Idioms.h"
#include "Import/TensorFlow/Lowering/Families.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// A run of diagonals, stored highest first in rows as long as the longest of them.
class Band {
public:
  /// `place` is that of the operand k, which the oldest ops lack.
  Band(Builder &b, const Node &n, size_t place) : b(b) {
    const Shape bounds = n.optional(place) ? n.constantInts(place, "k") : Shape{0};
    LATHE_REQUIRE(!bounds.empty() && bounds.size() <= 2 && bounds.front() <= bounds.back(),
                  show(bounds), " is not a range of diagonals");
    low = bounds.front();
    high = bounds.back();
    const bool isAligned = n.op->getName().getStringRef().ends_with("V3");
    alignment = isAligned ? n.text("align", "RIGHT_LEFT") : "LEFT_LEFT";
  }

  [[nodiscard]] bool isSingle() const { return low == high; }
  [[nodiscard]] bool isMain() const { return low == 0 && high == 0; }

  void fit(Value rowCount, Value columnCount) {
    rows = rowCount;
    columns = columnCount;
    longest = b.min(b.add(rows, b.index(std::min<int64_t>(high, 0))),
                    b.sub(columns, b.index(std::max<int64_t>(low, 0))));
  }

  /// `others`, which broadcasts to the matrices, with the band replaced by `stored`.
  Value write(Value stored, Value others, bool isSquare) {
    const Value row = b.expandDims(countTo(b, rows), 1);
    const Value column = countTo(b, columns);
    if (isMain() && isSquare)
      return b.select(b.equal(row, column), b.expandDims(stored, -1), others);
    const Value diagonal = b.sub(column, row);
    const Value line = b.sub(b.index(high), diagonal);
    const Value inside = isWithin(b, line, b.index(high - low + 1));
    const Value position =
        b.add(b.mul(line, longest), b.add(b.min(row, column), offsetOf(diagonal)));
    const Value flat = isSingle() ? stored : mergeLastTwo(stored);
    return b.select(inside, b.gather(flat, b.select(inside, position, 0.0), -1), others);
  }

  Value read(Value matrices, Term padding) {
    Shape numbers = iota(low, high + 1);
    std::ranges::reverse(numbers);
    const Value diagonal = isSingle() ? b.index(low) : b.expandDims(b.ints(numbers), 1);
    const Value along = b.sub(countTo(b, longest), offsetOf(diagonal));
    const Value position = b.add(b.mul(b.sub(along, b.min(diagonal, 0.0)), columns),
                                 b.add(along, b.max(diagonal, 0.0)));
    if (isSingle())
      return b.gather(mergeLastTwo(matrices), position, -1);
    const Value inside = isWithin(b, along, lengthOf(diagonal));
    return b.select(inside, b.gather(mergeLastTwo(matrices), b.select(inside, position, 0.0), -1),
                    padding);
  }

  int64_t low, high;

private:
  Value mergeLastTwo(Value x) {
    LATHE_REQUIRE(rankOf(x) >= 2, "expected matrices, found ", specOf(x));
    return b.mergeAxes(x, concatDims({Shape(rankOf(x) - 2, 1), 2}));
  }

  Value lengthOf(Value diagonal) {
    return b.min(b.add(rows, b.min(diagonal, 0.0)), b.sub(columns, b.max(diagonal, 0.0)));
  }

  /// Where a diagonal starts in its row of the storage.
  Value offsetOf(Value diagonal) {
    if (isSingle())
      return b.index(0);
    const int64_t first = alignment.ends_with("LEFT") ? 1 : INT32_MIN;
    const int64_t last = alignment.starts_with("LEFT") ? -1 : INT32_MAX;
    const Value isRight = b.equal(diagonal, clamp(b, diagonal, b.index(first), b.index(last)));
    return first > last ? b.index(0) : b.select(isRight, b.sub(longest, lengthOf(diagonal)), 0.0);
  }

  Builder &b;
  StringRef alignment;
  Value rows, columns, longest;
};

/// (diagonals) or (diagonals, k, rows, columns, padding), where a size of -1 is left open.
Values lowerMatrixDiag(Builder &b, Node &n) {
  Band band(b, n, 1);
  const Value leastRows = b.sub(b.dim(n[0], -1), b.index(std::min<int64_t>(band.high, 0)));
  const Value leastColumns = b.add(b.dim(n[0], -1), b.index(std::max<int64_t>(band.low, 0)));
  const Value rows = n.optional(2) ? n[2] : b.index(-1);
  const Value columns = n.optional(3) ? n[3] : b.index(-1);
  const Value isSquare = b.less(b.max(rows, columns), 0.0);
  const Value side = b.max(leastRows, leastColumns);
  band.fit(b.select(isSquare, side, b.max(rows, leastRows)),
           b.select(isSquare, side, b.max(columns, leastColumns)));
  return band.write(n[0], n.optional(4) ? n[4] : b.scalar(dtypeOf(n[0]), 0),
                    uniformValue(isSquare) == 1);
}

Values lowerSetDiag(Builder &b, Node &n) {
  Band band(b, n, 2);
  band.fit(b.dim(n[0], -2), b.dim(n[0], -1));
  return band.write(n[1], n[0], dimOf(n[0], -1) != kDynamic && dimOf(n[0], -1) == dimOf(n[0], -2));
}

Values lowerMatrixDiagPart(Builder &b, Node &n) {
  Band band(b, n, 1);
  band.fit(b.dim(n[0], -2), b.dim(n[0], -1));
  return band.read(n[0], n.optional(2) ? Term(n[2]) : Term(0.0));
}

/// (x, lower, upper), where a negative count keeps that whole triangle.
Values lowerBandPart(Builder &b, Node &n) {
  const Value row = positionsAlong(b, n[0], -2);
  const Value column = positionsAlong(b, n[0], -1);
  Value keeps;
  for (auto [count, from, to] : {std::tuple(n[1], row, column), std::tuple(n[2], column, row)}) {
    const Value reach = b.asInts(count);
    const std::optional<double> known = uniformValue(reach);
    if (known && *known < 0)
      continue;
    const Value limit = b.select(b.less(reach, 0.0), INT32_MAX, reach);
    const Value near = b.binary(Binary::LessEqual, known == 0 ? from : b.sub(from, limit), to);
    keeps = keeps ? both(b, keeps, near) : near;
  }
  return keeps ? b.select(keeps, n[0], 0.0) : n[0];
}

Values lowerDiag(Builder &b, Node &n) {
  const Value positions = countTo(b, countOf(b, n[0]));
  const Value square =
      b.select(b.equal(b.expandDims(positions, 1), positions), flatten(b, n[0]), 0.0);
  return b.reshape(square, sizes(b, {b.shape(n[0]), b.shape(n[0])}));
}

Values lowerDiagPart(Builder &b, Node &n) {
  const Value shape = sizesOf(b, n[0], rankOf(n[0]) / 2);
  const Value count = b.reduce(Reduction::Prod, shape, 0);
  return b.reshape(b.gather(flatten(b, n[0]), b.mul(countTo(b, count), b.add(count, 1))), shape);
}

} // namespace

void addDiagonalOps(Operators &rows) {
  rows.add("MatrixDiag MatrixDiagV2 MatrixDiagV3 BatchMatrixDiag", lowerMatrixDiag);
  rows.add("MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3 BatchMatrixSetDiag", lowerSetDiag);
  rows.add("MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3 BatchMatrixDiagPart",
           lowerMatrixDiagPart);
  rows.add("MatrixBandPart BatchMatrixBandPart", lowerBandPart);
  rows.add("Diag", lowerDiag);
  rows.add("DiagPart", lowerDiagPart);
}

} // namespace lathe::tf
