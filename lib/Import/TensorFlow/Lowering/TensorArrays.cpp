// TF1's TensorArray and Stack. Each is a list among the importer's locals, which its handle names.
// The `flow` that TensorFlow passes from op to op only orders them.
#include "Import/Importer.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Lists.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// What a handle stands for. It is kept on the op that makes the handle.
struct Array {
  static constexpr llvm::StringLiteral kFields = "tf.array";

  static Array of(const Node &n) {
    auto fields = variableOf(n[0])->getAttrOfType<mlir::DenseI64ArrayAttr>(kFields);
    LATHE_REQUIRE(fields && fields.size() == 3 && fields[0] < std::ssize(n.importer.locals),
                  "it is not known which array is meant");
    return {fields[0], fields[1], fields[2] != 0};
  }

  Value handle(Builder &b) const {
    auto op = HandleOp::create(b.ops, b.location, b.type({DType::Resource, Shape()}),
                               cat("array ", slot), b.ops.getNoneType());
    op->setAttr(kFields, b.ops.getDenseI64ArrayAttr({slot, forwardSlot, grows}));
    return op;
  }

  [[nodiscard]] bool isGradient() const { return slot != forwardSlot; }
  [[nodiscard]] WriteMode mode() const { return {grows, isGradient()}; }

  int64_t slot;
  /// The array of which this one holds a gradient; otherwise its own slot.
  int64_t forwardSlot;
  bool grows;
};

Value &listOf(const Node &n) { return n.importer.locals[Array::of(n).slot]; }

/// The names under which gradients of arrays are taken anywhere in the model.
SmallVector<StringRef> gradientSources(const Node &n) {
  llvm::SetVector<StringRef> sources;
  n.op->getParentOfType<ModuleOp>().walk([&](Operation *op) {
    if (auto source = op->getAttrOfType<mlir::StringAttr>("source");
        source && op->getName().stripDialect().starts_with("TensorArrayGrad"))
      sources.insert(source);
  });
  return SmallVector<StringRef>(sources.getArrayRef());
}

Value declare(Builder &b, const Node &n, Value list, bool grows, size_t gradients) {
  const int64_t slot = std::ssize(n.importer.locals);
  n.importer.locals.resize(slot + 1 + gradients, list);
  return Array{slot, slot, grows}.handle(b);
}

/// The gradients' lists are made here too, as they are often first asked for inside a loop.
Values lowerArray(Builder &b, Node &n) {
  const Value list =
      makeList(b, n.dtype("dtype"), n[0], elementShape(b, shapeAttribute(n, "element_shape")));
  return {declare(b, n, list, n.flag("dynamic_size"), gradientSources(n).size()),
          b.scalar(DType::F32, 0)};
}

Values lowerGradient(Builder &b, Node &n) {
  const Array forward = Array::of(n);
  LATHE_REQUIRE(!forward.isGradient(), "a second derivative of a TensorArray is not supported");
  const SmallVector<StringRef> sources = gradientSources(n);
  const int64_t slot = forward.slot + 1 + (llvm::find(sources, n.text("source")) - sources.begin());
  LATHE_REQUIRE(slot < std::ssize(n.importer.locals), "its input is no TensorArray");
  if (Value &list = n.importer.locals[slot]; forward.grows)
    list = resizeList(b, list, listLength(b, listOf(n)), true);
  return {Array{slot, forward.slot, false}.handle(b), n[1]};
}

Values lowerRead(Builder &b, Node &n) {
  const Array array = Array::of(n);
  Value shape = elementShape(b, shapeAttribute(n, "element_shape"));
  if (array.isGradient()) {
    const Value forward = readList(b, n.importer.locals[array.forwardSlot], n[1]);
    shape = b.slice(b.shape(forward), 0, rankOf(n[1]), -1);
  }
  return readList(b, listOf(n), n[1], shape);
}

/// (handle, x, y, flow), where `Change` makes the new list of x and y.
template <Value (*Change)(Builder &, Value, Value, Value, WriteMode)>
Values lowerChange(Builder &b, Node &n) {
  const Value changed = Change(b, listOf(n), n[1], n[2], Array::of(n).mode());
  listOf(n) = changed;
  return n[3];
}

Values lowerConcat(Builder &b, Node &n) {
  std::optional<Shape> shape = shapeAttribute(n, "element_shape_except0");
  if (shape)
    shape->insert(shape->begin(), kDynamic);
  return concatItems(b, listOf(n), shape);
}

Values lowerPush(Builder &b, Node &n) {
  listOf(n) = appendToList(b, listOf(n), n[1]);
  return n[1];
}

Values lowerPop(Builder &b, Node &n) {
  const Values popped = popItem(b, listOf(n), {});
  listOf(n) = popped[0];
  return popped[1];
}

} // namespace

void addTensorArrayOps(Operators &rows) {
  rows.add("TensorArrayV3", lowerArray, "handle flow");
  rows.add("TensorArrayGradV3", lowerGradient, "grad_handle flow_out");
  rows.add("TensorArrayReadV3 TensorArrayGatherV3", lowerRead);
  rows.add("TensorArrayWriteV3", lowerChange<writeItem>);
  rows.add("TensorArrayScatterV3", lowerChange<scatterItems>);
  rows.add("TensorArraySplitV3", lowerChange<splitIntoItems>);
  rows.add("TensorArrayConcatV3", lowerConcat, "value lengths");
  rows.add("TensorArraySizeV3",
           [](Builder &b, Node &n) -> Values { return listLength(b, listOf(n)); });
  rows.add("StackV2 Stack", [](Builder &b, Node &n) -> Values {
    return declare(b, n, makeList(b, n.dtype("elem_type"), b.index(0)), true, 0);
  });
  rows.add("StackPushV2 StackPush", lowerPush);
  rows.add("StackPopV2 StackPop", lowerPop);
  rows.add(
      "TensorArrayCloseV3 StackCloseV2 StackClose", [](Builder &, Node &) { return Values(); }, "");
}

} // namespace lathe::tf
