#include "Import/TensorFlow/Lowering/Records.h"

#include "Dialect/NN/Build/Lists.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Import/Importer.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// On a bundle.
constexpr llvm::StringLiteral kFieldNames = "tf.fields";
constexpr llvm::StringLiteral kTensorField = "=tensor ";
constexpr llvm::StringLiteral kListField = "=list ";

Value blankOf(Builder &b, Type type) {
  if (isList(type)) {
    const Spec declared = ListSpec::of(type).declared;
    return makeList(b, declared.dtype, b.index(0), elementShape(b, declared.shape));
  }
  Shape shape = specOf(type).shape.value_or(Shape());
  llvm::replace(shape, kDynamic, int64_t{1});
  return b.fill(b.ints(shape), dtypeOf(type), 0);
}

/// The fields of each record among some values, on any path.
class Schema {
public:
  /// Thrown when a path has a field that the paths built before it lack.
  struct Grown {};

  /// Calls `build` until all paths agree.
  Values settle(Builder &b, function_ref<Values()> build) {
    while (true) {
      isInUse = false;
      try {
        return restore(b, build());
      } catch (const Grown &) {
        continue;
      }
    }
  }

  Values flatten(Builder &b, ValueRange values) {
    if (const bool wasInUse = std::exchange(isInUse, true); learn(values) && wasInUse)
      throw Grown();
    Values flat;
    for (auto [i, value] : llvm::enumerate(values)) {
      if (!places.contains(i)) {
        flat.push_back(value);
        continue;
      }
      // What could not be imported has no fields, but must still block the model.
      if (!isTyped(value))
        OpaqueOp::create(b.ops, b.location, mlir::TypeRange(), value, "a variant", nullptr, true);
      Record record = isTyped(value) ? recordOf(value) : Record();
      for (const auto &[name, type] : places[i])
        flat.push_back(record[name] ? record[name] : blankOf(b, type));
    }
    return flat;
  }

  Values restore(Builder &b, ValueRange flat) const {
    Values values;
    for (auto next = flat.begin(); next != flat.end() || places.contains(values.size());) {
      const auto place = places.find(values.size());
      Record record;
      if (place != places.end())
        for (const std::string &name : llvm::make_first_range(place->second))
          record[name] = *next++;
      values.push_back(place == places.end() ? *next++ : pack(b, record));
    }
    return values;
  }

private:
  static bool isTyped(Value value) { return findDType(value.getType()).has_value(); }

  /// Whether there was a new field.
  bool learn(ValueRange values) {
    bool grows = false;
    for (auto [i, value] : llvm::enumerate(values))
      if (isRecord(value) || (places.contains(i) && isTyped(value)))
        for (const auto &[name, field] : recordOf(value))
          grows |= places[i].try_emplace(name, field.getType()).second;
    return grows;
  }

  std::map<size_t, std::map<std::string, Type>> places;
  bool isInUse = false;
};

} // namespace

bool isRecord(Value value) {
  return value.getDefiningOp() && value.getDefiningOp()->hasAttr(kFieldNames);
}

std::string listField(DType dtype) { return cat(kListField, dtype); }

bool isTensorField(StringRef name) { return name.starts_with(kTensorField); }

Record recordOf(Value value) {
  if (isList(value))
    return {{listField(ListSpec::of(value).declared.dtype), value}};
  if (!isRecord(value)) {
    LATHE_REQUIRE(isData(dtypeOf(value)),
                  "it is not known what this variant holds; it must be made inside the signature");
    return {{cat(kTensorField, dtypeOf(value), " ", hasRank(value) ? rankOf(value) : -1), value}};
  }
  Record record;
  auto names = value.getDefiningOp()->getAttrOfType<mlir::ArrayAttr>(kFieldNames);
  for (auto [name, part] : llvm::zip(names.getAsValueRange<mlir::StringAttr>(), partsOf(value)))
    record[name.str()] = part;
  return record;
}

Value pack(Builder &b, const Record &record) {
  LATHE_REQUIRE(!record.empty(), "the variant that it reads holds nothing");
  const auto &[first, value] = *record.begin();
  if (record.size() == 1 && (isTensorField(first) || first.starts_with(kListField)))
    return value;
  const Value packed = bundle(b, llvm::to_vector_of<Value>(llvm::make_second_range(record)));
  packed.getDefiningOp()->setAttr(kFieldNames, b.ops.getStrArrayAttr(llvm::to_vector_of<StringRef>(
                                                   llvm::make_first_range(record))));
  return packed;
}

Record fieldsUnder(const Record &record, StringRef prefix) {
  Record fields;
  for (const auto &[name, value] : record)
    if (StringRef rest = name; rest.consume_front(prefix))
      fields[rest.str()] = value;
  return fields;
}

void addUnder(Record &record, StringRef prefix, const Record &fields) {
  for (const auto &[name, value] : fields)
    record[cat(prefix, name)] = value;
}

void refuseRecordOutputs(ModuleOp module) {
  for (FuncOp function : signaturesOf(module))
    for (auto [port, value] : llvm::zip(outputsOf(function), function.front().back().getOperands()))
      LATHE_REQUIRE(!isRecord(value), "the output ", quote(port.name),
                    " is a variant; return the tensors that it holds");
}

Values branchWithRecords(Builder &b, Node &n, Value condition, function_ref<Values()> then,
                         function_ref<Values()> otherwise) {
  Schema schema;
  return schema.settle(b, [&] {
    return n.importer.branch(
        b, condition, [&] { return schema.flatten(b, then()); },
        [&] { return schema.flatten(b, otherwise()); });
  });
}

Values loopWithRecords(Builder &b, Node &n, function_ref<Value(ValueRange)> condition,
                       function_ref<Values(ValueRange)> body) {
  Schema schema;
  return schema.settle(b, [&] {
    return n.importer.loop(
        b, schema.flatten(b, n.operands),
        [&](ValueRange flat) { return condition(schema.restore(b, flat)); },
        [&](ValueRange flat) { return schema.flatten(b, body(schema.restore(b, flat))); });
  });
}

} // namespace lathe::tf
