// Matrix products and convolutions as tasks, in float32 or in 8-bit integers.
#pragma once

#include "Kernels/Quantized.h"
#include "Kernels/Task.h"
#include "Kernels/Vector/Integers.h"
#include "Kernels/Window.h"

#include <map>

namespace lathe::kernels {

/// Weights that never change, in each form that a kernel has wanted them in.
class WeightStore {
public:
  enum class Form : uint8_t { Panels, Compact, Bytes, Winograd2, Winograd4, Table };

  struct Original {
    Tensor weights;
    /// May be absent.
    Tensor bias;
  };
  /// Lends the original to `use`.
  std::function<void(function_ref<void(const Original &)> use)> lend;
  /// Set if a float product's weights are stored quantized.
  std::optional<Quantization> quantization;

  /// Calls `make` only the first time.
  Tensor form(Form form, function_ref<Tensor()> make, int64_t variant = 0);
  /// The same, from the original. Quantized weights are made floats, except for Compact and Bytes.
  Tensor packed(Form form, function_ref<Tensor(const Original &)> pack, int64_t variant = 0);

private:
  std::map<std::pair<Form, int64_t>, Tensor> forms;
};

/// A product of bytes: sum((input - zero) * (weights - zero)) + bias, rescaled.
struct IntegerScheme {
  vector::ByteCode input;
  /// One for each channel of the result.
  std::vector<int32_t> weightZeros;
  vector::Rescale rescale;
};

/// A product of floats and int8 weights about zero, in integers. Each row of a matmul's input, or
/// each image of a convolution's, is first rounded to 8 bits over its own range.
struct HybridScheme {
  bool asymmetric;
  /// [channels, blocks along the depth]
  Tensor scales;
  /// If not 0, the weights fit in 4 bits. Otherwise there is one block.
  int64_t blockDepth;
};

/// result = then(clamp(product + bias + addend)). No size is 0.
struct Product {
  /// The order of a task's addresses. An absent bias or addend is null, and the weights are not
  /// looked at if there is a store.
  enum Address : uint8_t { Input, Weights, Bias, Addend, Result, Workspace };

  View input;
  View weights;
  /// Only for a float result; `then` may be null.
  Interval clamp;
  vector::UnaryRun then = nullptr;
  std::optional<IntegerScheme> integers;
  /// Used only while the task is made. With it, a convolution may take Winograd's way.
  WeightStore *store = nullptr;
  /// Only matmulTask and convTask take it.
  std::optional<HybridScheme> hybrid;

  [[nodiscard]] bool multipliesBytes() const { return integers || hybrid; }
  void applyThen(float *out, int64_t rows, int64_t columns, int64_t stride) const;
};

/// [..., rows, depth] by [..., depth, columns]. Both may have any strides; the batch axes
/// broadcast.
Task matmulTask(const Product &product);
/// The weights are laid out as Kernels/Products.h says. These give no task if padding the input
/// would take far more memory than it has. Only convTask takes an addend.
Task convTask(const Product &product, const Window &window);
Task depthwiseTask(const Product &product, const Window &window);
Task transposeConvTask(const Product &product, const Window &window);

/// A float convolution and then a depthwise one, both with stores, line by line: what is between
/// them never leaves the cache. No task unless that should be faster.
Task convDepthwiseTask(const Product &conv, const Window &convWindow, const Product &depthwise,
                       const Window &depthwiseWindow);

/// softmax(queries keys * scale + mask) values, in float32, without ever holding all scores.
struct Attention {
  /// [..., rows, depth], with neighbouring elements in a row.
  View queries;
  /// [..., depth, length] and [..., length, columns].
  View keys;
  View values;
  float scale = 1;
  /// A row for each of the scores, under any shape [..., length], with a last stride of 0 or 1.
  std::optional<View> mask;
};

/// The end of a cache that the mask hides is not read. The batch axes are equal. The mask's address
/// is null if there is none.
Task attentionTask(const Attention &attention);

} // namespace lathe::kernels
