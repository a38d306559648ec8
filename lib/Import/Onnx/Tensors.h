// ONNX's dtypes and stored tensors.
#pragma once

#include "Import/Reader.h"

namespace lathe::onnx {

/// Integers of under 8 bits are held one to a byte.
std::optional<DType> findStoredDType(int64_t dataType);
DType storedDType(int64_t dataType);
/// For those integers; else 0.
int narrowBitsOf(int64_t dataType);
/// Fields of `bits` bits, from the low end of each byte on.
Tensor unpackBits(StringRef packed, int bits, DType dtype, Dims shape);

struct StoredTensor {
  mlir::ElementsAttr elements;
  int narrowBits = 0;
};

/// Reads tensors in place, from the model's file or from those beside it.
class TensorStore {
public:
  TensorStore(MLIRContext *context, const ModelFile &file) : context(context), file(file) {}

  StoredTensor read(StringRef message);
  StoredTensor readSparse(StringRef message);
  [[nodiscard]] uint64_t externalBytes() const;

private:
  Bytes external(ArrayRef<std::string> entries);

  MLIRContext *context;
  const ModelFile &file;
  std::map<std::string, Bytes> opened;
};

} // namespace lathe::onnx
