// What runs a .tflite file, and what each takes beyond the limits of LiteRT's CPU kernels.
#pragma once

#include "Dialect/NN/IR/Module.h"
#include "Target/LiteRT/Operators.h"
#include "Transforms/Legalize/Legalize.h"

namespace lathe::tfl {

/// Xnnpack is a part of LiteRt, and no target of its own.
enum class Platform : uint8_t { LiteRt, Micro, Gpu, Xnnpack };

/// "LiteRT", for messages.
StringRef nameOf(Platform platform);

/// What a builtin's data may be.
struct Limits {
  DTypeSet dtypes;
  /// The storage of quantized numbers.
  DTypeSet quantized;
  int64_t maxRank;
  int64_t minRank = 0;
};

/// Nothing if the platform has no kernel for the builtin.
std::optional<Limits> limitsOf(const Operator &row, Platform platform);

/// "does not take int64", if the platform's kernel is not for these types; else "". An operand may
/// be null.
std::string obstacleByType(const Operator &row, ArrayRef<Value> operands, ValueRange results,
                           Platform platform);

/// For Gpu, all that LiteRT takes is legal, but forms that the delegate takes are preferred.
nn::TargetRules rulesFor(Platform platform);

struct Leniency {
  /// Whether a dynamic size counts as the 1 that the file stores for it.
  bool takesStoredSizes = false;
  /// Whether the user brings the kernels of custom ops.
  bool takesCustomOps = false;
};

/// The operators of an exported module that the platform does not run.
std::vector<nn::Blocker> operatorsOutside(Platform platform, ModuleOp module, Leniency leniency);

} // namespace lathe::tfl
