// Ragged tensors as variants, in which form map_fn takes and gives their rows. Each is a record of
// its values and of the int32 row lengths of each ragged axis.
#include "Dialect/NN/IR/ListOps.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Lists.h"
#include "Import/TensorFlow/Lowering/Ragged.h"
#include "Import/TensorFlow/Lowering/Variants.h"

namespace lathe::tf {
namespace {

using namespace nn;

constexpr const char *kValues = "values";
/// A field of a whole tensor, in a branch where the row that is read has no values.
constexpr const char *kRowIsEmpty = "row is empty";

std::string lengthsField(size_t level) { return cat("lengths ", level); }

/// The lengths from the outermost axis inward, and then the values.
Values levelsOf(Record ragged) {
  LATHE_REQUIRE(ragged[kValues], "its input holds no ragged tensor");
  Values levels;
  while (const Value lengths = ragged[lengthsField(levels.size())])
    levels.push_back(lengths);
  levels.push_back(ragged[kValues]);
  return levels;
}

Record raggedOf(ValueRange levels) {
  Record ragged{{kValues, levels.back()}};
  for (auto [level, lengths] : llvm::enumerate(levels.drop_back()))
    ragged[lengthsField(level)] = lengths;
  return ragged;
}

/// (splits..., values)
Values lowerToVariant(Builder &b, Node &n) {
  LATHE_REQUIRE(!n.operands.empty(), "it has no values");
  Values levels = n.range(0);
  for (Value &splits : llvm::drop_end(levels))
    splits = lengthsOf(b, b.asInts(splits));
  if (!n.flag("batched_input"))
    return pack(b, raggedOf(levels));
  Record rows{{kLength, b.dim(levels[0], 0)}};
  addUnder(rows, kWholeBatch, raggedOf(levels));
  return pack(b, rows);
}

/// The levels of the ragged tensor whose rows are the items of `lists`.
Values stackRows(Builder &b, const Values &lists, int64_t raggedRank) {
  if (raggedRank == 0)
    return readList(b, lists.back(), {});
  Values levels;
  for (const Value list : lists) {
    const Values joined = concatItems(b, list, std::nullopt);
    if (levels.empty())
      levels.push_back(b.asInts(joined[1]));
    levels.push_back(joined[0]);
  }
  return levels;
}

Values lowerFromVariant(Builder &b, Node &n) {
  const Record record = recordOf(n[0]);
  const int64_t raggedRank = n.integer("output_ragged_rank");
  const Record whole = record.contains(kLength) ? fieldsUnder(record, kWholeBatch) : record;
  Values levels = whole.empty() ? stackRows(b, levelsOf(fieldsUnder(record, kItems)), raggedRank)
                                : levelsOf(whole);
  LATHE_REQUIRE(std::ssize(levels) == raggedRank + 1, "its input has ", levels.size() - 1,
                " ragged axes, not ", raggedRank);
  for (Value &lengths : llvm::drop_end(levels))
    lengths = b.cast(splitsOf(b, lengths), n.dtype("Tsplits", DType::I64));
  return levels;
}

/// (gradients, splits, the shape of the values)
Values lowerVariantGradient(Builder &b, Node &n) {
  const Record record = recordOf(n[0]);
  if (const Record items = fieldsUnder(record, kItems); !items.empty())
    return b.reshape(concatItems(b, levelsOf(items).back(), std::nullopt)[0], n[2]);
  return levelsOf(record.contains(kLength) ? fieldsUnder(record, kWholeBatch) : record).back();
}

/// Where row `index` starts and ends in each level below the first.
Values boundsOfRow(Builder &b, const Values &levels, Value index) {
  Values all;
  Value bounds = b.add(index, b.ints({0, 1}));
  for (const Value lengths : llvm::drop_end(levels))
    all.push_back(bounds = b.gather(splitsOf(b, lengths), bounds));
  return all;
}

Value sliceBetween(Builder &b, Value x, Value bounds) {
  const Value first = elementOf(b, bounds, 0);
  return sliceAlong(b, x, 0, first, b.sub(elementOf(b, bounds, 1), first));
}

/// The places, among a loop's values, of a ragged tensor and of the index at which it is read.
using RowRead = std::pair<unsigned, unsigned>;

SmallVector<RowRead> rowReadsOf(const Node &loop, ValueRange values) {
  auto name = loop.op->getAttrOfType<mlir::FlatSymbolRefAttr>("body");
  if (!name || llvm::none_of(values, isRecord))
    return {};
  auto body = mlir::SymbolTable::lookupNearestSymbolFrom<FuncOp>(loop.op, name);
  if (!body || body.getNumArguments() != values.size())
    return {};
  SmallVector<RowRead> reads;
  for (const mlir::BlockArgument list : body.getArguments()) {
    const Value whole = values[list.getArgNumber()];
    if (!isRecord(whole) || !recordOf(whole).contains(cat(kWholeBatch, lengthsField(0))))
      continue;
    const auto users = llvm::filter_to_vector(list.getUsers(), [](Operation *user) {
      return user->getName().stripDialect() == "TensorListGetItem" && user->getNumOperands() > 1;
    });
    if (users.size() == 1 && llvm::is_contained(body.getArguments(), users[0]->getOperand(1)))
      reads.emplace_back(list.getArgNumber(),
                         cast<mlir::BlockArgument>(users[0]->getOperand(1)).getArgNumber());
  }
  return reads;
}

Values branchOnRows(Builder &b, Node &n, const Values &values, ArrayRef<RowRead> reads,
                    function_ref<Values(ValueRange)> body) {
  if (reads.empty())
    return body(values);
  const auto [list, index] = reads.front();
  Record record = recordOf(values[list]);
  const Value length = b.gather(record.at(cat(kWholeBatch, lengthsField(0))), values[index]);
  const Value isEmpty = b.equal(length, 0.0);
  record[cat(kWholeBatch, kRowIsEmpty)] = isEmpty;
  auto onEmptyRow = [&] {
    Values marked = values;
    marked[list] = pack(b, record);
    Values results = branchOnRows(b, n, marked, reads.drop_front(), body);
    LATHE_REQUIRE(!b.ops.getBlock()
                       ->walk([](OpaqueOp) { return mlir::WalkResult::interrupt(); })
                       .wasInterrupted(),
                  "it takes no empty row");
    llvm::replace(results, marked[list], values[list]);
    return results;
  };
  auto onAnyRow = [&] { return branchOnRows(b, n, values, reads.drop_front(), body); };
  try {
    return branchWithRecords(b, n, isEmpty, onEmptyRow, onAnyRow);
  } catch (const Error &) {
    // The source fails on an empty row too.
    return onAnyRow();
  }
}

} // namespace

Values iterateOverRows(Builder &b, Node &n, ValueRange values,
                       function_ref<Values(ValueRange)> body) {
  // Each doubles the body.
  constexpr size_t kMostBranches = 3;
  return branchOnRows(b, n, values,
                      ArrayRef<RowRead>(rowReadsOf(n, values)).take_front(kMostBranches), body);
}

Record raggedRow(Builder &b, const Record &whole, Value index) {
  const Values levels = levelsOf(whole);
  if (levels.size() == 1)
    return raggedOf(b.gather(levels[0], index));
  Values row;
  if (whole.contains(kRowIsEmpty)) {
    for (const Value inner : llvm::drop_begin(levels))
      row.push_back(b.fill(sizes(b, {int64_t{0}, sizesOf(b, inner, 1)}), dtypeOf(inner), 0));
    return raggedOf(row);
  }
  for (auto [inner, bounds] : llvm::zip(llvm::drop_begin(levels), boundsOfRow(b, levels, index)))
    row.push_back(sliceBetween(b, inner, bounds));
  return raggedOf(row);
}

// A loop's gradient starts from zeros like the whole tensor, and adds a list of one row at a time.
Value sumOfRaggedRows(Builder &b, ValueRange lists) {
  constexpr const char *kRefusal = "sums of optionals and of lists of lists are not supported";
  Record sum = recordOf(lists[0]);
  const Record whole = fieldsUnder(sum, kWholeBatch);
  LATHE_REQUIRE(whole.contains(lengthsField(0)), kRefusal);
  Value &values = sum[cat(kWholeBatch, kValues)];
  for (const Value list : lists.drop_front()) {
    const Value items = recordOf(list)[cat(kItems, kValues)];
    auto write = items ? items.getDefiningOp<ListWriteOp>() : nullptr;
    LATHE_REQUIRE(write && !ListSpec::of(write.getList()).written, kRefusal);
    const Value start = elementOf(b, boundsOfRow(b, levelsOf(whole), write.getIndex()).back(), 0);
    const Value end = b.add(start, b.dim(write.getItem(), 0));
    values = b.add(values, padAlong(b, write.getItem(), 0, start, b.sub(b.dim(values, 0), end)));
  }
  return pack(b, sum);
}

void addRaggedVariantOps(Operators &rows) {
  rows.add("RaggedTensorToVariant", lowerToVariant);
  rows.add("RaggedTensorToVariantGradient", lowerVariantGradient);
  rows.add("RaggedTensorFromVariant", lowerFromVariant,
           "output_nested_splits*output_ragged_rank output_dense_values");
}

} // namespace lathe::tf
