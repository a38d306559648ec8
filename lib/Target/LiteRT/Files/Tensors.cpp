#include "Target/LiteRT/Files/Tensors.h"

#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Target/LiteRT/Files/Strings.h"
#include "Target/LiteRT/Operators.h"
#include "Tensor/Packing.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/Endian.h"

namespace lathe::tfl {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

/// A tensor type with several numbers in a byte.
struct Packed {
  int code;
  DType dtype;
  unsigned bits;
};

constexpr auto kPacked =
    std::to_array<Packed>({{17, DType::I8, 4}, {19, DType::I8, 2}, {20, DType::U8, 4}});

const Packed *findPacked(int code) {
  const Packed *found = llvm::find_if(kPacked, [&](const Packed &p) { return p.code == code; });
  return found == kPacked.end() ? nullptr : found;
}

const Packed *findPacked(Type type) {
  auto element = dyn_cast<mlir::quant::QuantizedType>(mlir::getElementTypeOrSelf(type));
  const Packed *found = llvm::find_if(kPacked, [&](const Packed &p) {
    return element && p.dtype == nn::dtypeOf(type) &&
           p.bits == element.getStorageTypeIntegralWidth();
  });
  return found == kPacked.end() ? nullptr : found;
}

Tensor tableAt(const TensorReader &reader, int64_t index) {
  const wire::Tensor &table = element(reader.subgraph.tensors(), index, "tensor");
  const DType dtype = dtypeOfTensorType(table.type());
  LATHE_REQUIRE(isFloat(dtype) || isInteger(dtype), "its scales or zero points are ", dtype);
  return Tensor::over(dtype, intsOf(table.shape()),
                      bufferAt(reader.file, reader.model, table.buffer()));
}

void readBlocks(const TensorReader &reader, const wire::Blockwise &blocks, Dims shape,
                kernels::Quantization &result) {
  Shape block = intsOf(blocks.block_shape());
  if (block.empty() && !shape.empty()) {
    block.assign(shape.size(), 1);
    block.back() = blocks.block_size();
  }
  LATHE_REQUIRE(
      llvm::equal(shape, block, [](int64_t a, int64_t b) { return a > 0 && b > 0 && a % b == 0; }),
      "blocks of ", show(block), " do not suit its shape ", show(shape));
  for (auto [whole, part] : llvm::zip(shape, block))
    result.grid.push_back(whole / part);
  result.scales = tableAt(reader, blocks.scales()).cast(DType::F32).values<float>().vec();
  result.zeroPoints.assign(result.scales.size(), 0);
  if (blocks.zero_points() >= 0)
    result.zeroPoints = Dims(tableAt(reader, blocks.zero_points()).toInts()).vec();
}

mlir::ShapedType typeWithShape(const TensorReader &reader, const wire::Tensor &tensor, Dims shape,
                               std::optional<DType> storage) {
  LATHE_REQUIRE(!tensor.external_buffer(), "its data is in another file, which is not supported");
  const Packed *packed = findPacked(tensor.type());
  DType dtype = packed ? packed->dtype : dtypeOfTensorType(tensor.type());
  const wire::Quantization *stored = tensor.quantization();
  const wire::Blockwise *blocks = stored ? stored->details_as_Blockwise() : nullptr;
  LATHE_REQUIRE(!stored || blocks || stored->details_type() == wire::Scheme::NONE,
                "its scheme of quantization is not supported");
  const bool hasScales = blocks || (stored && countOf(stored->scale()) > 0);
  if (hasScales && isFloat(dtype) && storage)
    dtype = *storage;
  LATHE_REQUIRE(hasScales || !packed, "it has ", packed->bits,
                "-bit numbers without scales, which is not supported");
  if (!hasScales || !isInteger(dtype) || dtype == DType::U64)
    return nn::typeOf(reader.context, {dtype, Shape(shape)});

  const auto bits = static_cast<int64_t>(packed ? packed->bits : 8 * sizeOf(dtype));
  kernels::Quantization result{dtype, isSigned(dtype) ? llvm::minIntN(bits) : 0,
                               isSigned(dtype) ? llvm::maxIntN(bits)
                                               : static_cast<int64_t>(llvm::maxUIntN(bits))};
  if (blocks) {
    readBlocks(reader, *blocks, shape, result);
    return nn::quantizedType(reader.context, result, shape);
  }
  result.scales.assign(stored->scale()->begin(), stored->scale()->end());
  // The vector may lack the alignment of its elements.
  if (const auto *zeros = stored->zero_point())
    for (size_t i = 0; i < zeros->size(); ++i)
      result.zeroPoints.push_back(llvm::support::endian::read64le(zeros->Data() + 8 * i));
  if (result.zeroPoints.size() == 1)
    result.zeroPoints.resize(result.scales.size(), result.zeroPoints[0]);
  if (result.scales.size() > 1) {
    // The bias of a depthwise convolution may name the axis of its weights.
    const auto rank = static_cast<int64_t>(shape.size());
    const int64_t axis = rank == 1 ? 0 : resolveAxis(stored->quantized_dimension(), rank);
    LATHE_REQUIRE(shape[axis] == result.scales.size(), "it has ", result.scales.size(),
                  " scales for axis ", axis, " of ", show(shape));
    result.grid.assign(rank, 1);
    result.grid[axis] = shape[axis];
  }
  return nn::quantizedType(reader.context, result, shape);
}

template <typename Work>
auto about(const wire::Tensor &tensor, Work work) {
  return within(cat("the tensor ", quote(textOf(tensor.name()))), work);
}

Shape readInts(wire::Ints type, const void *table) {
  if (table && type == wire::Ints::Ints32)
    return intsOf(static_cast<const wire::Ints32 *>(table)->values());
  if (table && type == wire::Ints::Ints16)
    return intsOf(static_cast<const wire::Ints16 *>(table)->values());
  if (table && type == wire::Ints::Ints8)
    return intsOf(static_cast<const wire::Ints8 *>(table)->values());
  return {};
}

template <typename T>
Offset<flatbuffers::Vector<T>> writeAs(FlatBufferBuilder &builder, Attribute ints) {
  const Dims values = cast<mlir::DenseI64ArrayAttr>(ints).asArrayRef();
  return builder.CreateVector(std::vector<T>(values.begin(), values.end()));
}

/// In the narrowest type that holds them.
std::pair<wire::Ints, Offset<void>> writeInts(FlatBufferBuilder &builder, Attribute ints) {
  const Dims values = cast<mlir::DenseI64ArrayAttr>(ints).asArrayRef();
  const int64_t largest = values.empty() ? 0 : *llvm::max_element(values);
  if (largest <= UINT8_MAX)
    return {wire::Ints::Ints8, wire::CreateInts8(builder, writeAs<uint8_t>(builder, ints)).Union()};
  if (largest <= UINT16_MAX)
    return {wire::Ints::Ints16,
            wire::CreateInts16(builder, writeAs<uint16_t>(builder, ints)).Union()};
  return {wire::Ints::Ints32, wire::CreateInts32(builder, writeAs<int32_t>(builder, ints)).Union()};
}

Offset<wire::Blockwise> writeBlocks(FlatBufferBuilder &builder, const kernels::Quantization &q,
                                    Dims shape, function_ref<int32_t(const Tensor &)> addTable) {
  // LiteRT's kernel reads float16 scales.
  const Tensor exact = Tensor::ofDoubles(DType::F32, q.grid, llvm::to_vector_of<double>(q.scales));
  const Tensor halves = exact.cast(DType::F16);
  const int32_t scales = addTable(halves.cast(DType::F32).raw() == exact.raw() ? halves : exact);
  const int32_t zeros = llvm::all_of(q.zeroPoints, [](int64_t zero) { return zero == 0; })
                            ? -1
                            : addTable(Tensor::ofInts(DType::I32, q.grid, q.zeroPoints));
  std::vector<int32_t> block;
  for (auto [whole, count] : llvm::zip(shape, q.grid))
    block.push_back(static_cast<int32_t>(whole / count));
  const bool alongRows = shape.drop_back() == Dims(q.grid).drop_back();
  return wire::CreateBlockwiseDirect(builder, scales, zeros, block.back(),
                                     alongRows ? nullptr : &block);
}

} // namespace

mlir::ShapedType TensorReader::typeOf(const wire::Tensor &tensor,
                                      std::optional<DType> storage) const {
  Shape shape =
      intsOf(countOf(tensor.shape_signature()) ? tensor.shape_signature() : tensor.shape());
  llvm::replace(shape, int64_t{-1}, kDynamic);
  return about(tensor, [&] { return typeWithShape(*this, tensor, shape, storage); });
}

mlir::ShapedType TensorReader::storedTypeOf(const wire::Tensor &tensor) const {
  return about(tensor, [&] { return typeWithShape(*this, tensor, intsOf(tensor.shape()), {}); });
}

mlir::ElementsAttr TensorReader::elementsOf(const wire::Tensor &tensor,
                                            mlir::ShapedType type) const {
  const Bytes bytes = bufferAt(file, model, tensor.buffer());
  LATHE_REQUIRE(!bytes.view.empty() || type.getNumElements() == 0 || tensor.sparsity(),
                "the tensor ", quote(textOf(tensor.name())), " is read before it is written");
  return about(tensor, [&] {
    const DType dtype = nn::dtypeOf(type);
    const Packed *packed = findPacked(type);
    if (tensor.sparsity()) {
      LATHE_REQUIRE(isNumeric(dtype) && !packed, "its dtype cannot be sparse");
      const Shape count{static_cast<int64_t>(bytes.view.size() / sizeOf(dtype))};
      return nn::toAttribute(nn::typeOf(context, {dtype, count}), bytes);
    }
    LATHE_REQUIRE(!packed || bytes.view.size() == packedSize(type.getNumElements(), packed->bits),
                  "its ", counted(bytes.view.size(), "byte"), " do not suit the shape ",
                  show(type.getShape()));
    return dtype == DType::String
               ? nn::toAttribute(type, unpackStrings(type.getShape(), bytes.view))
               : nn::toAttribute(type, bytes);
  });
}

int8_t storedTypeCodeOf(Type type) {
  const Packed *packed = findPacked(type);
  return static_cast<int8_t>(packed ? packed->code : tensorTypeOf(nn::dtypeOf(type)));
}

Bytes packElements(Value constant) {
  const Tensor tensor = nn::constantValue(constant);
  if (const Packed *packed = findPacked(constant.getType()))
    return packBits(tensor, packed->bits).bytes();
  return tensor.dtype() == DType::String ? packStrings(tensor) : tensor.bytes();
}

uint64_t packedSizeOf(Value constant) {
  const int64_t count = elementCount(nn::shapeOf(constant));
  if (const Packed *packed = findPacked(constant.getType()))
    return packedSize(count, packed->bits);
  const DType dtype = nn::dtypeOf(constant);
  return dtype == DType::String ? packElements(constant).view.size() : count * sizeOf(dtype);
}

Offset<wire::Quantization> writeQuantization(FlatBufferBuilder &builder, Type type,
                                             function_ref<int32_t(const Tensor &)> addTable) {
  if (!nn::isQuantized(type))
    return 0;
  const kernels::Quantization q = nn::quantizationOf(type);
  if (isa<mlir::quant::UniformQuantizedSubChannelType>(mlir::getElementTypeOrSelf(type)))
    return wire::CreateQuantization(
        builder, 0, 0, 0, 0, wire::Scheme::Blockwise,
        writeBlocks(builder, q, nn::specOf(type).dims(), addTable).Union());
  const auto axis = q.grid.empty() ? 0 : llvm::max_element(q.grid) - q.grid.begin();
  return wire::CreateQuantizationDirect(builder, nullptr, nullptr, &q.scales, &q.zeroPoints,
                                        wire::Scheme::NONE, 0, static_cast<int32_t>(axis));
}

SmallVector<mlir::NamedAttribute> readSparsity(mlir::Builder &make,
                                               const wire::Sparsity &sparsity) {
  Shape sizes;
  SmallVector<Attribute> segments;
  SmallVector<Attribute> indices;
  for (size_t i = 0; i < countOf(sparsity.levels()); ++i) {
    const wire::Level &level = *sparsity.levels()->Get(i);
    sizes.push_back(level.is_compressed() ? -1 : level.dense_size());
    segments.push_back(
        make.getDenseI64ArrayAttr(readInts(level.segments_type(), level.segments())));
    indices.push_back(make.getDenseI64ArrayAttr(readInts(level.indices_type(), level.indices())));
  }
  return {{"traversal_order", make.getDenseI64ArrayAttr(intsOf(sparsity.traversal_order()))},
          {"block_map", make.getDenseI64ArrayAttr(intsOf(sparsity.block_map()))},
          {"dense_sizes", make.getDenseI64ArrayAttr(sizes)},
          {"segments", make.getArrayAttr(segments)},
          {"indices", make.getArrayAttr(indices)}};
}

Offset<wire::Sparsity> writeSparsity(FlatBufferBuilder &builder, Operation *sparse) {
  std::vector<Offset<wire::Level>> levels;
  for (auto [size, segments, indices] :
       llvm::zip(sparse->getAttrOfType<mlir::DenseI64ArrayAttr>("dense_sizes").asArrayRef(),
                 sparse->getAttrOfType<mlir::ArrayAttr>("segments"),
                 sparse->getAttrOfType<mlir::ArrayAttr>("indices"))) {
    if (size >= 0) {
      levels.push_back(wire::CreateLevel(builder, false, static_cast<int32_t>(size)));
      continue;
    }
    const auto [segmentsType, storedSegments] = writeInts(builder, segments);
    const auto [indicesType, storedIndices] = writeInts(builder, indices);
    levels.push_back(wire::CreateLevel(builder, true, 0, segmentsType, storedSegments, indicesType,
                                       storedIndices));
  }
  const auto order = writeAs<int32_t>(builder, sparse->getAttr("traversal_order"));
  const auto blockMap = writeAs<int32_t>(builder, sparse->getAttr("block_map"));
  return wire::CreateSparsity(builder, order, blockMap, builder.CreateVector(levels));
}

} // namespace lathe::tfl
