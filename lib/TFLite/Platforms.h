// What runs a .tflite file, and what each takes beyond the limits of LiteRT's CPU kernels.
#pragma once

#include "NN/IR/Module.h"
#include "NN/Legalize/Legalize.h"
#include "TFLite/Operators.h"

namespace lathe::tfl {

enum class Platform : uint8_t { LiteRt, Micro, Gpu };

/// "LiteRT", for messages.
StringRef nameOf(Platform platform);

/// For numbers that are not quantized.
struct Limits {
  DTypeSet dtypes;
  int64_t maxRank;
};

/// Nothing if the platform has no kernel for the builtin.
std::optional<Limits> limitsOf(const Operator &row, Platform platform);

/// For Gpu, all that LiteRT takes is legal, but forms that the delegate takes are preferred.
nn::Target targetFor(Platform platform);

/// The operators of an exported module that the platform does not run.
std::vector<nn::Blocker> operatorsOutside(Platform platform, ModuleOp module);

} // namespace lathe::tfl
