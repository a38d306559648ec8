#include "Target/LiteRT/Lowering/Regrouping.h"

#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/SearchOps.h"

namespace lathe::tfl {
namespace {

using namespace nn;

DType resultDType(const Node &n, unsigned result) {
  LATHE_REQUIRE(result < n.op->getNumResults(), "it has too few results");
  return dtypeOf(n.op->getResult(result));
}

template <Reduction Kind>
Values lowerSegments(Builder &b, Node &n) {
  return reduceSegments(b, Kind, n[0], n[1], n[2]);
}

template <typename Op>
Values lowerBlocks(Builder &b, Node &n) {
  return b.make<Op>(n[0], n.integer("block_size"));
}

/// The options of both 3-D convolutions.
struct Volume {
  explicit Volume(const Node &n)
      : strides{n.integer("stride_d"), n.integer("stride_h"), n.integer("stride_w")},
        dilations{n.integer("dilation_d_factor", 1), n.integer("dilation_h_factor", 1),
                  n.integer("dilation_w_factor", 1)},
        padding(n.flag("padding") ? Padding::Valid : Padding::Same) {
    const int64_t number = n.integer("fused_activation_function", 0);
    LATHE_REQUIRE(number >= 0 && number < KindNames<Activation>::kAll.size(), "its activation ",
                  number, " is not supported");
    activation = static_cast<Activation>(number);
  }

  Shape strides, dilations;
  Padding padding;
  Activation activation;
};

} // namespace

void addRegroupingLowerings(llvm::StringMap<Lowering> &rows) {
  rows["unsorted_segment_max"] = lowerSegments<Reduction::Max>;
  rows["unsorted_segment_min"] = lowerSegments<Reduction::Min>;
  rows["unsorted_segment_prod"] = lowerSegments<Reduction::Prod>;
  rows["unsorted_segment_sum"] = lowerSegments<Reduction::Sum>;
  rows["space_to_depth"] = lowerBlocks<SpaceToDepthOp>;
  rows["depth_to_space"] = lowerBlocks<DepthToSpaceOp>;
  rows["segment_sum"] = [](Builder &b, Node &n) -> Values {
    return reduceSegments(b, Reduction::Sum, n[0], n[1], segmentCount(b, n[1]));
  };
  rows["scatter_nd"] = [](Builder &b, Node &n) -> Values {
    return scatterIntoZeros(b, n[0], n[1], n[2]);
  };
  rows["where"] = [](Builder &b, Node &n) -> Values { return b.make<NonzeroOp>(n[0]); };
  rows["unique"] = [](Builder &b, Node &n) -> Values {
    const Values found = b.makeSeveral<UniqueOp>(2, n[0]);
    return {found[0], b.cast(found[1], resultDType(n, 1))};
  };
  rows["bitcast"] = [](Builder &b, Node &n) -> Values {
    return bitcast(b, n[0], resultDType(n, 0));
  };
  rows["local_response_normalization"] = [](Builder &b, Node &n) -> Values {
    return b.make<LocalResponseNormOp>(n[0], n.integer("radius"), n.real("bias"), n.real("alpha"),
                                       n.real("beta"));
  };
  rows["conv_3d"] = [](Builder &b, Node &n) -> Values {
    const Volume v(n);
    return b.make<ConvOp>(n[0], b.moveAxis(n[1], -1, 0), n.optional(2), v.strides, v.dilations,
                          v.padding, v.activation);
  };
  rows["conv_3d_transpose"] = [](Builder &b, Node &n) -> Values {
    const Volume v(n);
    return b.make<TransposeConvOp>(n[2], b.moveAxis(n[1], -2, 0), b.asInts(n[0]), n.optional(3),
                                   v.strides, v.dilations, v.padding, v.activation);
  };
}

} // namespace lathe::tfl
