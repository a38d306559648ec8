#pragma once

#include "NN/IR/Dialect.h"

namespace lathe::hlo {

/// A value in the written text.
struct Name {
  std::string text;
  Spec spec;
};
using Names = SmallVector<Name, 3>;

/// Streams StableHLO ops into a file, in the generic syntax, which every release parses.
class Text {
public:
  Text(MLIRContext *context, const AtomicFile &file) : context(context), file(file) {}

  /// A region's ops are written by `build`, which gets the arguments and returns the results.
  struct Region {
    nn::Specs arguments;
    std::function<Names(const Names &)> build;
  };

  Names op(StringRef name, ArrayRef<Name> operands, ArrayRef<Spec> results,
           StringRef attributes = "", ArrayRef<Region> regions = {});
  Name one(StringRef name, ArrayRef<Name> operands, const Spec &result, StringRef attributes = "",
           ArrayRef<Region> regions = {}) {
    return op(name, operands, result, attributes, regions)[0];
  }
  Name constant(const Tensor &tensor);
  Name scalar(DType dtype, double value) { return constant(Tensor::ofDoubles(dtype, {}, value)); }
  /// NumPy's broadcasting, which StableHLO's ops do not do themselves.
  Name broadcast(const Name &x, Dims shape);
  Name reshape(const Name &x, Dims shape);
  Name slice(const Name &x, Dims starts, Dims sizes, Dims steps = {});
  /// The region that applies the op `name` to two scalars.
  Region combiner(StringRef name, DType dtype);

  Name fresh(const Spec &spec) { return {cat("%v", serial++), spec}; }
  [[nodiscard]] std::string typeOf(const Spec &spec) const {
    return cat(nn::typeOf(context, spec));
  }
  /// "%a, %b : type, type", after a return.
  [[nodiscard]] std::string typedList(ArrayRef<Name> names) const;
  void write(StringRef more);
  void flush();

  /// The layer that the ops now being written come from.
  StringRef layer;
  std::map<std::string, int64_t> counts;

private:
  void writeRegion(const Region &region);
  void writeLocation();

  MLIRContext *context;
  const AtomicFile &file;
  std::string buffer;
  uint64_t offset = 0;
  int64_t serial = 0;
};

/// "array<i64: 1, 2>" and "[1, 2]"
std::string array(Dims values);
std::string list(Dims values);
/// A string literal.
std::string literal(StringRef text);

} // namespace lathe::hlo
