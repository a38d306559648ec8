#include "Kernels/Products/Parts.h"
#include "Support/Parallel.h"

namespace lathe::kernels {
namespace {

/// Smaller weights stay in the cache as floats, and are faster so.
constexpr int64_t kLeastCompact = 1 << 16;
/// With more scales than one for this many weights, little would be saved.
constexpr int64_t kLeastBlock = 16;
/// A gemm would pack the weights again for each block of this many rows, so they are packed first.
constexpr int64_t kManyRows = 264;
constexpr size_t kMostPackedAtOnce = 24 << 20;

/// The depth over which a scale holds, or 0 if the weights should not stay quantized.
int64_t compactDepth(const Product &product, const Matrices &layout) {
  const std::optional<Quantization> &q = product.store->quantization;
  if (!q || q->storage != DType::I8 || product.weights.rank() != 2 ||
      product.weights.size() < kLeastCompact ||
      llvm::any_of(q->zeroPoints, [](int64_t zero) { return zero != 0; }))
    return 0;
  const int64_t blocks = q->grid.empty() ? 1 : q->grid[layout.depthStride == 1 ? 1 : 0];
  return layout.depth >= kLeastBlock * blocks ? layout.depth / blocks : 0;
}

} // namespace

RightSides::RightSides(const Product &given, Matrices matrices)
    : product(given), layout(std::move(matrices)), panelSize(vector::panelSize(layout.depth)) {
  const std::vector<Matrices::Part> &parts = layout.parts;
  WeightStore *store = product.store;
  if (!store)
    return;
  if (layout.columns > 1 && (blockDepth = compactDepth(product, layout))) {
    const Quantization &q = *store->quantization;
    nibbles = q.low >= -8 && q.high <= 7 && blockDepth % 2 == 0;
    packed = store->packed(WeightStore::Form::Compact,
                           [&](const auto &original) { return compact(original, q); });
    return;
  }
  packed = store->packed(WeightStore::Form::Panels, [&](const WeightStore::Original &original) {
    const int64_t lanes = vector::lanes();
    const int64_t count = vector::panelCount(layout.columns);
    Tensor panels(DType::F32, {static_cast<int64_t>(parts.size()), count, panelSize});
    for (size_t i = 0; i < parts.size(); ++i)
      parallelFor(count, std::max<int64_t>(16, grainFor(panelSize)), [&](int64_t s, int64_t end) {
        pack(original.weights.data<char>(), original.bias.data<float>(), parts[i], s * lanes,
             std::min(layout.columns, end * lanes) - s * lanes,
             panels.mutableData<float>() + (i * count + s) * panelSize);
      });
    return panels;
  });
}

void RightSides::pack(const char *weights, const float *bias, const Matrices::Part &part,
                      int64_t column, int64_t columns, float *panels) const {
  const int64_t start = part.offset + column * layout.columnStride;
  vector::packPanels({reinterpret_cast<const float *>(weights) + start, layout.depth,
                      layout.depthStride, columns, layout.columnStride},
                     bias && layout.addsBias ? bias + part.channel + column : nullptr, panels);
}

int64_t RightSides::compactPanelBytes() const {
  const int64_t floats = 1 + layout.depth / blockDepth;
  return vector::lanes() * (4 * floats + layout.depth / (nibbles ? 2 : 1));
}

Tensor RightSides::compact(const WeightStore::Original &original, const Quantization &q) const {
  const int64_t lanes = vector::lanes();
  const int64_t blocks = layout.depth / blockDepth;
  const int64_t columnBlocks = static_cast<int64_t>(q.scales.size()) / blocks;
  const int64_t panelBytes = compactPanelBytes();
  const int64_t perByte = nibbles ? 2 : 1;
  Tensor result = Tensor::zeros(DType::I8, {vector::panelCount(layout.columns), panelBytes});
  for (int64_t column = 0; column < layout.columns; ++column) {
    int8_t *to = result.mutableData<int8_t>() + column / lanes * panelBytes;
    const int8_t *from = original.weights.data<int8_t>() + column * layout.columnStride;
    const int64_t lane = column % lanes;
    const int64_t group = column / (layout.columns / columnBlocks);
    auto putFloat = [&](float value) {
      reinterpret_cast<float *>(std::exchange(to, to + 4 * lanes))[lane] = value;
    };
    putFloat(original.bias ? original.bias.data<float>()[column] : 0);
    for (int64_t block = 0; block < blocks; ++block) {
      putFloat(q.scales[layout.depthStride == 1 ? group * blocks + block
                                                : block * columnBlocks + group]);
      for (int64_t k = 0; k < blockDepth; k += perByte, to += lanes) {
        to[lane] =
            static_cast<int8_t>(nibbles ? (*from & 15) + 16 * from[layout.depthStride] : *from);
        from += perByte * layout.depthStride;
      }
    }
  }
  return result;
}

void RightSides::expand(int64_t column, int64_t columns, float *panels) const {
  const int64_t lanes = vector::lanes();
  const int8_t *from = packed.data<int8_t>() + column / lanes * compactPanelBytes();
  auto takeFloats = [&] {
    return reinterpret_cast<const float *>(std::exchange(from, from + 4 * lanes));
  };
  for (int64_t first = 0; first < columns; first += lanes) {
    panels = std::copy_n(takeFloats(), lanes, panels);
    for (int64_t k = 0; k < layout.depth; k += blockDepth, panels += blockDepth * lanes) {
      const float *scales = takeFloats();
      vector::expandWeights(from, nibbles, blockDepth, scales, panels);
      from += lanes * (nibbles ? blockDepth / 2 : blockDepth);
    }
  }
}

void RightSides::multiply(vector::Gemm &gemm, size_t part, Addresses at) const {
  const auto packNow = [&](int64_t column, int64_t columns, float *panels) {
    if (blockDepth)
      return expand(column, columns, panels);
    pack(at.get(Product::Weights), at.get<float>(Product::Bias), layout.parts[part], column,
         columns, panels);
  };
  gemm.columns = layout.columns;
  gemm.pack = packNow;
  if (packed && !blockDepth)
    gemm.panels = packed.data<float>() + part * packed.shape()[1] * panelSize;
  if (gemm.panels || gemm.rows <= kManyRows)
    return vector::gemm(gemm);
  const int64_t lanes = vector::lanes();
  const int64_t count = vector::panelCount(layout.columns);
  const size_t bytes = count * panelSize * sizeof(float);
  if (bytes > kMostPackedAtOnce)
    return vector::gemm(gemm);
  const Scratch panels(bytes);
  parallelFor(count, 16, [&](int64_t s, int64_t end) {
    packNow(s * lanes, std::min(layout.columns, end * lanes) - s * lanes,
            panels.as<float>() + s * panelSize);
  });
  gemm.panels = panels.as<float>();
  vector::gemm(gemm);
}

void RightSides::multiplyInto(vector::Gemm &gemm, size_t part, Addresses at, int64_t offset,
                              int64_t stride) const {
  const auto finish = [&](vector::Block block) {
    product.applyThen(block.words, block.rows, block.columns, stride);
  };
  if (product.then)
    gemm.finish = finish;
  const float *addend = at.get<float>(Product::Addend);
  gemm.addend = addend ? addend + offset : nullptr;
  gemm.clamp = product.clamp;
  gemm.result = at.get<float>(Product::Result) + offset;
  gemm.resultStride = stride;
  multiply(gemm, part, at);
}

} // namespace lathe::kernels
