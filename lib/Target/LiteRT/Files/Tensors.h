// A tensor's type, quantization, elements and sparsity, to and from a file.
#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Target/LiteRT/Files/Wire.h"

namespace lathe::tfl {

/// Reads the tensors of one subgraph.
struct TensorReader {
  MLIRContext *context;
  const Bytes &file;
  const wire::Model &model;
  const wire::SubGraph &subgraph;

  /// Scales on a float tensor are ignored, unless `storage` says what it really holds.
  [[nodiscard]] mlir::ShapedType typeOf(const wire::Tensor &tensor,
                                        std::optional<DType> storage = {}) const;
  /// The type of a constant or a variable, whose sizes are all known.
  [[nodiscard]] mlir::ShapedType storedTypeOf(const wire::Tensor &tensor) const;
  /// For a sparse tensor, the stored values as a vector.
  [[nodiscard]] mlir::ElementsAttr elementsOf(const wire::Tensor &tensor,
                                              mlir::ShapedType type) const;
};

int8_t storedTypeCodeOf(Type type);
/// A constant's buffer, and a bound on its size that is exact for numbers.
Bytes packElements(Value constant);
uint64_t packedSizeOf(Value constant);

/// Null for a type that is not quantized. Blockwise parameters are tensors of their own, which
/// `addTable` adds to the subgraph.
flatbuffers::Offset<wire::Quantization>
writeQuantization(flatbuffers::FlatBufferBuilder &builder, Type type,
                  function_ref<int32_t(const Tensor &)> addTable);

/// The attributes of a tfl.sparse: traversal_order, block_map, and for each level its dense size
/// (-1 if it is compressed), its segments and its indices.
SmallVector<mlir::NamedAttribute> readSparsity(mlir::Builder &make, const wire::Sparsity &sparsity);
flatbuffers::Offset<wire::Sparsity> writeSparsity(flatbuffers::FlatBufferBuilder &builder,
                                                  Operation *sparse);

} // namespace lathe::tfl
