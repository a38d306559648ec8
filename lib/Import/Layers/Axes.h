// NumPy's ways of indexing, padding and ordering along an axis. All take dynamic sizes.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::nn {

/// Integers as int32, without the widening that they may have had.
Value narrowInts(Builder &b, Value integers);
/// The same for bounds, which may be huge to stand for none, and so saturate.
Value narrowBounds(Builder &b, Value integers);
/// As int32, where a negative index counts from the end of `axis`.
Value wrapIndices(Builder &b, Value indices, Value x, int64_t axis);
/// As nn.range, but empty if `limit` lies on the wrong side of `start`.
Value rangeOf(Builder &b, Value start, Value limit, Value step);
/// x[..., start:stop:step, ...]
Value sliceRange(Builder &b, Value x, int64_t axis, Size start, Size stop, Size step = 1);
/// One position of an axis, without that axis.
Value takeOne(Builder &b, Value x, int64_t axis, Value index);
/// `x` with the axes from `first` up to `last` replaced by `parts`.
Value reshapeAxes(Builder &b, Value x, int64_t first, int64_t last, ArrayRef<Size> parts);
/// A vector, shaped to run along `axis` of a tensor of `rank`.
Value alongAxis(Builder &b, Value vector, int64_t axis, int64_t rank);

/// An axis cut to `length`, or padded to it with zeros.
Value fitLength(Builder &b, Value x, int64_t axis, int64_t length);
/// Windows of `length` at every `step`, as two axes in the place of one.
Value framesOf(Builder &b, Value x, int64_t axis, int64_t length, int64_t step);

/// Each element of `indices`, which has the rank of `x`, picks along `axis`.
Value takeAlong(Builder &b, Value x, Value indices, int64_t axis);
/// The reverse. Without `combine`, an update replaces its element.
Value scatterAlong(Builder &b, Value x, Value indices, Value updates, int64_t axis,
                   std::optional<Binary> combine = {});
Value scatterTuples(Builder &b, Value x, Value tuples, Value updates,
                    std::optional<Binary> combine = {});

enum class PadMode : uint8_t { Constant, Reflect, Edge, Wrap };
/// `amounts` is before, after, before, after... A negative one crops.
Value padOrCrop(Builder &b, Value x, Value amounts, PadMode mode = PadMode::Constant,
                Term value = 0.0);
/// The upper or lower triangle from the diagonal `offset` on, and zeros.
Value triangle(Builder &b, Value x, Value offset, bool isUpper);

/// The first `count` values in order, and their int32 positions. Equal ones keep their order, and
/// NaN counts as the largest.
Values sortAlong(Builder &b, Value x, int64_t axis, bool descends, Value count = {});
/// For each of `values`, how many elements of its row of `sorted` are `before` it. `sorted` is one
/// vector for all, or a matrix with a row for each row of `values`.
Value countBefore(Builder &b, Value sorted, Value values, Binary before);

struct Distinct {
  /// `places` says where each slice of the input is among `values`; `firsts` is the reverse.
  Value values, places, counts, firsts;
};
/// The distinct slices along an axis, as they first appear or in ascending order.
Distinct distinctAlong(Builder &b, Value x, int64_t axis, bool sorts);

struct Scan {
  int64_t axis;
  double identity;
  bool isExclusive = false;
  bool isBackward = false;
};
/// Running results along an axis, by combining each element with ever more distant ones.
Value scan(Builder &b, Value x, const Scan &how, function_ref<Value(Value, Value)> combine);

} // namespace lathe::nn
