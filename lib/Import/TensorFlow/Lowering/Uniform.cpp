// The UniformQuantized ops. Their qint tensors are plain integers, with parameters beside them.
#include "Import/TensorFlow/Lowering/Uniform.h"

#include "Dialect/NN/Build/StoredNumbers.h"
#include "google/protobuf/io/coded_stream.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// The type of a tensor like `x` whose scales and zero points are the operands from `first` on.
Type typeFor(const Node &n, Value x, DType storage, size_t first, StringRef side) {
  LATHE_REQUIRE(isConstant(n[first]) && isInteger(storage) && sizeOf(storage) <= 4,
                "its scales must be constant");
  kernels::Quantization q{storage, n.integer(cat(side, "quantization_min_val")),
                          n.integer(cat(side, "quantization_max_val"))};
  LATHE_REQUIRE(q.low < q.high && q.high > 0 && llvm::isInt<32>(q.low) && llvm::isInt<32>(q.high),
                "its range is empty");
  q.scales = constantValue(n[first]).cast(DType::F32).values<float>().vec();
  llvm::append_range(q.zeroPoints, n.constantInts(first + 1, "its zero points"));
  LATHE_REQUIRE(llvm::all_of(q.scales, [](float scale) { return scale > 0; }),
                "its scales must be positive");
  if (const int64_t axis = n.integer(cat(side, "quantization_axis"), -1); axis >= 0) {
    q.grid.assign(rankOf(x), 1);
    q.grid[resolveAxis(axis, rankOf(x))] = std::ssize(q.scales);
  }
  const Type type = quantizedType(x.getContext(), q, shapeOf(x));
  LATHE_REQUIRE(dtypeOf(type) == storage, "its range does not suit ", storage);
  return type;
}

Value reals(Builder &b, const Node &n, size_t i, size_t first, StringRef side) {
  return dequantize(b, withQuantizedType(b, n[i], typeFor(n, n[i], dtypeOf(n[i]), first, side)));
}

Value rounded(Builder &b, const Node &n, Value x, DType storage, size_t first, StringRef side) {
  return storedOf(b, quantize(b, x, typeFor(n, x, storage, first, side)));
}

/// The axes of the input, the weights and the result, each in nn's order.
std::array<Shape, 3> layoutsOf(const Node &n, int64_t rank) {
  std::array<Shape, 3> orders;
  orders.fill(concatDims({{0}, iota(2, rank), {1}}));
  const StringRef message = n.text("dimension_numbers", "");
  if (message.empty())
    return orders;
  // Three fields for each: the batch or input channels, the channels, and the spatial axes.
  std::array<Shape, 9> fields;
  google::protobuf::io::CodedInputStream in(message.bytes_begin(),
                                            static_cast<int>(message.size()));
  while (const uint32_t tag = in.ReadTag()) {
    uint64_t value = 0;
    LATHE_REQUIRE(tag / 8 - 1 < fields.size() && in.ReadVarint64(&value),
                  "its layout is malformed");
    if (tag % 8 == 0)
      fields[tag / 8 - 1].push_back(static_cast<int64_t>(value));
    for (uint64_t axis = 0; tag % 8 != 0 && value-- > 0 && in.ReadVarint64(&axis);)
      fields[tag / 8 - 1].push_back(static_cast<int64_t>(axis));
  }
  auto only = [&](size_t i) { return fields[i].empty() ? 0 : fields[i].back(); };
  for (size_t i = 0; i < 3; ++i) {
    orders[i] = concatDims({only(3 * i + (i == 1)), fields[3 * i + 2], only(3 * i + (i != 1))});
    LATHE_REQUIRE(std::ranges::is_permutation(orders[i], iota(0, rank)), "its layout is malformed");
  }
  return orders;
}

Value convolve(Builder &b, const Node &n, Value x, Value weights) {
  const int64_t rank = rankOf(x);
  LATHE_REQUIRE(rank >= 3, "it has no spatial axis");
  auto list = [&](StringRef name) {
    const Shape given = n.ints(name, Shape());
    return given.empty() ? Shape(rank - 2, 1) : given;
  };
  LATHE_REQUIRE(elementCount(list("lhs_dilation")) == 1 && n.integer("batch_group_count", 1) == 1,
                "a dilated input and batch groups are not supported");
  const std::array<Shape, 3> orders = layoutsOf(n, rank);
  x = b.transpose(x, orders[0]);
  if (n.text("padding") == "EXPLICIT") {
    LATHE_REQUIRE(n.ints("explicit_padding").size() == 2 * (rank - 2),
                  "its padding does not suit its input");
    x = b.pad(x, concatDims({{0, 0}, n.ints("explicit_padding"), {0, 0}}));
  }
  const Value y = b.make<ConvOp>(x, b.transpose(weights, orders[1]), Value(),
                                 list("window_strides"), list("rhs_dilation"),
                                 n.text("padding") == "SAME" ? Padding::Same : Padding::Valid);
  return b.transpose(y, inversePermutation(orders[2]));
}

Value dot(Builder &b, const Node &, Value x, Value y) { return b.matmul(x, y); }
Value add(Builder &b, const Node &, Value x, Value y) { return b.add(x, y); }

template <Value (*Compute)(Builder &, const Node &, Value, Value)>
Values lowerOnBoth(Builder &b, Node &n) {
  const Value x = reals(b, n, 0, 2, "lhs_");
  return rounded(b, n, Compute(b, n, x, reals(b, n, 1, 4, "rhs_")), DType::I32, 6, "output_");
}

Values lowerHybridConvolution(Builder &b, Node &n) {
  return convolve(b, n, n[0], reals(b, n, 1, 2, "rhs_"));
}

Values lowerClip(Builder &b, Node &n) {
  const int64_t axis = n.integer("quantization_axis", -1);
  auto bound = [&](size_t i) {
    return axis < 0 ? n[i]
                    : withTrailingAxes(b, n[i], rankOf(n[0]) - resolveAxis(axis, rankOf(n[0])));
  };
  return clamp(b, n[0], bound(1), bound(2));
}

} // namespace

void addUniformOps(Operators &rows) {
  rows.add("UniformQuantize", [](Builder &b, Node &n) -> Values {
    return rounded(b, n, n[0], n.dtype("Tout"), 1, "");
  });
  rows.add("UniformDequantize",
           [](Builder &b, Node &n) -> Values { return reals(b, n, 0, 1, ""); });
  rows.add("UniformRequantize", [](Builder &b, Node &n) -> Values {
    return rounded(b, n, reals(b, n, 0, 1, "input_"), n.dtype("Tout"), 3, "output_");
  });
  rows.add("UniformQuantizedAdd", lowerOnBoth<add>);
  rows.add("UniformQuantizedDot", lowerOnBoth<dot>);
  rows.add("UniformQuantizedConvolution", lowerOnBoth<convolve>);
  rows.add("UniformQuantizedDotHybrid",
           [](Builder &b, Node &n) -> Values { return b.matmul(n[0], reals(b, n, 1, 2, "rhs_")); });
  rows.add("UniformQuantizedConvolutionHybrid", lowerHybridConvolution);
  rows.add("UniformQuantizedClipByValue", lowerClip);
}

} // namespace lathe::tf
