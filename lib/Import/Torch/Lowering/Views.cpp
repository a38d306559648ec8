// Ops that PyTorch answers with a view, and those that write a copy through one.
#include "Import/Torch/Aliases.h"
#include "Import/Torch/Archive.h"
#include "Import/Torch/Operators.h"

namespace lathe::torch {
namespace {

using namespace nn;

Value slice(Call &c, Value x) {
  return sliceRange(c.b, x, c.axis("dim", 0), c.size("start", 0).value,
                    c.size("end", INT32_MAX).value, c.size("step", 1).value);
}

Value select(Call &c, Value x) { return takeOne(c.b, x, c.axis(), c.size("index")); }

Value diagonal(Call &c, Value x) {
  return diagonalOf(c.b, x, c.integer("offset", 0), c.axis("dim1", 0), c.axis("dim2", 1));
}

/// Only a tensor that fills a run of its storage says what that holds.
Value asStrided(Call &c, Value x) {
  const Shape strides = c.node.ints(kStrides);
  Shape order = iota(0, rankOf(x));
  llvm::sort(order, [&](int64_t i, int64_t j) {
    return std::pair(strides[j], i) < std::pair(strides[i], j);
  });
  const Value stored = c.b.transpose(x, order);
  LATHE_REQUIRE(specOf(x).isStatic(),
                "the sizes of its input must be known; fix them with --input-shape");
  for (const auto [size, dense, own] :
       llvm::zip(shapeOf(stored), stridesOf(shapeOf(stored)), permute(strides, order)))
    LATHE_REQUIRE(size <= 1 || dense == own, "its input must not be a view with gaps");
  const int64_t offset = c.node.integer(kOffset);
  return stridedView(c.b, flatten(c.b, stored), c.ints("size"), c.ints("stride"),
                     addDims(c.integer("storage_offset", offset), -offset));
}

Values lowerAsStrided(Call &c) {
  // Pools end in one that only restates the strides of axes of size 1.
  const Shape own = shapeOf(c.self());
  const Shape asked = Fact(c.shape("size")).ints().value_or(Shape());
  const Shape strides = Fact(c.shape("stride")).ints().value_or(Shape());
  const Shape before = c.node.ints(kStrides);
  const bool isSame =
      own == asked && strides.size() == own.size() && !c.has("storage_offset") &&
      llvm::all_of(iota(0, std::ssize(own)),
                   [&](int64_t i) { return own[i] == 1 || strides[i] == before[i]; }) &&
      isStatic(Dims(own).drop_front(own.empty() ? 0 : 1)) &&
      (isStatic(own) || elementCount(Dims(own).drop_front(2)) == 1);
  return isSame ? c.self().value : asStrided(c, c.self());
}

Values lowerView(Call &c) {
  if (c.has("size") || c.has("shape"))
    return c.b.reshape(c.self(), c.shape(c.has("size") ? "size" : "shape"));
  const DType from = dtypeOf(c.self().value);
  LATHE_REQUIRE(sizeOf(from) == sizeOf(c.declared().dtype),
                "a view as a dtype of another width is not supported");
  return bitcast(c.b, c.self(), c.declared().dtype);
}

/// A size of -1 is the input's.
Values lowerExpand(Call &c) {
  c.ignore({"implicit"});
  const Value shape = c.shape("size");
  const Shape known = Fact(shape).ints(dimOf(shape, 0), "its sizes");
  const Value x = withRank(c.b, c.self(), std::ssize(known));
  SmallVector<Size> parts;
  for (int64_t i = 0; i < std::ssize(known); ++i)
    parts.push_back(known[i] == -1 ? c.b.dim(x, i) : elementOf(c.b, shape, i));
  return c.b.broadcastTo(x, sizes(c.b, parts));
}

/// The file's shapes say which axes had the size 1.
Values lowerSqueeze(Call &c) {
  const Shape traced = specOf(c.node.op->getOperand(0)).dims();
  return c.b.squeeze(c.self(), llvm::filter_to_vector<6>(
                                   c.axes(), [&](int64_t axis) { return traced[axis] == 1; }));
}

Values lowerFlatten(Call &c) {
  const int64_t first = c.axis("start_dim", 0);
  const int64_t last = c.axis("end_dim", -1);
  LATHE_REQUIRE(first <= last, "its axes are in the wrong order");
  return c.b.mergeAxes(c.rows(), concatDims({Shape(first, 1), last - first + 1,
                                             Shape(rankOf(c.rows()) - last - 1, 1)}));
}

Value swapAxes(Call &c, int64_t first, int64_t second) {
  Shape order = iota(0, rankOf(c.rows()));
  std::swap(order[first], order[second]);
  return c.b.transpose(c.rows(), order);
}

Value reverseAxes(Call &c) {
  return c.b.transpose(c.self(), Shape(llvm::reverse(iota(0, rankOf(c.self())))));
}

Values lowerMoveDim(Call &c) {
  const int64_t rank = rankOf(c.rows());
  Shape order(rank, -1);
  for (const auto [from, to] : llvm::zip(c.ints("source"), c.ints("destination")))
    order[resolveAxis(to, rank)] = resolveAxis(from, rank);
  for (int64_t axis = 0; axis < rank && llvm::is_contained(order, -1); ++axis)
    if (!llvm::is_contained(order, axis))
      *llvm::find(order, -1) = axis;
  return c.b.transpose(c.rows(), order);
}

/// The parts that start at each of `starts`, and end at the next.
Values cutAt(Call &c, int64_t axis, function_ref<Value(int64_t)> startOf) {
  Builder &b = c.b;
  const int64_t count = c.node.op->getNumResults();
  SmallVector<Size> lengths;
  for (int64_t i = 0; i < count; ++i)
    lengths.push_back(b.sub(i + 1 < count ? startOf(i + 1) : b.dim(c.self(), axis), startOf(i)));
  return b.makeSeveral<SplitOp>(count, c.self().value, sizes(b, lengths), axis);
}

Values splitEvery(Call &c, int64_t axis, Expr length) {
  const Value whole = c.b.dim(c.self(), axis);
  return cutAt(c, axis, [&](int64_t i) { return min(length * static_cast<double>(i), whole); });
}

Values lowerSplit(Call &c) {
  const StringRef name = c.has("split_sizes") ? "split_sizes" : "split_size";
  if (!c.isList(name))
    return splitEvery(c, c.axis("dim", 0), c.size(name));
  return c.b.makeSeveral<SplitOp>(c.node.op->getNumResults(), c.self().value, c.shape(name),
                                  c.axis("dim", 0));
}

Values tensorSplit(Call &c, int64_t axis) {
  const Expr whole(c.b, c.b.dim(c.self(), axis));
  const int64_t count = c.node.op->getNumResults();
  const StringRef name = c.has("indices") ? "indices" : "tensor_indices_or_sections";
  if (c.has("sections") || (c.isTensor(name) && rankOf(c.tensor(name)) == 0)) {
    const Expr each = whole / static_cast<double>(count);
    const Expr longer = whole - each * static_cast<double>(count);
    return cutAt(c, axis, [&](int64_t i) {
      return each * static_cast<double>(i) + min(longer, static_cast<double>(i));
    });
  }
  const Value bounds =
      sizes(c.b, {0, c.isTensor(name) ? c.tensor(name).value : c.shape(name), INT32_MAX});
  Values parts;
  for (int64_t i = 0; i < count; ++i)
    parts.push_back(
        sliceRange(c.b, c.self(), axis, elementOf(c.b, bounds, i), elementOf(c.b, bounds, i + 1)));
  return parts;
}

Values lowerUnbind(Call &c) {
  Values parts = c.b.makeSeveral<SplitOp>(c.node.op->getNumResults(), c.self().value, Value(),
                                          c.axis("dim", 0));
  for (Value &part : parts)
    part = c.b.squeeze(part, c.axis("dim", 0));
  return parts;
}

Values lowerAtLeast(Call &c, int64_t rank) {
  Values all = c.has("tensors") ? c.tensors("tensors") : Values(c.self());
  for (Value &x : all)
    x = withTrailingAxes(c.b, withRank(c.b, x, std::min<int64_t>(rank, 2)), rank);
  return all;
}

} // namespace

Value diagonalOf(Builder &b, Value x, int64_t offset, int64_t first, int64_t second) {
  const int64_t rank = rankOf(x);
  LATHE_REQUIRE(first != second && rank >= 2, "it needs two different axes");
  Shape order = llvm::filter_to_vector<6>(
      iota(0, rank), [&](int64_t axis) { return axis != first && axis != second; });
  order.append({first, second});
  const Expr height(b, b.dim(x, first));
  const Expr width(b, b.dim(x, second));
  const double top = std::max(0.0, -static_cast<double>(offset));
  const double left = std::max(0.0, static_cast<double>(offset));
  const Expr places = upTo(b, max(min(height - top, width - left), 0.0));
  return b.gather(b.mergeAxes(b.transpose(x, order), concatDims({Shape(rank - 2, 1), 2})),
                  (places + top) * width + places + left, rank - 2);
}

Value embedDiagonal(Builder &b, Value x, int64_t offset, int64_t first, int64_t second) {
  const int64_t rank = rankOf(x) + 1;
  const Value padded =
      padAlong(b, x, -1, std::max<int64_t>(0, offset), std::max<int64_t>(0, -offset));
  const Expr places = upTo(b, b.dim(padded, -1));
  const Value matrices = equal(places - places.expand(1), static_cast<double>(offset))
                             .choose(b.expandDims(padded, -2), 0.0);
  Shape order(rank, -1);
  order[resolveAxis(first, rank)] = rank - 2;
  order[resolveAxis(second, rank)] = rank - 1;
  for (int64_t next = 0; int64_t &axis : order)
    axis = axis < 0 ? next++ : axis;
  return b.transpose(matrices, order);
}

void addViewOps(Operators &rows) {
  for (const auto &[name, view] :
       std::initializer_list<std::pair<StringRef, Value (*)(Call &, Value)>>{
           {"slice", slice},
           {"select", select},
           {"diagonal", diagonal},
           {"as_strided", asStrided}}) {
    rows.add(name, [view](Call &c) -> Values {
      return view == asStrided ? lowerAsStrided(c) : view(c, c.self());
    });
    rows.add(cat(name, "_scatter"), [view](Call &c) -> Values {
      const Value value =
          c.b.broadcastTo(c.operand("src", dtypeOf(c.self().value)), c.b.shape(view(c, c.self())));
      return writeThrough(c.b, c.self(), value, [&](Value base) { return view(c, base); });
    });
  }
  rows.add("view _unsafe_view reshape", lowerView);
  rows.add("view_as reshape_as",
           [](Call &c) -> Values { return c.b.reshape(c.self(), c.b.shape(c.tensor("other"))); });
  rows.add("expand broadcast_to", lowerExpand);
  rows.add("expand_as", [](Call &c) -> Values {
    return c.b.broadcastTo(c.self(), c.b.shape(c.tensor("other")));
  });
  rows.add("squeeze", lowerSqueeze);
  rows.add("unsqueeze", [](Call &c) -> Values {
    return c.self().expand(resolveAxis(c.integer("dim"), rankOf(c.self()) + 1));
  });
  rows.add("flatten ravel", lowerFlatten);
  rows.add("unflatten", [](Call &c) -> Values {
    return reshapeAxes(c.b, c.self(), c.axis(), c.axis() + 1, {c.shape("sizes")});
  });
  rows.add("permute", [](Call &c) -> Values {
    return c.b.transpose(c.self(), llvm::map_to_vector<6>(c.ints("dims"), [&](int64_t axis) {
                           return resolveAxis(axis, rankOf(c.self()));
                         }));
  });
  rows.add("transpose swapdims",
           [](Call &c) -> Values { return swapAxes(c, c.axis("dim0"), c.axis("dim1")); });
  rows.add("swapaxes",
           [](Call &c) -> Values { return swapAxes(c, c.axis("axis0"), c.axis("axis1")); });
  rows.add("t numpy_T", [](Call &c) -> Values { return reverseAxes(c); });
  rows.add("mT", [](Call &c) -> Values {
    return rankOf(c.self()) < 2 ? c.self().value : c.b.moveAxis(c.self(), -1, -2);
  });
  rows.add("mH matrix_H adjoint", [](Call &c) -> Values {
    return conjugate(c.b, rankOf(c.self()) < 2 ? c.self().value : c.b.moveAxis(c.self(), -1, -2));
  });
  rows.add("movedim moveaxis", lowerMoveDim);
  rows.add("narrow", [](Call &c) -> Values {
    return sliceAlong(c.b, c.self(), c.axis(),
                      wrapIndices(c.b, c.size("start"), c.self(), c.axis()),
                      c.size("length").value);
  });
  rows.add("unfold", [](Call &c) -> Values {
    const int64_t axis = c.axis("dimension");
    const Value frames = c.b.moveAxis(
        framesOf(c.b, c.rows(), axis, c.integer("size"), c.integer("step")), axis + 1, -1);
    return rankOf(c.self()) == 0 ? c.b.slice(flatten(c.b, c.self()), 0, 0, c.integer("size"))
                                 : frames;
  });
  rows.add("split unsafe_split split_with_sizes unsafe_split_with_sizes", lowerSplit);
  rows.add("chunk unsafe_chunk", [](Call &c) {
    const int64_t axis = c.axis("dim", 0);
    return splitEvery(
        c, axis, (Expr(c.b, c.b.dim(c.self(), axis)) + c.size("chunks") - 1) / c.size("chunks"));
  });
  rows.add("tensor_split", [](Call &c) { return tensorSplit(c, c.axis("dim", 0)); });
  rows.add("vsplit", [](Call &c) { return tensorSplit(c, 0); });
  rows.add("hsplit", [](Call &c) { return tensorSplit(c, rankOf(c.self()) == 1 ? 0 : 1); });
  rows.add("dsplit", [](Call &c) { return tensorSplit(c, 2); });
  rows.add("unbind", lowerUnbind);
  for (const int64_t rank : {1, 2, 3})
    rows.add(cat("atleast_", rank, "d"), [rank](Call &c) { return lowerAtLeast(c, rank); });
  rows.add("view_as_real", [](Call &c) -> Values {
    return c.b.stack({c.self().apply(Unary::Real), c.self().apply(Unary::Imag)}, -1);
  });
  rows.add("view_as_complex", [](Call &c) -> Values {
    return c.b.binary(Binary::Complex, takeOne(c.b, c.self(), -1, c.b.index(0)),
                      takeOne(c.b, c.self(), -1, c.b.index(1)));
  });
}

} // namespace lathe::torch
