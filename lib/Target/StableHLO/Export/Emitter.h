#pragma once

#include "Target/StableHLO/Export/Program.h"

namespace lathe::hlo {

/// Appends ops to a block. Where a size is dynamic, its ops take the sizes as `Sizes`.
class Emitter {
public:
  Emitter(MLIRContext *context, Block &block) : context(context), block(&block) {}

  /// `build` gets the region's arguments and returns its results.
  struct Region {
    HloTypes arguments;
    std::function<HloValues(const HloValues &)> build;
  };
  /// An int32 vector of one element for each axis. It is asked for only if a size is dynamic.
  using Sizes = function_ref<HloValues()>;

  void fill(Block &inner, const Region &region);
  HloValues op(StringRef name, ArrayRef<HloValue> operands, ArrayRef<HloType> results,
               HloAttributes settings = {}, ArrayRef<Region> regions = {});
  HloValue one(StringRef name, ArrayRef<HloValue> operands, const HloType &result,
               HloAttributes settings = {}, ArrayRef<Region> regions = {}) {
    return op(name, operands, result, std::move(settings), regions)[0];
  }
  /// For an elementwise op whose result is like its first operand.
  HloValue apply(StringRef name, ArrayRef<HloValue> operands) {
    return one(name, operands, operands[0]);
  }
  HloValue compare(StringRef direction, const HloValue &a, const HloValue &b, bool totally = false);
  /// The region that applies the op `name` to two scalars.
  Region combiner(StringRef name, DType dtype);

  HloValue constant(const HloType &form, std::function<Tensor()> value);
  HloValue constant(const Tensor &tensor);
  HloValue scalar(DType dtype, double value) {
    return constant(Tensor::ofDoubles(dtype, {}, value));
  }
  HloValue ints(Dims values) {
    return constant(Tensor::ofInts(DType::I32, std::ssize(values), values));
  }

  HloValue size(const HloValue &x, int64_t axis);
  HloValues sizes(const HloValue &x);
  HloValues elements(const HloValue &tensor);
  HloValue vector(const HloValues &parts);

  /// NumPy's broadcasting, which StableHLO's ops do not do themselves.
  HloValue broadcast(const HloValue &x, Dims shape, Sizes sizes);
  /// A number, as many times as `like` has elements.
  HloValue filled(const HloValue &like, double value);
  HloValue reshape(const HloValue &x, Dims shape, Sizes sizes = {});
  HloValue positions(const HloValue &like, int64_t axis, DType dtype);
  HloValue slice(const HloValue &x, Dims starts, Dims shape, Dims steps = {});
  HloValue slice(const HloValue &x, const HloValue &starts, const HloValue &limits, Dims steps,
                 Dims shape);

  MLIRContext *context;
  /// The layer that the ops now being written come from.
  StringRef layer;

private:
  HloValues fresh(ArrayRef<HloType> forms);

  Block *block;
  int64_t serial = 0;
};

} // namespace lathe::hlo
