#pragma once

#include "StableHLO/Export/Program.h"

namespace lathe::hlo {

/// Appends ops to a block. Where a size is dynamic, its ops take the sizes as `Sizes`.
class Emitter {
public:
  Emitter(MLIRContext *context, Block &block) : context(context), block(&block) {}

  /// `build` gets the region's arguments and returns its results.
  struct Region {
    Forms arguments;
    std::function<Names(const Names &)> build;
  };
  /// An int32 vector of one element for each axis. It is asked for only if a size is dynamic.
  using Sizes = function_ref<Names()>;

  void fill(Block &inner, const Region &region);
  Names op(StringRef name, ArrayRef<Name> operands, ArrayRef<Form> results, Settings settings = {},
           ArrayRef<Region> regions = {});
  Name one(StringRef name, ArrayRef<Name> operands, const Form &result, Settings settings = {},
           ArrayRef<Region> regions = {}) {
    return op(name, operands, result, std::move(settings), regions)[0];
  }
  /// For an elementwise op whose result is like its first operand.
  Name apply(StringRef name, ArrayRef<Name> operands) { return one(name, operands, operands[0]); }
  Name compare(StringRef direction, const Name &a, const Name &b, bool totally = false);
  /// The region that applies the op `name` to two scalars.
  Region combiner(StringRef name, DType dtype);

  Name constant(const Form &form, std::function<Tensor()> value);
  Name constant(const Tensor &tensor);
  Name scalar(DType dtype, double value) { return constant(Tensor::ofDoubles(dtype, {}, value)); }
  Name ints(Dims values) {
    return constant(Tensor::ofInts(DType::I32, std::ssize(values), values));
  }

  Name size(const Name &x, int64_t axis);
  Names sizes(const Name &x);
  Names elements(const Name &tensor);
  Name vector(const Names &parts);

  /// NumPy's broadcasting, which StableHLO's ops do not do themselves.
  Name broadcast(const Name &x, Dims shape, Sizes sizes);
  /// A number, as many times as `like` has elements.
  Name filled(const Name &like, double value);
  Name reshape(const Name &x, Dims shape, Sizes sizes = {});
  Name positions(const Name &like, int64_t axis, DType dtype);
  Name slice(const Name &x, Dims starts, Dims shape, Dims steps = {});
  Name slice(const Name &x, const Name &starts, const Name &limits, Dims steps, Dims shape);

  MLIRContext *context;
  /// The layer that the ops now being written come from.
  StringRef layer;

private:
  Names fresh(ArrayRef<Form> forms);

  Block *block;
  int64_t serial = 0;
};

} // namespace lathe::hlo
