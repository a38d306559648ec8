#pragma once

#include "Kernels/Microkernels/Microkernel.h"
#include "Kernels/Products/Parts.h"
#include "Kernels/Vector/Hybrid.h"

namespace lathe::kernels {

/// How a run of floats is rounded, found on the thread pool.
vector::RunCode runCodeOf(const float *in, int64_t count, bool asymmetric);

/// The matrices of a product in integers or of a hybrid one, as right sides for a microkernel.
class ByteProduct {
public:
  struct Rows {
    vector::ByteRows bytes;
    /// For a hybrid product, how each `perCode` rows were rounded. If it is null they are still
    /// floats, in one segment.
    const vector::RunCode *codes = nullptr;
    int64_t perCode = 0;
  };

  ByteProduct(const Product &product, Matrices matrices);

  /// Finishes the product as it says, into the elements of the result from `offset` on.
  void multiplyInto(const Rows &rows, size_t part, Addresses at, int64_t offset,
                    int64_t stride) const;
  /// For a product in integers: gives `finish` the int32 sums, a block at a time.
  void multiply(const Rows &rows, size_t part, Addresses at,
                function_ref<void(const vector::Block &)> finish) const;

  Product product;

private:
  /// The lists that come before a panel's weights, with 4 bytes for each column.
  enum Header : uint8_t { Start, Terms, Scales, Bias, Weights };
  /// Some rows as the microkernel takes them, each with a code.
  struct Prepared {
    char *rows;
    vector::RunCode *codes;
  };
  using Finish =
      function_ref<void(const vector::Block &, const float *header, const vector::RunCode *)>;

  void pack(const char *weights, const char *bias, const Matrices::Part &part, int64_t column,
            char *panel) const;
  void prepare(const Rows &rows, int64_t first, int64_t count, Prepared to) const;
  void forBlocks(const Rows &rows, size_t part, Addresses at, Finish finish) const;
  void multiplyPanel(Prepared prepared, int64_t first, int64_t count, int64_t column,
                     const char *panel, const char *next, Finish finish) const;

  const micro::Microkernel *kernel;
  Matrices layout;
  int64_t blockDepth, paddedDepth, rowBytes, columnBytes, partBytes;
  /// What the microkernel sees of an input byte is `inputShift` more than is stored.
  int32_t inputShift;
  bool hasWeightZeros = false;
  /// Absent if the weights are packed while they are used.
  Tensor packed;
};

} // namespace lathe::kernels
