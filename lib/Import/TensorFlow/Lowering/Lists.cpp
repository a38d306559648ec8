// TensorList ops.
#include "Import/TensorFlow/Lowering/Lists.h"

#include "Dialect/NN/Analysis/Sizes.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Variants.h"

namespace lathe::tf {

using namespace nn;

namespace {

DType elementDType(const Node &n) { return n.dtype("element_dtype"); }

bool holdsVariants(const Node &n) { return elementDType(n) == DType::Variant; }

/// The first operand. One that came out of an optional may be any of the lists of its branches.
Value plainList(const Node &n) {
  const Value chosen = isRecord(n[0]) ? recordOf(n[0])[listField(elementDType(n))] : Value();
  return chosen ? chosen : n[0];
}

Value newList(Builder &b, const Node &n, Value length) {
  return holdsVariants(n) ? makeVariantList(b, length) : makeList(b, elementDType(n), length, n[0]);
}

Value blankLike(Builder &b, Value list) {
  const Spec declared = ListSpec::of(list).declared;
  return makeList(b, declared.dtype, listLength(b, list), elementShape(b, declared.shape));
}

/// The list of what `function` makes of the items that `lists` have at each index.
Value mapItems(Builder &b, ValueRange lists, function_ref<Value(ValueRange)> function) {
  auto apply = [&](Value index) {
    return function(llvm::map_to_vector(lists, [&](Value l) { return readList(b, l, index); }));
  };
  if (llvm::all_of(lists, [](Value list) { return ListSpec::of(list).item().isStatic(); }))
    return listFrom(b, apply({}));
  return forEachIndex(b, listLength(b, lists[0]), blankLike(b, lists[0]),
                      [&](Value index, ValueRange list) -> Values {
                        return writeList(b, list[0], index, apply(index));
                      })[0];
}

Values lowerSum(Builder &b, Node &n) {
  if (isRecord(n[0]))
    return sumOfRaggedRows(b, n.operands);
  if (!isList(n[0]))
    return nn::lowerAddN(b, n);
  const auto written = llvm::filter_to_vector(
      n.range(0), [](Value list) { return ListSpec::of(list).written.has_value(); });
  if (written.size() <= 1)
    return written.empty() ? n[0] : written[0];
  return mapItems(b, written, [&](ValueRange items) {
    Node terms(n.op, items, n.importer);
    return nn::lowerAddN(b, terms)[0];
  });
}

Value zerosLike(Builder &b, Value x) {
  if (isRecord(x)) {
    // Only floats have gradients. The other fields hold its structure.
    Record record = recordOf(x);
    for (Value &field : llvm::make_second_range(record))
      if (isFloat(realOf(isList(field) ? ListSpec::of(field).declared.dtype : dtypeOf(field))))
        field = zerosLike(b, field);
    return pack(b, record);
  }
  if (!isList(x))
    return b.fillLike(x, 0);
  if (!ListSpec::of(x).written)
    return x;
  return mapItems(b, x, [&](ValueRange items) { return b.fillLike(items[0], 0); });
}

Values lowerGetItem(Builder &b, Node &n) {
  return holdsVariants(n) ? readVariant(b, n[0], n[1]) : readList(b, plainList(n), n[1], n[2]);
}

Values lowerSetItem(Builder &b, Node &n) {
  const bool grows = n.flag("resize_if_index_out_of_bounds");
  if (!holdsVariants(n))
    return writeItem(b, plainList(n), n[1], n[2], {.grows = grows});
  const Value length = variantListLength(n[0]);
  return writeVariant(b, n[0], grows ? b.max(length, b.add(n[1], 1)) : length, n[1], n[2]);
}

Values lowerPush(Builder &b, Node &n) {
  if (!holdsVariants(n))
    return appendToList(b, plainList(n), n[1]);
  const Value length = variantListLength(n[0]);
  return writeVariant(b, n[0], b.add(length, 1), length, n[1]);
}

Values lowerPop(Builder &b, Node &n) {
  if (!holdsVariants(n))
    return popItem(b, plainList(n), n[1]);
  const Value last = b.sub(variantListLength(n[0]), 1);
  return {withLength(b, n[0], last), readVariant(b, n[0], last)};
}

Values lowerScatter(Builder &b, Node &n) {
  const Value length = n.optional(3) ? b.max(n[3], 0.0) : b.index(0);
  return scatterItems(b, makeList(b, elementDType(n), length, n[2]), n[1], n[0], {.grows = true});
}

Values lowerSplit(Builder &b, Node &n) {
  return splitIntoItems(b, makeList(b, elementDType(n), b.dim(n[2], 0)), n[0], n[2], {});
}

Values lowerStack(Builder &b, Node &n) {
  if (isRecord(n[0]) && holdsVariants(n))
    return n[0];
  const Value stacked = readList(b, plainList(n), {}, n[1]);
  const int64_t promised = n.integer("num_elements", -1);
  if (promised < 0 || !hasRank(stacked) || dimOf(stacked, 0) != kDynamic)
    return stacked;
  Shape shape = shapeOf(stacked);
  shape[0] = promised;
  return asReshapeOperand(shape) ? b.reshape(stacked, shape) : stacked;
}

Values lowerElementShape(Builder &b, Node &n) {
  if (isRecord(n[0]))
    return b.cast(b.ints({}), n.dtype("shape_type"));
  const ListSpec spec = ListSpec::of(n[0]);
  return b.cast(elementShape(b, (spec.declared.shape ? spec.declared : spec.item()).shape),
                n.dtype("shape_type"));
}

} // namespace

Value writeItem(Builder &b, Value list, Value index, Value item, WriteMode mode) {
  if (mode.grows)
    list = resizeList(b, list, b.add(index, 1), true);
  if (mode.accumulates)
    item = b.add(readList(b, list, index, b.shape(item)), item);
  return writeList(b, list, index, item);
}

Value scatterItems(Builder &b, Value list, Value indices, Value rows, WriteMode mode) {
  if (SizeAnalysis sizes;
      !ListSpec::of(list).written && sizes.countsUpTo(indices, sizes.dim(rows, 0))) {
    const Value length = listLength(b, list);
    const bool fits = sizes.elements(length) == Formulas{sizes.dim(rows, 0)};
    return fits ? listFrom(b, rows) : resizeList(b, listFrom(b, rows), length, true);
  }
  return forEachIndex(b, b.dim(indices, 0), list, [&](Value i, ValueRange values) -> Values {
    return writeItem(b, values[0], b.gather(indices, i), b.gather(rows, i), mode);
  })[0];
}

Value splitIntoItems(Builder &b, Value list, Value rows, Value lengths, WriteMode mode) {
  lengths = b.asInts(lengths);
  auto cut = [&](Value i, ValueRange values) -> Values {
    const Value end = b.add(values[1], b.gather(lengths, i));
    const Value piece = b.gather(rows, b.make<RangeOp>(values[1], end, b.index(1)));
    return {writeItem(b, values[0], i, piece, mode), end};
  };
  return forEachIndex(b, b.dim(lengths, 0), {list, b.index(0)}, cut)[0];
}

Values concatItems(Builder &b, Value list, const std::optional<Shape> &itemShape) {
  Spec item = ListSpec::of(list).item();
  if (const Spec asked{item.dtype, itemShape}; asked.compatible(item))
    item = item.meet(asked);
  LATHE_REQUIRE(item.rank() > 0, "scalars cannot be concatenated");
  const Value shape = elementShape(b, item.shape);
  const Value length = listLength(b, list);
  auto sizesOf = [&](Value size) {
    return b.broadcastTo(b.cast(size, DType::I64), b.reshape(length, Dims(1)));
  };
  if (item.isStatic()) {
    Shape counts(item.rank(), 1);
    counts[0] = 2;
    return {b.mergeAxes(readList(b, list, {}, shape), counts), sizesOf(b.index(item.dim(0)))};
  }
  Shape none = item.dims();
  none[0] = 0;
  const Value empty = isStatic(none) ? b.fill(b.ints(none), item.dtype, 0)
                                     : b.slice(readList(b, list, b.index(0), shape), 0, 0, 0);
  auto append = [&](Value i, ValueRange values) -> Values {
    const Value next = readList(b, list, i, shape);
    return {b.concat({values[0], next}, 0),
            b.make<UpdateSliceOp>(values[1], b.cast(b.dims(next, 0), DType::I64),
                                  b.reshape(i, Dims(1)))};
  };
  return forEachIndex(b, length, {empty, sizesOf(b.index(0))}, append);
}

Values popItem(Builder &b, Value list, Value elementShape) {
  const Value last = b.sub(listLength(b, list), 1);
  const Value item = readList(b, list, last, elementShape);
  return {resizeList(b, list, last), item};
}

void addListOps(Operators &rows) {
  rows.add("EmptyTensorList",
           [](Builder &b, Node &n) -> Values { return newList(b, n, b.index(0)); });
  rows.add("TensorListReserve", [](Builder &b, Node &n) -> Values { return newList(b, n, n[1]); });
  rows.add("TensorListFromTensor",
           [](Builder &b, Node &n) -> Values { return isRecord(n[0]) ? n[0] : listFrom(b, n[0]); });
  rows.add("TensorListScatter TensorListScatterV2", lowerScatter);
  rows.add("TensorListSplit", lowerSplit);

  rows.add("TensorListLength", [](Builder &b, Node &n) -> Values {
    return isRecord(n[0]) ? variantListLength(n[0]) : listLength(b, n[0]);
  });
  rows.add("TensorListElementShape", lowerElementShape);
  rows.add("TensorListGetItem", lowerGetItem);
  rows.add("TensorListGather",
           [](Builder &b, Node &n) -> Values { return readList(b, n[0], n[1], n[2]); });
  rows.add("TensorListStack", lowerStack);
  rows.add(
      "TensorListConcat",
      [](Builder &b, Node &n) { return concatItems(b, n[0], shapeAttribute(n, "element_shape")); },
      "tensor lengths");
  rows.add(
      "TensorListConcatV2",
      [](Builder &b, Node &n) { return concatItems(b, n[0], elementShapeOf(n[1])); },
      "tensor lengths");

  rows.add("TensorListSetItem", lowerSetItem);
  rows.add("TensorListScatterIntoExistingList", [](Builder &b, Node &n) -> Values {
    return scatterItems(b, n[0], n[2], n[1], {.grows = true});
  });
  rows.add("TensorListResize",
           [](Builder &b, Node &n) -> Values { return resizeList(b, n[0], n[1]); });
  rows.add("TensorListPushBack", lowerPush);
  rows.add("TensorListPopBack", lowerPop, "output_handle tensor");

  // These two take tensors as well.
  rows.add("AddN", lowerSum);
  rows.add("ZerosLike", [](Builder &b, Node &n) -> Values { return zerosLike(b, n[0]); });
}

} // namespace lathe::tf
