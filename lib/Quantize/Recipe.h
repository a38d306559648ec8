// Says how each layer is quantized. With the same data, a recipe always gives the same file.
#pragma once

#include "Tensor/DType.h"

#include <optional>
#include <vector>

namespace lathe::quant {

enum class Mode : uint8_t {
  Float,
  Fp16,
  WeightInt8,
  WeightInt4,
  Dynamic,
  DynamicInt4,
  Int8,
  Int16x8
};
/// In the order of Mode.
std::vector<std::string> modeNames();
std::string nameOf(Mode mode);
/// The dtype of a mode's activations, if they are integers.
std::optional<DType> storageOf(Mode mode);
bool hasFourBits(Mode mode);

struct Rule {
  /// A layer's name, in which * stands for any text.
  std::string layer;
  Mode mode;

  [[nodiscard]] bool matches(StringRef name) const;
};

/// The means to accuracy; all are on by default.
struct Methods {
  bool clipRanges = true;
  bool equalize = true;
  bool correctBias = true;
  bool compensateRounding = true;
};

struct Recipe {
  Mode mode = Mode::Float;
  /// The last that matches a layer holds for it.
  std::vector<Rule> rules;
  int64_t minElements = 1024;
  /// How many 4-bit weights share a scale; 0 leaves that to the mode.
  int64_t blockSize = 0;
  /// What float inputs and outputs become.
  DType inputType = DType::F32;
  DType outputType = DType::F32;
  bool integerOnly = false;
  /// For measuring one layer among floats, where no integer form would pay. It is not stored.
  bool ignoresCost = false;
  /// If not 0, every so many calibration samples one is set aside, to judge the result on.
  int64_t holdOutEvery = 0;
  Methods methods;

  [[nodiscard]] Mode modeOf(StringRef layer) const;
  /// With these rules after its own. Of several for one layer, only the last is kept.
  [[nodiscard]] Recipe with(ArrayRef<Rule> more) const;
  [[nodiscard]] bool uses(Mode wanted) const;
  [[nodiscard]] bool usesFourBits() const {
    return uses(Mode::WeightInt4) || uses(Mode::DynamicInt4);
  }
  [[nodiscard]] bool hasIntegerActivations() const;
  /// Whether a layer has small weights and float activations.
  [[nodiscard]] bool hasHybridLayers() const;
  [[nodiscard]] bool hasIntegerPorts() const {
    return inputType != DType::F32 || outputType != DType::F32;
  }
};

/// "float", "int8", "uint8" and "int16".
std::vector<std::string> ioTypeNames();
DType ioTypeAt(size_t index);

std::string toJson(const Recipe &recipe);
/// Throws, naming the field, on anything that it does not understand.
Recipe parseRecipe(StringRef text);

} // namespace lathe::quant
