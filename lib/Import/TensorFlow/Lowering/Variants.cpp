#include "Import/TensorFlow/Lowering/Variants.h"

#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Lists.h"

namespace lathe::tf {
namespace {

using namespace nn;

// Where a field of the items is itself a list, all their elements lie in one pool, and each item
// has a start and a count.
constexpr llvm::StringLiteral kPool = "pool/";
constexpr llvm::StringLiteral kStarts = "starts/";
constexpr llvm::StringLiteral kCounts = "counts/";
constexpr const char *kIsPresent = "present";

Value copyItems(Builder &b, Value from, Value first, Value count, Value to, Value place) {
  if (!ListSpec::of(from).written)
    return to;
  return forEachIndex(b, count, to, [&](Value i, ValueRange list) -> Values {
    return writeList(b, list[0], b.add(place, i), readList(b, from, b.add(first, i)));
  })[0];
}

std::string componentPrefix(size_t place) { return cat(place, "/"); }

Values lowerOptional(Builder &b, Node &n) {
  Record optional{{kIsPresent, b.scalar(DType::Bool, !n.operands.empty())}};
  for (auto [i, component] : llvm::enumerate(n.operands))
    addUnder(optional, componentPrefix(i), recordOf(component));
  return pack(b, optional);
}

/// Two branches may keep values of different types in one optional. The one that is wanted is
/// told by its type.
Value componentOf(Builder &b, Record fields, const Spec &wanted) {
  std::erase_if(fields, [&](const auto &field) {
    if (wanted.dtype == DType::Variant)
      return isTensorField(field.first);
    return !isTensorField(field.first) || !wanted.compatible(specOf(field.second));
  });
  if (wanted.dtype == DType::Variant)
    return pack(b, fields);
  // It is empty on every path that was built, so what reads it never runs.
  if (fields.empty() && wanted.shape) {
    Shape shape = wanted.dims();
    llvm::replace(shape, kDynamic, int64_t{1});
    return b.fill(b.ints(shape), wanted.dtype, 0);
  }
  LATHE_REQUIRE(fields.size() == 1, "the rank of what it holds is not known");
  const Value value = fields.begin()->second;
  const Spec known = wanted.meet(specOf(value));
  return known != specOf(value) && asReshapeOperand(known.dims()) ? b.reshape(value, known.dims())
                                                                  : value;
}

Values lowerGetValue(Builder &b, Node &n) {
  const Record optional = recordOf(n[0]);
  Values components;
  for (auto [type, shape] : llvm::zip(n.attribute<mlir::ArrayAttr>("output_types"),
                                      n.attribute<mlir::ArrayAttr>("output_shapes"))) {
    LATHE_REQUIRE(isa<mlir::TypeAttr>(type), "its output_types are not types");
    const Spec wanted{dtypeOf(cast<mlir::TypeAttr>(type).getValue()), shapeIn(shape)};
    components.push_back(
        componentOf(b, fieldsUnder(optional, componentPrefix(components.size())), wanted));
  }
  return components;
}

} // namespace

Value makeVariantList(Builder &b, Value length) { return pack(b, {{kLength, length}}); }

Value variantListLength(Value list) {
  const Value length = recordOf(list)[kLength];
  LATHE_REQUIRE(length, "its input is no list of variants");
  return length;
}

Value withLength(Builder &b, Value list, Value length) {
  Record record = recordOf(list);
  record[kLength] = length;
  return pack(b, record);
}

Value shapeOfRecord(Builder &b, Value variants) {
  const Value length = recordOf(variants)[kLength];
  return length ? sizes(b, {length}) : b.ints({});
}

Value readVariant(Builder &b, Value list, Value index) {
  const Record record = recordOf(list);
  if (const Record whole = fieldsUnder(record, kWholeBatch); !whole.empty())
    return pack(b, raggedRow(b, whole, index));
  Record item;
  for (const auto &[name, items] : fieldsUnder(record, kItems))
    item[name] = readList(b, items, index);
  for (const auto &[name, pool] : fieldsUnder(record, kPool)) {
    const Spec declared = ListSpec::of(pool).declared;
    const Value count = readList(b, record.at(cat(kCounts, name)), index);
    const Value blank = makeList(b, declared.dtype, count, elementShape(b, declared.shape));
    item[name] = copyItems(b, pool, readList(b, record.at(cat(kStarts, name)), index), count, blank,
                           b.index(0));
  }
  return pack(b, item);
}

Value writeVariant(Builder &b, Value list, Value length, Value index, Value item) {
  Record record = recordOf(list);
  LATHE_REQUIRE(fieldsUnder(record, kWholeBatch).empty(),
                "the rows of a ragged tensor cannot be replaced");
  record[kLength] = length;
  auto write = [&](StringRef prefix, StringRef name, Value value) {
    Value &items = record[cat(prefix, name)];
    items = items ? resizeList(b, items, length, true) : makeList(b, dtypeOf(value), length);
    items = writeList(b, items, index, value);
  };
  for (const auto &[name, value] : recordOf(item)) {
    if (!isList(value)) {
      write(kItems, name, value);
      continue;
    }
    const Spec declared = ListSpec::of(value).declared;
    Value &pool = record[cat(kPool, name)];
    if (!pool)
      pool = makeList(b, declared.dtype, b.index(0), elementShape(b, declared.shape));
    const Value start = listLength(b, pool);
    const Value count = listLength(b, value);
    pool = copyItems(b, value, b.index(0), count, resizeList(b, pool, b.add(start, count), true),
                     start);
    write(kStarts, name, start);
    write(kCounts, name, count);
  }
  return pack(b, record);
}

void addOptionalOps(Operators &rows) {
  rows.add("OptionalFromValue OptionalNone", lowerOptional);
  rows.add("OptionalGetValue", lowerGetValue, "components*output_types");
  rows.add("OptionalHasValue", [](Builder &, Node &n) -> Values {
    const Value isPresent = recordOf(n[0])[kIsPresent];
    LATHE_REQUIRE(isPresent, "its input is no optional");
    return isPresent;
  });
}

} // namespace lathe::tf
