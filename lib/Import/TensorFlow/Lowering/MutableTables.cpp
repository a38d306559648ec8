// Hash tables that a checkpoint holds, or that a signature changes.
#include "Dialect/NN/Build/Arithmetic.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/TableOps.h"
#include "Import/Tables.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Sparse.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// On a table's handle: the keys that mark the free slots in its checkpoint.
constexpr llvm::StringLiteral kFreeKeys = "tf.free_keys";
/// On the reads that an insertion of constant keys starts from.
constexpr llvm::StringLiteral kBeforeSameKeys = "tf.before_same_keys";

/// A dense table's operands are its empty key and its deleted key.
Values lowerMutableTable(Builder &b, Node &n) {
  const Value handle = makeTableHandle(
      b, variableName(n.text("container", ""), n.text("shared_name", ""), layerOf(n.op)),
      n.dtype("key_dtype"),
      Spec{n.dtype("value_dtype"), shapeAttribute(n, "value_shape").value_or(Shape())});
  Operation *op = handle.getDefiningOp();
  op->setAttr(kIsMutable, b.ops.getUnitAttr());
  if (n.operands.empty())
    return handle;
  const Value free = b.stack(n.range(0), 0);
  LATHE_REQUIRE(isConstant(free) && rankOf(free) == 1, "its keys must be scalars");
  op->setAttr(kFreeKeys, toAttribute(cast<mlir::ShapedType>(free.getType()), constantValue(free)));
  return handle;
}

Columns without(Builder &b, const Columns &table, Value keys) {
  const Value count = b.cast(b.dim(keys, 0), DType::I64);
  const Value kept = placesOf(b, b.equal(b.make<FindOp>(keys, table.keys), count));
  return {b.gather(table.keys, kept), b.gather(table.values, kept)};
}

/// (table, keys, values). A lookup finds the first of equal keys, so the last one goes first.
Values lowerInsert(Builder &b, Node &n) {
  const Columns old = readTable(b, n[0]);
  if (isConstant(n[1]))
    for (const Value column : {old.keys, old.values})
      column.getDefiningOp()->setAttr(kBeforeSameKeys, b.ops.getUnitAttr());
  const Columns given = columnsOf(b, n[0], n[1], n[2]);
  const Expr count(b, b.dim(given.keys, 0));
  const Value backward = count - 1 - upTo(b, count);
  const Columns kept = without(b, old, given.keys);
  fillTable(b, n[0], b.concat({b.gather(given.keys, backward), kept.keys}, 0),
            b.concat({b.gather(given.values, backward), kept.values}, 0));
  return {};
}

Values lowerRemove(Builder &b, Node &n) {
  const Columns kept = without(b, readTable(b, n[0]), flatten(b, n[1]));
  fillTable(b, n[0], kept.keys, kept.values);
  return {};
}

struct Column {
  SmallVector<ReadVariableOp> reads;
  AssignVariableOp restored;
  SmallVector<AssignVariableOp> writes;
};

/// What was restored, in the shape that the reads have.
Value firstContent(Builder &b, Column &column) {
  const Spec spec = specOf(column.reads[0]);
  const Dims row = Dims(spec.dims()).drop_front();
  if (!column.restored)
    return b.constant(Tensor::zeros(spec.dtype, concatDims({Shape{0}, row})));
  const Tensor stored = constantValue(column.restored.getValue());
  LATHE_REQUIRE(stored.dtype() == spec.dtype && stored.rank() > 0 &&
                    stored.size() == stored.dim(0) * elementCount(row),
                "the table's column ", quote(column.restored.getVariable()), " is ", spec,
                ", but the checkpoint holds ", stored.spec());
  column.restored.erase();
  return b.constant(stored.reshaped(concatDims({stored.dim(0), row})));
}

/// If all that ever changes a column is one run of insertions of constant keys, which nothing looks
/// into, each run may start from the first content. Gives the read that it starts from, or null.
ReadVariableOp startOfSameInsertions(const Column &column) {
  const auto starts = llvm::filter_to_vector(
      column.reads, [](Operation *read) { return read->hasAttr(kBeforeSameKeys); });
  if (starts.empty() || starts.size() != column.writes.size())
    return nullptr;
  mlir::Block *block = starts.front()->getBlock();
  if (!llvm::all_of(starts, [&](Operation *read) { return read->getBlock() == block; }))
    return nullptr;
  for (Operation *read : column.reads)
    if (Operation *inBlock = block->findAncestorOpInBlock(*read);
        inBlock && !read->hasAttr(kBeforeSameKeys) && starts.front()->isBeforeInBlock(inBlock) &&
        inBlock->isBeforeInBlock(starts.back()))
      return nullptr;
  return starts.front();
}

void start(Builder &b, Column &column, Value content, bool repeats) {
  const Tensor elements = constantValue(content);
  AssignVariableOp::create(b.ops, b.location, b.constant(elements), column.reads[0].getVariable());
  if (ReadVariableOp read = repeats ? startOfSameInsertions(column) : nullptr) {
    mlir::OpBuilder ops(read);
    read.replaceAllUsesWith(Builder(ops, read.getLoc()).constant(elements));
    read.erase();
  }
}

} // namespace

void startMutableTables(ModuleOp module) {
  std::map<std::string, Column> columns;
  module.walk([&](ReadVariableOp read) {
    if (read->hasAttr(kIsMutable))
      columns[read.getVariable().str()].reads.push_back(read);
  });
  module.walk([&](AssignVariableOp write) {
    const auto found = columns.find(write.getVariable().str());
    if (found != columns.end() && write->hasAttr(kIsMutable))
      found->second.restored = write;
    else if (found != columns.end())
      found->second.writes.push_back(write);
  });
  for (auto &[name, keys] : columns) {
    StringRef table = name;
    if (!table.consume_back(kKeysSuffix))
      continue;
    const auto values = columns.find(cat(table, kValuesSuffix));
    const bool hasValues = values != columns.end();
    // The ops go before a mark of their own, as those that were restored are erased.
    auto ops = mlir::OpBuilder::atBlockBegin(&ensureInitializer(module).front());
    Builder b(ops, mlir::NameLoc::get(ops.getStringAttr(table)));
    ops.setInsertionPoint(b.index(0).getDefiningOp());
    Columns content{firstContent(b, keys), {}};
    content.values = hasValues ? firstContent(b, values->second) : content.keys;
    if (auto free = keys.reads[0]->getAttrOfType<mlir::ElementsAttr>(kFreeKeys))
      content = without(b, content, b.constant(free));
    // Whatever reads the values also reads the keys.
    const bool repeats = startOfSameInsertions(keys) != nullptr;
    start(b, keys, content.keys, repeats);
    if (hasValues)
      start(b, values->second, content.values, repeats);
  }
}

void addMutableTableOps(Operators &rows) {
  rows.add("MutableHashTable MutableHashTableV2 MutableHashTableOfTensors "
           "MutableHashTableOfTensorsV2 MutableDenseHashTable MutableDenseHashTableV2",
           lowerMutableTable);
  rows.add("LookupTableInsert LookupTableInsertV2", lowerInsert, "");
  rows.add("LookupTableRemoveV2", lowerRemove, "");
}

} // namespace lathe::tf
