// A microkernel multiplies the stored numbers. With a for the input and w for the weights,
//   sum((a - za) * (w - zw)) = sum(a * w) - za * sum(w) - zw * sum(a - za).
// A fixed za goes into the sums' starting values. The rest is a row's term times a column's.
#include "Kernels/Products/ByteProduct.h"

#include "Kernels/InstructionSet.h"
#include "Support/Parallel.h"

namespace lathe::kernels {
namespace {

using Input = micro::Microkernel::Input;
using llvm::divideCeilSigned;

/// The sums of so many rows stay in the first cache until they are finished.
constexpr int64_t kBlockRows = 48;
/// So many bytes of rows, and as many of weights, stay in the second.
constexpr int64_t kCachedBytes = 320 << 10;
/// Lists are read in whole vectors.
constexpr int64_t kSlack = vector::kMaxLanes * sizeof(float);

const micro::Microkernel *kernelFor(const Product &product) {
  const micro::Microkernel &best = microkernel();
  return product.hybrid && product.hybrid->blockDepth && best.forBlocks ? best.forBlocks : &best;
}

} // namespace

vector::RunCode runCodeOf(const float *in, int64_t count, bool asymmetric) {
  std::array<Interval, 8> parts;
  parts.fill({0, 0});
  const int64_t grain = std::max(grainFor(1), divideCeilSigned(count, std::ssize(parts)));
  parallelFor(count, grain, [&](int64_t first, int64_t last) {
    parts[first / grain] = vector::rangeOf(in + first, last - first);
  });
  return vector::runCodeFor({std::ranges::min(parts, {}, &Interval::low).low,
                             std::ranges::max(parts, {}, &Interval::high).high},
                            asymmetric);
}

ByteProduct::ByteProduct(const Product &given, Matrices matrices)
    : product(given), kernel(kernelFor(given)), layout(std::move(matrices)),
      blockDepth(given.hybrid ? given.hybrid->blockDepth : 0),
      paddedDepth(blockDepth ? layout.depth : kernel->paddedDepth(layout.depth)),
      rowBytes(
          static_cast<int64_t>(aligned(paddedDepth * (kernel->input == Input::Int16 ? 2 : 1)))),
      columnBytes(int64_t{4} * Weights +
                  micro::packedBytesPerColumn(*kernel, layout.depth, blockDepth)),
      partBytes(kernel->paddedWidth(layout.columns) * columnBytes) {
  // Rows a power of two apart would compete for one set of the cache.
  rowBytes += rowBytes % 512 == 0 ? 64 : 0;
  const bool isSigned = product.hybrid || product.integers->input.isSigned;
  inputShift = (kernel->input == Input::UInt8 ? 128 : 0) - (isSigned ? 0 : 128);
  if (product.integers)
    hasWeightZeros = llvm::any_of(product.integers->weightZeros, [&](int32_t zero) {
      return zero != (product.weights.dtype == DType::I8 ? 0 : 128);
    });
  if (!product.store)
    return;
  const auto packAll = [&](const WeightStore::Original &original) {
    const int64_t panels = divideCeilSigned(layout.columns, kernel->width);
    Tensor all(DType::I8, std::ssize(layout.parts) * partBytes + kSlack);
    parallelFor(std::ssize(layout.parts) * panels, grainFor(kernel->width * layout.depth / 4),
                [&](int64_t i, int64_t last) {
                  for (; i < last; ++i) {
                    const int64_t column = i % panels * kernel->width;
                    pack(original.weights.data<char>(), original.bias.data<char>(),
                         layout.parts[i / panels], column,
                         all.mutableData<char>() + i / panels * partBytes + column * columnBytes);
                  }
                });
    return all;
  };
  packed = product.store->packed(WeightStore::Form::Bytes, packAll,
                                 product.integers ? product.integers->input.zero + inputShift
                                                  : INT32_MAX);
  if (product.hybrid)
    product.hybrid->scales = {};
}

void ByteProduct::pack(const char *weights, const char *bias, const Matrices::Part &part,
                       int64_t column, char *panel) const {
  const int64_t columns = std::min(kernel->width, layout.columns - column);
  const int64_t width = kernel->paddedWidth(columns);
  const int64_t channel = part.channel + column;
  const bool isSigned = product.weights.dtype == DType::I8;
  const float *scales = product.hybrid ? product.hybrid->scales.data<float>() +
                                             channel * product.hybrid->scales.dim(1)
                                       : nullptr;
  auto *const header = reinterpret_cast<uint32_t *>(panel);
  std::fill_n(header, Weights * width, 0);
  micro::pack(*kernel,
              {weights + part.offset + column * layout.columnStride, columns, layout.columnStride,
               layout.depth, layout.depthStride, isSigned, blockDepth, scales},
              panel + width * Weights * 4, header + Terms * width);
  if (bias && layout.addsBias)
    std::memcpy(header + (product.hybrid ? Bias : Start) * width, bias + 4 * channel, 4 * columns);
  if (product.hybrid) {
    std::memcpy(header + Scales * width, scales, blockDepth ? 0 : 4 * columns);
    return;
  }
  for (int64_t c = 0; c < columns; ++c) {
    uint32_t &term = header[Terms * width + c];
    header[Start * width + c] -= (product.integers->input.zero + inputShift) * term;
    term = product.integers->weightZeros[channel + c] - (isSigned ? 0 : 128);
  }
}

/// A code's zero is the row's term.
void ByteProduct::prepare(const Rows &rows, int64_t first, int64_t count, Prepared to) const {
  const bool isWide = kernel->input == Input::Int16;
  const int64_t stride = isWide ? rowBytes / 2 : rowBytes;
  const Scratch narrow(isWide ? count * stride : 0);
  char *const bytes = isWide ? narrow.as<char>() : to.rows;
  if (!product.hybrid || rows.codes)
    vector::gatherRows(rows.bytes, first, count, inputShift ? 0x80 : 0, bytes, stride);
  else
    vector::roundRows(
        {reinterpret_cast<const float *>(rows.bytes.first) + first * rows.bytes.stride, count,
         layout.depth, rows.bytes.stride},
        product.hybrid->asymmetric, inputShift == 0, to.codes, bytes, stride);
  for (int64_t r = 0; r < count && product.hybrid; ++r) {
    if (rows.codes)
      to.codes[r] = rows.codes[(first + r) / rows.perCode];
    to.codes[r].zero += inputShift;
  }
  for (int64_t r = 0; r < count && hasWeightZeros; ++r) {
    const uint32_t flip = kernel->input == Input::UInt8 ? 0 : 0x80;
    uint32_t sum = -layout.depth * (product.integers->input.zero + inputShift + flip);
    for (int64_t k = 0; k < layout.depth; ++k)
      sum += static_cast<uint8_t>(bytes[r * stride + k]) ^ flip;
    to.codes[r].zero = static_cast<int32_t>(sum);
  }
  if (isWide)
    vector::widen(bytes, {}, reinterpret_cast<int16_t *>(to.rows), count * stride);
}

void ByteProduct::multiplyPanel(Prepared prepared, int64_t first, int64_t count, int64_t column,
                                const char *panel, const char *next, Finish finish) const {
  const int64_t columns = std::min(kernel->width, layout.columns - column);
  const int64_t width = kernel->paddedWidth(columns);
  const Scratch sums(kernel->paddedRows(2 * kBlockRows) * width * sizeof(float) + kSlack);
  for (int64_t row = 0, rows = 0; row < count; row += rows) {
    rows = count - row < 3 * kBlockRows / 2 ? count - row : kBlockRows;
    kernel->multiply({prepared.rows + row * rowBytes, rowBytes, rows, paddedDepth, width,
                      panel + width * Weights * 4, blockDepth,
                      reinterpret_cast<const int32_t *>(panel), sums.as<void>(),
                      row + rows == count ? next : nullptr});
    const auto *terms = reinterpret_cast<const uint32_t *>(panel) + Terms * width;
    for (int64_t r = 0; r < rows && hasWeightZeros; ++r)
      for (int64_t c = 0; c < width; ++c)
        sums.as<uint32_t>()[r * width + c] -= prepared.codes[row + r].zero * terms[c];
    finish({first + row, rows, column, columns, sums.as<float>(), width},
           reinterpret_cast<const float *>(panel), prepared.codes + row);
  }
}

void ByteProduct::forBlocks(const Rows &rows, size_t part, Addresses at, Finish finish) const {
  const int64_t total = rows.bytes.count;
  const int64_t panels = divideCeilSigned(layout.columns, kernel->width);
  const int64_t panelBytes = kernel->width * columnBytes;
  const int64_t rowWork = layout.columns * (layout.depth + 32);
  const int64_t threads = std::max<int64_t>(total, 16) * rowWork < (1 << 20) ? 1 : threadCount();
  const ThreadLimit limit(threads);
  const bool isCached = packed && partBytes <= kCachedBytes;

  // The loops in here are parallel only if the one around them is not.
  const auto multiplyRows = [&](int64_t first, int64_t count, int64_t sharers) {
    const int64_t room = count + kernel->rowStep;
    const Scratch scratch(room * (rowBytes + sizeof(vector::RunCode)));
    const auto from = [&](int64_t row) {
      return Prepared{scratch.as<char>() + row * rowBytes,
                      reinterpret_cast<vector::RunCode *>(scratch.as<char>() + room * rowBytes) +
                          row};
    };
    parallelFor(
        count, std::max(divideCeilSigned(count, sharers), grainFor(layout.depth / 4)),
        [&](int64_t row, int64_t last) { prepare(rows, first + row, last - row, from(row)); });
    // If the panels do not go around evenly, each is shared by rows.
    const int64_t slices =
        panels < 4 * sharers && panels % sharers != 0 && count >= 8 * sharers ? sharers : 1;
    const int64_t height = kernel->paddedRows(divideCeilSigned(count, slices));
    parallelFor(slices * panels, sharers == 1 ? panels : divideCeilSigned(panels, 8 * sharers),
                [&](int64_t i, int64_t last) {
                  const Scratch fresh(packed ? 0 : panelBytes + kSlack);
                  for (; i < last; ++i) {
                    const int64_t row = i / panels * height;
                    const int64_t column = i % panels * kernel->width;
                    const char *panel =
                        packed ? packed.data<char>() + part * partBytes + column * columnBytes
                               : fresh.as<char>();
                    if (!packed)
                      pack(at.get(Product::Weights), at.get(Product::Bias), layout.parts[part],
                           column, fresh.as<char>());
                    multiplyPanel(
                        from(row), first + row, std::min(height, count - row), column, panel,
                        packed && (!isCached || first == 0) ? panel + panelBytes : nullptr, finish);
                  }
                });
  };

  // Each block of rows takes all the weights again, which is cheap only if they stay in the cache.
  const int64_t most =
      isCached ? kBlockRows
               : std::clamp<int64_t>(kCachedBytes / rowBytes, 2 * kBlockRows, 16 * kBlockRows);
  int64_t blocks = std::max<int64_t>(1, (total + most / 2) / most);
  if (blocks >= threads && (isCached || blocks >= 4 * threads))
    blocks = divideCeilSigned(blocks, threads) * threads;
  const int64_t height = std::min(total, divideCeilSigned(total, 6 * blocks) * 6);
  if (blocks >= threads && blocks % threads == 0)
    return parallelFor(total, height,
                       [&](int64_t first, int64_t last) { multiplyRows(first, last - first, 1); });
  for (int64_t first = 0; first < total; first += height)
    multiplyRows(first, std::min(height, total - first), threads);
}

void ByteProduct::multiply(const Rows &rows, size_t part, Addresses at,
                           function_ref<void(const vector::Block &)> finish) const {
  forBlocks(rows, part, at, [&](const vector::Block &block, auto, auto) { finish(block); });
}

void ByteProduct::multiplyInto(const Rows &rows, size_t part, Addresses at, int64_t offset,
                               int64_t stride) const {
  forBlocks(rows, part, at,
            [&](vector::Block block, const float *header, const vector::RunCode *codes) {
              const int64_t start = offset + block.row * stride + block.column;
              if (product.integers) {
                block.column += layout.parts[part].channel;
                return vector::rescale(block, product.integers->rescale,
                                       at.get(Product::Result) + start, stride);
              }
              const float *addend = at.get<float>(Product::Addend);
              float *out = at.get<float>(Product::Result) + start;
              vector::scaleSums(block,
                                {codes, header + Terms * block.stride,
                                 blockDepth ? nullptr : header + Scales * block.stride,
                                 header + Bias * block.stride, addend ? addend + start : nullptr,
                                 product.clamp},
                                out, stride);
              product.applyThen(out, block.rows, block.columns, stride);
            });
}

} // namespace lathe::kernels
