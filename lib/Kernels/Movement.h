// Kernels that rearrange elements of any dtype. Axes are already in [0, rank).
#pragma once

#include "Kernels/Kinds.h"
#include "Kernels/Task.h"

namespace lathe::kernels {

/// Both have one shape, and any strides.
Task copyTask(const View &from, const View &to);
/// `x` may have any strides; the second operand is the scalar to pad with.
Task padTask(const View &x, Dims amounts);
/// The operands are dense, and the result is not empty.
Task gatherTask(const View &x, const View &indices, int64_t axis, int64_t batchRank,
                OutOfRange outOfRange);

Tensor transpose(const Tensor &x, Dims order);
Tensor broadcastTo(const Tensor &x, Dims shape);
Tensor tile(const Tensor &x, Dims multiples);
Tensor reverse(const Tensor &x, Dims axes);
/// `sizes` elements along each axis from `begin`, `steps` apart (1 if there are none).
Tensor slice(const Tensor &x, Dims begin, Dims sizes, Dims steps = {});
Tensor concat(ArrayRef<Tensor> parts, int64_t axis);
void writeBox(Tensor &target, const Tensor &box, Dims begin);
/// A copy of `x` with `update` written at `begin`.
Tensor updateSlice(const Tensor &x, const Tensor &update, Dims begin);
/// `amounts` is before, after, before, after...
Tensor pad(const Tensor &x, Dims amounts, const Tensor &value);
Tensor mirrorPad(const Tensor &x, Dims amounts, Mirror mode);

Tensor gather(const Tensor &x, const Tensor &indices, int64_t axis, int64_t batchRank,
              OutOfRange outOfRange, Dims resultShape);
Tensor gatherNd(const Tensor &x, const Tensor &indices, OutOfRange outOfRange, Dims resultShape);
/// A copy of `x` with the updates applied in order: each replaces its slice, or is combined with
/// it.
Tensor scatterNd(const Tensor &x, const Tensor &indices, const Tensor &updates,
                 std::optional<Binary> combine, OutOfRange outOfRange);

} // namespace lathe::kernels
