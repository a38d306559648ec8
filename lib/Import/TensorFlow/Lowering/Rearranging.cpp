// Ops that rearrange elements by a rule of their own.
#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Import/Positions.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Images.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// (x, shifts, axes)
Values lowerRoll(Builder &b, Node &n) {
  Value x = n[0];
  const Value axes = b.binary(Binary::FloorMod, flatten(b, b.asInts(n[2])), b.index(rankOf(x)));
  const std::optional<Shape> known = constantInts(axes);
  for (int64_t axis = 0; axis < rankOf(x); ++axis) {
    if (known && !llvm::is_contained(*known, axis))
      continue;
    const Value length = b.dim(x, axis);
    const Value period = b.max(length, 1);
    const Value shifts =
        b.asInts(b.binary(Binary::FloorMod, flatten(b, n[1]), b.cast(period, dtypeOf(n[1]))));
    const Value shift =
        b.reduce(Reduction::Sum, b.select(b.equal(axes, b.index(axis)), shifts, 0.0), 0);
    x = b.gather(x, b.binary(Binary::FloorMod, b.sub(countTo(b, length), shift), period), axis);
  }
  return x;
}

/// (x, one flag for each axis)
Values lowerReverseByFlags(Builder &b, Node &n) {
  Value x = n[0];
  for (int64_t axis = 0; axis < rankOf(x); ++axis)
    x = b.select(elementOf(b, n[1], axis), b.make<ReverseOp>(x, b.ints(axis)), x);
  return x;
}

template <typename Op>
Values lowerChannelBlocks(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  return format.leave(b.make<Op>(format.enter(n[0]), n.integer("block_size")));
}

template <typename Op>
Values lowerSquareBlocks(Builder &b, Node &n) {
  return b.make<Op>(n[0], b.ints(Shape(2, n.integer("block_size"))), b.asInts(n[1]));
}

/// (flat positions, sizes)
Values lowerUnravelIndex(Builder &b, Node &n) {
  return b.moveAxis(coordinatesOf(b, n[0], n[1]), -1, 0);
}

/// (axis, shapes...)
Values lowerConcatOffset(Builder &b, Node &n) {
  const Value rank = b.dim(n[1], 0);
  const Value isAxis = b.equal(countTo(b, rank), b.binary(Binary::FloorMod, n[0], rank));
  Values offsets{b.fillLike(n[1], 0)};
  for (const Value shape : n.range(1))
    offsets.push_back(b.add(offsets.back(), b.select(isAxis, shape, 0.0)));
  offsets.pop_back();
  return offsets;
}

/// For each axis of the target format, its place in the source format.
Shape formatOrder(StringRef source, StringRef target) {
  Shape order;
  for (const char letter : target) {
    LATHE_REQUIRE(source.contains(letter), "the formats ", quote(source), " and ", quote(target),
                  " differ");
    order.push_back(static_cast<int64_t>(source.find(letter)));
  }
  return order;
}

Values lowerDimMap(Builder &b, Node &n) {
  const Shape places = formatOrder(n.text("dst_format", "NCHW"), n.text("src_format", "NHWC"));
  const Value axes = b.binary(Binary::FloorMod, n[0], static_cast<double>(places.size()));
  return b.cast(b.gather(b.ints(places), axes), dtypeOf(n[0]));
}

Values lowerVecPermute(Builder &b, Node &n) {
  std::string source = n.text("src_format", "NHWC").str();
  std::string target = n.text("dst_format", "NCHW").str();
  if (dimOf(n[0], 0) + 2 == source.size())
    for (std::string *format : {&source, &target})
      std::erase_if(*format, [](char letter) { return letter == 'N' || letter == 'C'; });
  return b.gather(n[0], b.ints(formatOrder(source, target)));
}

} // namespace

void addRearrangingOps(Operators &rows) {
  rows.add("Roll", lowerRoll);
  rows.add("Reverse", lowerReverseByFlags);
  rows.add("ReverseSequence", lowerReverseSequence);
  rows.add("SpaceToDepth", lowerChannelBlocks<SpaceToDepthOp>);
  rows.add("DepthToSpace", lowerChannelBlocks<DepthToSpaceOp>);
  rows.add("SpaceToBatch", lowerSquareBlocks<SpaceToBatchOp>);
  rows.add("BatchToSpace", lowerSquareBlocks<BatchToSpaceOp>);
  rows.add("UnravelIndex", lowerUnravelIndex);
  rows.add("ConcatOffset", lowerConcatOffset, "offset*N");
  rows.add("DataFormatDimMap", lowerDimMap);
  rows.add("DataFormatVecPermute", lowerVecPermute);
  rows.add("Bitcast",
           [](Builder &b, Node &n) -> Values { return bitcast(b, n[0], n.dtype("type")); });
  rows.add("BroadcastArgs",
           [](Builder &b, Node &n) -> Values { return broadcastSizes(b, {n[0], n[1]}); });
  rows.add("ConjugateTranspose", [](Builder &b, Node &n) -> Values {
    return b.make<TransposeOp>(conjugate(b, n[0]), b.asInts(n[1]));
  });
  rows.add("InvertPermutation", [](Builder &b, Node &n) -> Values {
    return b.cast(invertPermutation(b, n[0]), dtypeOf(n[0]));
  });
  rows.add("ParallelConcat", [](Builder &b, Node &n) -> Values { return b.concat(n.range(0), 0); });
  rows.add("Empty",
           [](Builder &b, Node &n) -> Values { return b.fill(n[0], n.dtype("dtype"), 0); });
}

} // namespace lathe::tf
