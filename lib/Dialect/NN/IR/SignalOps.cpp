#include "Dialect/NN/IR/SignalOps.h"

#include "Kernels/Fourier.h"
#include "Kernels/Suppression.h"

#define GET_OP_CLASSES
#include "Dialect/NN/IR/SignalOps.cpp.inc"

namespace lathe::nn {

void addSignalFamily(NNDialect &dialect) {
  dialect.addOperations<
#define GET_OP_LIST
#include "Dialect/NN/IR/SignalOps.cpp.inc"
      >();
}

Specs Rfft2dOp::infer(Facts in) {
  Shape shape = in[0].dims();
  LATHE_REQUIRE((in[0].dtype == DType::F32 || in[0].dtype == DType::F64) && in[0].dim(-2) > 0 &&
                    in[0].dim(-1) > 0,
                "cannot transform ", in[0]);
  shape.back() = shape.back() / 2 + 1;
  return {{in[0].dtype == DType::F32 ? DType::C64 : DType::C128, shape}};
}

Tensors Rfft2dOp::compute(Inputs in, ArrayRef<Spec> out) {
  return {kernels::realFourier2d(in[0], out[0])};
}

Specs NonMaxSuppressionOp::infer(Facts in) {
  LATHE_REQUIRE(in[0].compatible({DType::F32, Shape{in[1].dim(0), 4}}) &&
                    in[1].compatible({DType::F32, Shape{kDynamic}}),
                "the boxes ", in[0], " do not suit the scores ", in[1]);
  for (const Fact &setting : in.drop_front(3))
    LATHE_REQUIRE(setting.compatible({DType::F32, Shape()}), "expected a float32 scalar, found ",
                  setting);
  const Shape limit = in[2].ints(1, "the limit");
  return {{DType::I32, limit}, {DType::F32, limit}, {DType::I32, Shape()}};
}

Tensors NonMaxSuppressionOp::compute(Inputs in, ArrayRef<Spec> out) {
  LATHE_REQUIRE(!(*in[5].data<float>() < 0), "its sigma must not be negative");
  return kernels::nonMaxSuppression(in[0], in[1],
                                    {out[0].dim(0), *in[3].data<float>(), *in[4].data<float>(),
                                     *in[5].data<float>(), getRepeatsEmpty()});
}

Specs DetectOp::infer(Facts in) {
  const int64_t count = in[2].dim(0);
  LATHE_REQUIRE(in[2].compatible({DType::F32, Shape{kDynamic, 4}}) &&
                    in[0].compatible({DType::F32, Shape{1, count, kDynamic}}) &&
                    (in[0].dim(2) == kDynamic || in[0].dim(2) >= 4) &&
                    in[1].compatible({DType::F32, Shape{1, count, kDynamic}}),
                "it takes boxes [1, anchors, 4], scores [1, anchors, classes] and anchors "
                "[anchors, 4], not ",
                in[0], ", ", in[1], " and ", in[2]);
  LATHE_REQUIRE(getClasses() > 0 && (in[1].dim(2) == kDynamic || in[1].dim(2) == getClasses() ||
                                     in[1].dim(2) - 1 == getClasses()),
                "the scores ", in[1], " are not for ", getClasses(), " classes");
  LATHE_REQUIRE(getScales().size() == 4 && getLimit() >= 0 && getClassesPerBox() > 0 &&
                    getLimit() <= INT32_MAX / getClassesPerBox() && getPerClass().value_or(1) > 0 &&
                    getOverlapThreshold() > 0 && getOverlapThreshold() <= 1,
                "its limits or its overlap threshold are out of range");
  const int64_t rows = getLimit() * getClassesPerBox();
  return {{DType::F32, Shape{1, rows, 4}},
          {DType::F32, Shape{1, rows}},
          {DType::F32, Shape{1, rows}},
          {DType::F32, Shape{1}}};
}

Tensors DetectOp::compute(Inputs in, ArrayRef<Spec>) {
  return kernels::detect(in[0], in[1], in[2],
                         {getClasses(), getLimit(), getClassesPerBox(), getPerClass(),
                          static_cast<float>(getScoreThreshold()),
                          static_cast<float>(getOverlapThreshold()), getScales()});
}

} // namespace lathe::nn
