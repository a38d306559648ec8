#include "Dialect/NN/IR/SearchOps.h"

#include "Kernels/Search.h"

#define GET_OP_CLASSES
#include "Dialect/NN/IR/SearchOps.cpp.inc"

namespace lathe::nn {

void addSearchFamily(NNDialect &dialect) {
  dialect.addOperations<
#define GET_OP_LIST
#include "Dialect/NN/IR/SearchOps.cpp.inc"
      >();
}

Specs NonzeroOp::infer(Facts in) {
  LATHE_REQUIRE(isNumeric(in[0].dtype), "expected numbers, found ", in[0].dtype);
  const Tensor known = in[0].known();
  return {{DType::I64, Shape{known ? kernels::countNonzero(known) : kDynamic,
                             in[0].shape ? in[0].rank() : kDynamic}}};
}

Tensors NonzeroOp::compute(Inputs in, ArrayRef<Spec>) { return {kernels::nonzero(in[0])}; }

Specs UniqueOp::infer(Facts in) {
  LATHE_REQUIRE(isData(in[0].dtype) && in[0].compatible({in[0].dtype, Shape{kDynamic}}),
                "expected a vector, found ", in[0]);
  const Tensor known = in[0].known();
  return {{in[0].dtype, Shape{known ? kernels::unique(known)[0].size() : kDynamic}},
          {DType::I32, Shape{in[0].dim(0)}}};
}

Tensors UniqueOp::compute(Inputs in, ArrayRef<Spec>) { return kernels::unique(in[0]); }

Specs SegmentReduceOp::infer(Facts in) {
  LATHE_REQUIRE(llvm::is_contained(
                    {Reduction::Sum, Reduction::Prod, Reduction::Max, Reduction::Min}, getKind()),
                "segments have a sum, a product, a max or a min");
  LATHE_REQUIRE(in[1].compatible({DType::I32, Shape{in[0].dim(0)}}), "the ids ", in[1],
                " do not suit the rows of ", in[0]);
  Shape shape = in[0].dims();
  shape[0] = elementCount(in[2].ints(1, "the number of segments"));
  return {{in[0].dtype, shape}};
}

Tensors SegmentReduceOp::compute(Inputs in, ArrayRef<Spec> out) {
  return {kernels::segmentReduce(getKind(), in[0], in[1], out[0].dims())};
}

} // namespace lathe::nn
