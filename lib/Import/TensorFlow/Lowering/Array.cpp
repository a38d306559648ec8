// Ops that make, reshape and index tensors.
#include "Import/Positions.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Variants.h"

namespace lathe::tf {
namespace {

using namespace nn;

Value shapeAs(Builder &b, const Node &n, Value x) {
  return b.cast(b.shape(x), n.dtype("out_type", DType::I32));
}

Values lowerShapeN(Builder &b, Node &n) {
  Values shapes;
  for (const Value x : n.range(0))
    shapes.push_back(shapeAs(b, n, x));
  return shapes;
}

Values lowerConcat(Builder &b, Node &n) {
  LATHE_REQUIRE(n.operands.size() >= 2, "it has nothing to join");
  const size_t count = n.operands.size() - 1;
  return b.concat(n.range(0, count), n.constantInt(count, "the axis"));
}

Values lowerMirrorPad(Builder &b, Node &n) {
  return b.make<MirrorPadOp>(n[0], b.asInts(n[1]), parseKind<Mirror>(n.text("mode").lower()));
}

} // namespace

OutOfRange indexPolicy(const Node &n) {
  return n.text("bad_indices_policy", "") == "IGNORE" ? OutOfRange::Zero : OutOfRange::Error;
}

void addArrayOps(Operators &rows) {
  rows.add("Const", [](Builder &b, Node &n) -> Values {
    return b.constant(n.attribute<mlir::ElementsAttr>("value"));
  });
  rows.add("Fill", lowerFill);
  rows.add("OnesLike", [](Builder &b, Node &n) -> Values { return b.fillLike(n[0], 1); });
  rows.add("Range", lowerRange);
  rows.add("OneHot", lowerOneHot);

  rows.add("Shape", [](Builder &b, Node &n) -> Values {
    if (isRecord(n[0]))
      return b.cast(shapeOfRecord(b, n[0]), n.dtype("out_type", DType::I32));
    return shapeAs(b, n, n[0]);
  });
  rows.add("ShapeN", lowerShapeN, "output*N");
  rows.add("Size", [](Builder &b, Node &n) -> Values {
    return b.reduce(Reduction::Prod, shapeAs(b, n, n[0]), 0);
  });
  rows.add("Rank", [](Builder &b, Node &n) -> Values { return b.dim(b.shape(n[0]), 0); });
  rows.add("Reshape", lowerWithInts<ReshapeOp>);
  rows.add("ExpandDims", lowerWithInts<ExpandDimsOp>);
  rows.add("Squeeze", lowerSqueeze);
  rows.add("Transpose", lowerTranspose);
  rows.add("BroadcastTo", lowerWithInts<BroadcastToOp>);
  rows.add("Tile", lowerWithInts<TileOp>);
  rows.add("ReverseV2", lowerWithInts<ReverseOp>);
  rows.add("Pad PadV2", lowerPad);
  rows.add("MirrorPad", lowerMirrorPad);
  rows.add("SpaceToBatchND", lowerWithTwoInts<SpaceToBatchOp>);
  rows.add("BatchToSpaceND", lowerWithTwoInts<BatchToSpaceOp>);

  rows.add("ConcatV2", lowerConcat);
  rows.add("Concat", [](Builder &b, Node &n) -> Values {
    return b.concat(n.range(1), n.constantInt(0, "the axis"));
  });
  rows.add("Pack",
           [](Builder &b, Node &n) -> Values { return b.stack(n.range(0), n.integer("axis", 0)); });
  rows.add(
      "Unpack",
      [](Builder &b, Node &n) {
        return b.makeSeveral<UnstackOp>(n.op->getNumResults(), n[0], n.integer("axis", 0));
      },
      "output*num");
  rows.add("Split", lowerSplit, "output*num_split");
  rows.add("SplitV", lowerSplitBySizes, "output*num_split");

  rows.add("Slice", lowerWithTwoInts<SliceOp>);
  rows.add("StridedSlice", lowerStridedSlice);
  rows.add("Gather", [](Builder &b, Node &n) -> Values { return lowerGather(b, n, 0); });
  rows.add("GatherV2", [](Builder &b, Node &n) -> Values {
    return lowerGather(b, n, n.constantInt(2, "the axis"));
  });
  rows.add("GatherNd", [](Builder &b, Node &n) -> Values {
    return b.make<GatherNdOp>(n[0], n[1], indexPolicy(n));
  });
  rows.add("XlaDynamicUpdateSlice", [](Builder &b, Node &n) -> Values {
    return b.make<UpdateSliceOp>(n[0], n[1], b.asInts(n[2]));
  });
}

} // namespace lathe::tf
