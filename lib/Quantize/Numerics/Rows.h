// The error of each row of a tensor, along each of its small axes. Scores that share a tensor with
// boxes can be lost while the tensor as a whole looks perfect.
#pragma once

#include "Tensor/Shape.h"

#include <string>
#include <vector>

namespace lathe::quant {

struct Energy {
  static constexpr double kPerfect = 200;

  double signal = 0, noise = 0;

  Energy &operator+=(const Energy &other);
  [[nodiscard]] double noiseShare() const;
  /// The SQNR, within kPerfect of 0.
  [[nodiscard]] double decibels() const;
};

/// Some elements of an output.
struct Part {
  /// "row 4 of axis 1"; empty for all of them.
  std::string name;
  double sqnr = Energy::kPerfect;
  /// How many times larger the output's largest values are than the part's.
  double dwarfedBy = 1;
};

class Rows {
public:
  /// An axis whose size varies from one call to the next is given up.
  void add(Dims shape, ArrayRef<double> got, ArrayRef<double> reference);
  [[nodiscard]] std::optional<Part> worst() const;

private:
  struct Row {
    Energy energy;
    int64_t count = 0, nonzero = 0;
    double low = 0, high = 0;

    [[nodiscard]] double peak() const { return std::max(-low, high); }
    [[nodiscard]] bool mayBeScore() const { return low >= 0 && high <= 1; }
  };
  static std::optional<Part> worstAlong(ArrayRef<Row> rows, size_t axis);

  bool hasBegun = false;
  std::vector<std::vector<Row>> axes;
};

} // namespace lathe::quant
