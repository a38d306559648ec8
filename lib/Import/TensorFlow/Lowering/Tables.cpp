// Hash tables, and the vocabulary files that fill them.
#include "Import/Tables.h"

#include "Import/TensorFlow/Lowering/Families.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// On a constant: the path that it holds is one of the model's own assets.
constexpr llvm::StringLiteral kIsAsset = "tf.is_asset";
constexpr int64_t kWholeLine = -2;
constexpr int64_t kLineNumber = -1;

Values lowerTable(Builder &b, Node &n) {
  return makeTableHandle(
      b, variableName(n.text("container", ""), n.text("shared_name", ""), layerOf(n.op)),
      n.dtype("key_dtype"), Spec{n.dtype("value_dtype"), Shape()});
}

Values lowerAsset(Builder &b, Node &n) {
  const Value path = b.constant(Tensor::ofStrings({}, {n.text("path").str()}));
  path.getDefiningOp()->setAttr(kIsAsset, b.ops.getUnitAttr());
  return path;
}

/// TF2 passes an asset's path through a variable.
Value lastAssigned(Value value) {
  auto read = value.getDefiningOp<ReadVariableOp>();
  for (Operation *op = read; op; op = op->getPrevNode())
    if (auto write = dyn_cast<AssignVariableOp>(op);
        write && write.getVariable() == read.getVariable())
      return write.getValue();
  return value;
}

/// A model may name any path, but only its own files may end up in the output.
Bytes openAsset(Value path) {
  path = lastAssigned(path);
  LATHE_REQUIRE(isConstant(path) && path.getDefiningOp()->hasAttr(kIsAsset),
                "its vocabulary file is not among the assets of a SavedModel");
  return mapFile(std::string(constantValue(path).data<std::string_view>()[0]));
}

Tensor parseFields(std::vector<std::string> fields, DType dtype) {
  const int64_t count = std::ssize(fields);
  if (dtype == DType::String)
    return Tensor::ofStrings(count, std::move(fields));
  Shape integers(count);
  std::vector<double> reals(count);
  for (auto [i, field] : llvm::enumerate(fields)) {
    StringRef text = StringRef(field).trim();
    text.consume_front("+");
    LATHE_REQUIRE(isFloat(dtype) ? !text.getAsDouble(reals[i])
                                 : !text.getAsInteger(10, integers[i]),
                  "line ", i + 1, " of its vocabulary has ", quote(field), ", which is no ", dtype);
  }
  return isFloat(dtype) ? Tensor::ofDoubles(dtype, count, reals)
                        : Tensor::ofInts(dtype, count, integers);
}

Tensor columnOf(ArrayRef<std::string> lines, int64_t column, const Node &n, DType dtype) {
  if (column == kLineNumber) {
    const int64_t first = n.integer("offset", 0);
    return Tensor::ofInts(dtype, std::ssize(lines), iota(first, addDims(first, std::ssize(lines))));
  }
  std::vector<std::string> fields;
  for (const StringRef line : lines) {
    SmallVector<StringRef> parts;
    line.split(parts, n.text("delimiter", "\t").take_front());
    LATHE_REQUIRE(column >= kWholeLine && column < std::ssize(parts), "line ", fields.size() + 1,
                  " of its vocabulary has no column ", column);
    fields.push_back((column == kWholeLine ? line : parts[column]).str());
  }
  return parseFields(std::move(fields), dtype);
}

Values lowerTextFile(Builder &b, Node &n) {
  const Bytes file = openAsset(n[1]);
  const int64_t promised = n.integer("vocab_size", -1);
  std::vector<std::string> lines;
  for (StringRef rest = file.view, line; !rest.empty() && std::ssize(lines) != promised;) {
    std::tie(line, rest) = rest.split('\n');
    std::erase(lines.emplace_back(line), '\r');
    LATHE_REQUIRE(!lines.back().empty(), "line ", lines.size(), " of its vocabulary is empty");
  }
  LATHE_REQUIRE(promised < 0 || std::ssize(lines) == promised, "its vocabulary has ",
                counted(lines.size(), "line"), ", not ", promised);
  HandleOp table = variableOf(n[0]);
  fillTable(b, n[0],
            b.constant(columnOf(lines, n.integer("key_index"), n, dtypeOf(table.getContent()))),
            b.constant(columnOf(lines, n.integer("value_index"), n, tableValueOf(n[0]).dtype)));
  return {};
}

} // namespace

void addTableOps(Operators &rows) {
  rows.add("HashTableV2 HashTable", lowerTable);
  rows.add("LookupTableImportV2 LookupTableImport InitializeTableV2 InitializeTable",
           lowerTableImport, "");
  rows.add("InitializeTableFromTextFileV2 InitializeTableFromTextFile", lowerTextFile, "");
  rows.add("LookupTableFindV2 LookupTableFind", lowerTableFind);
  rows.add("LookupTableSizeV2 LookupTableSize", lowerTableSize);
  rows.add(kAssetOp, lowerAsset);
}

} // namespace lathe::tf
