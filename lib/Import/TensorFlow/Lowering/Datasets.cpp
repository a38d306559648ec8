// tf.data pipelines that end in a reduction, as a loop that pulls one element at a time.
#include "Dialect/NN/Build/Lists.h"
#include "Import/Importer.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Kernels/UnaryKind.h"

namespace lathe::tf {
namespace {

using namespace nn;

Values join(std::initializer_list<ValueRange> parts) {
  Values all;
  for (const ValueRange part : parts)
    llvm::append_range(all, part);
  return all;
}

/// A dataset is only noted, as an opaque op, until a reduction asks for its elements.
Values lowerDataset(Builder &b, Node &n) {
  auto op = OpaqueOp::create(b.ops, b.location, b.type({DType::Variant, Shape()}), n.range(0),
                             n.op->getName().stripDialect(),
                             b.ops.getStringAttr("a dataset can only be reduced"), false);
  for (const mlir::NamedAttribute attribute : n.op->getAttrs())
    if (!op->getInherentAttr(attribute.getName()))
      op->setAttr(attribute.getName(), attribute.getValue());
  return op.getResult(0);
}

/// One stage of a pipeline. Its position is a few values, which loops carry.
class Iterator {
public:
  /// Takes an element and what was carried so far, and gives what is carried on.
  using Consumer = function_ref<Values(ValueRange element, ValueRange carried)>;

  struct Stage {
    Value found;
    Values position;
    Values carried;
  };

  Iterator(Builder &b, Value dataset, Importer &importer)
      : b(b), n(stageOf(dataset), stageOf(dataset).getInputs(), importer),
        kind(stageOf(dataset).getSource()) {
    if (kind == "RangeDataset")
      start = b.reshape(n[0], Dims());
    else if (kind == "TensorSliceDataset" || kind == "TensorDataset")
      start = b.index(0);
    else
      for (const Value input : kind == "ZipDataset" ? n.range(0) : n.range(0, 1))
        start.append(inputs.emplace_back(b, input, importer).start);
    if (kind == "TakeDataset" || kind == "SkipDataset")
      start.push_back(b.reshape(n[1], Dims()));
  }

  /// Hands the next element to `consume`, if there is one.
  Stage next(ValueRange position, ValueRange carried, Consumer consume) {
    if (kind == "RangeDataset")
      return nextInRange(position[0], carried, consume);
    if (inputs.empty())
      return nextSlice(position[0], carried, consume);
    if (kind == "ZipDataset")
      return nextZipped(0, {}, position, carried, consume);
    if (kind == "FilterDataset")
      return nextFiltered(position, carried, consume);
    if (kind == "TakeDataset")
      return nextTaken(position, carried, consume);
    if (kind == "SkipDataset")
      return nextUnskipped(position, carried, consume);
    if (kind.starts_with("BatchDataset"))
      return nextBatch(position, carried, consume);
    if (!kind.contains("MapDataset"))
      return inputs[0].next(position, carried, consume);
    // The last input of a parallel map is its number of threads.
    const ValueRange captured = ValueRange(n.operands).drop_front().drop_back(kind != "MapDataset");
    return inputs[0].next(position, carried, [&](ValueRange element, ValueRange values) {
      return consume(call(b, n, "f", join({element, captured})), values);
    });
  }

  /// Pulls elements until there are no more, or until `goesOn` says no to what is carried.
  Stage pull(ValueRange position, ValueRange carried, Consumer consume,
             function_ref<Value(ValueRange)> goesOn = {}) {
    auto test = [&](ValueRange all) {
      return goesOn ? b.binary(Binary::And, all[0], goesOn(split(all).carried)) : all[0];
    };
    return split(
        n.importer.loop(b, flatten({flag(true), position, carried}), test, [&](ValueRange all) {
          const Stage step = split(all);
          return flatten(next(step.position, step.carried, consume));
        }));
  }

  Values start;

private:
  static OpaqueOp stageOf(Value dataset) {
    auto op = dataset.getDefiningOp<OpaqueOp>();
    const Operator *row = op ? operators().find(op.getSource()) : nullptr;
    LATHE_REQUIRE(row && row->lower == lowerDataset,
                  "its dataset is of a kind that is not supported");
    return op;
  }

  static Values flatten(const Stage &step) {
    return join({step.found, step.position, step.carried});
  }

  [[nodiscard]] Stage split(ValueRange all) const {
    return {all[0], all.slice(1, start.size()), all.drop_front(1 + start.size())};
  }

  Value flag(bool value) { return b.scalar(DType::Bool, value); }

  Values consumeIf(Value condition, ValueRange carried, function_ref<Values()> consume) {
    return n.importer.branch(b, condition, consume, [&] { return Values(carried); });
  }

  Stage nextInRange(Value number, ValueRange carried, Consumer consume) {
    const Value found = b.select(b.less(n[2], 0.0), b.less(n[1], number), b.less(number, n[1]));
    auto types = n.attribute<mlir::ArrayAttr>("output_types");
    auto type = types.size() == 1 ? dyn_cast<mlir::TypeAttr>(types[0]) : nullptr;
    LATHE_REQUIRE(type, "a range has elements of one dtype");
    return {found, b.add(number, n[2]), consumeIf(found, carried, [&] {
              return consume(b.cast(number, dtypeOf(type.getValue())), carried);
            })};
  }

  Stage nextSlice(Value index, ValueRange carried, Consumer consume) {
    const bool isWhole = kind == "TensorDataset";
    const Value found = b.less(index, isWhole ? b.index(1) : b.dim(n[0], 0));
    return {found, b.add(index, 1), consumeIf(found, carried, [&] {
              Values element;
              for (const Value tensor : n.operands)
                element.push_back(isWhole ? tensor : b.gather(tensor, index));
              return consume(element, carried);
            })};
  }

  /// Asks the inputs from `first` on. Each is asked only if the one before it had an element.
  Stage nextZipped(size_t first, ValueRange element, ValueRange position, ValueRange carried,
                   Consumer consume) {
    if (first == inputs.size())
      return {flag(true), {}, consume(element, carried)};
    const size_t own = inputs[first].start.size();
    const size_t later = position.size() - own;
    const Stage step = inputs[first].next(
        position.take_front(own), flatten({flag(false), position.drop_front(own), carried}),
        [&](ValueRange part, ValueRange all) {
          return flatten(nextZipped(first + 1, join({element, part}), all.slice(1, later),
                                    all.drop_front(1 + later), consume));
        });
    const ValueRange all = step.carried;
    return {all[0], join({step.position, all.slice(1, later)}), all.drop_front(1 + later)};
  }

  Stage nextFiltered(ValueRange position, ValueRange carried, Consumer consume) {
    const Stage step = inputs[0].pull(
        position, join({flag(false), carried}),
        [&](ValueRange element, ValueRange all) {
          const Values verdict = call(b, n, "predicate", join({element, n.range(1)}));
          LATHE_REQUIRE(verdict.size() == 1, "a filter gives ", verdict.size(), " values");
          const Value passes = asCondition(b, verdict[0]);
          return join({passes, consumeIf(passes, all.drop_front(),
                                         [&] { return consume(element, all.drop_front()); })});
        },
        [&](ValueRange all) { return b.unary(Unary::Not, all[0]); });
    return {step.carried[0], step.position, ValueRange(step.carried).drop_front()};
  }

  /// The position ends with how many are left to take; a negative count never reaches 0.
  Stage nextTaken(ValueRange position, ValueRange carried, Consumer consume) {
    const Value left = position.back();
    return split(consumeIf(b.binary(Binary::NotEqual, left, 0.0),
                           flatten({flag(false), position, carried}), [&] {
                             Stage step = inputs[0].next(position.drop_back(), carried, consume);
                             step.position.push_back(b.sub(left, 1));
                             return flatten(step);
                           }));
  }

  Stage nextUnskipped(ValueRange position, ValueRange carried, Consumer consume) {
    const Stage skipped = inputs[0].pull(
        position.drop_back(), position.back(),
        [&](ValueRange, ValueRange left) -> Values { return b.sub(left[0], 1); },
        [&](ValueRange left) { return b.binary(Binary::NotEqual, left[0], 0.0); });
    Stage step = inputs[0].next(skipped.position, carried, consume);
    step.position.append(skipped.carried);
    return step;
  }

  Stage nextBatch(ValueRange position, ValueRange carried, Consumer consume) {
    const Value size = b.asInts(n[1]);
    Values lists;
    for (const Attribute type : n.attribute<mlir::ArrayAttr>("output_types")) {
      LATHE_REQUIRE(isa<mlir::TypeAttr>(type), "its output_types are not dtypes");
      lists.push_back(makeList(b, dtypeOf(cast<mlir::TypeAttr>(type).getValue()), size));
    }
    const Stage filled = inputs[0].pull(
        position, join({b.index(0), lists}),
        [&](ValueRange element, ValueRange all) {
          Values next = b.add(all[0], 1);
          for (auto [list, item] : llvm::zip(all.drop_front(), element))
            next.push_back(writeList(b, list, all[0], item));
          return next;
        },
        [&](ValueRange all) { return b.less(all[0], size); });
    const Value count = filled.carried[0];
    const Value dropsRest = n.optional(2) ? asCondition(b, n[2]) : flag(false);
    const Value found = b.select(dropsRest, b.equal(count, size), b.less(0.0, count));
    return {found, filled.position, consumeIf(found, carried, [&] {
              Values batch;
              for (const Value list : llvm::drop_begin(filled.carried))
                batch.push_back(readList(
                    b, uniformValue(dropsRest) == 1 ? list : resizeList(b, list, count), {}));
              return consume(batch, carried);
            })};
  }

  Builder &b;
  Node n;
  StringRef kind;
  std::vector<Iterator> inputs;
};

Values lowerReduce(Builder &b, Node &n) {
  const size_t count = n.op->getNumResults();
  const Values captured = n.range(1 + count);
  Iterator elements(b, n[0], n.importer);
  return elements
      .pull(elements.start, n.range(1, count),
            [&](ValueRange element, ValueRange state) {
              const Values next = call(b, n, "f", join({state, element, captured}));
              LATHE_REQUIRE(next.size() == count, "its function gives ", next.size(), " values");
              return next;
            })
      .carried;
}

} // namespace

void addDatasetOps(Operators &rows) {
  rows.add("RangeDataset TensorSliceDataset TensorDataset MapDataset ParallelMapDataset "
           "ParallelMapDatasetV2 FilterDataset BatchDataset BatchDatasetV2 TakeDataset SkipDataset "
           "ZipDataset PrefetchDataset OptionsDataset ModelDataset",
           lowerDataset);
  rows.add("ReduceDataset", lowerReduce, "components*output_types");
}

} // namespace lathe::tf
