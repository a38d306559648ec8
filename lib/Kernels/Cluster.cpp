#include "Kernels/Cluster.h"

#include "Kernels/BinaryKind.h"
#include "Kernels/UnaryKind.h"
#include "Kernels/Walk.h"

namespace lathe::kernels {
namespace {

using Inputs = Walk<Cluster::kMostInputs>;

/// The compiled loop sums in float32, so it is given only so many elements at a time.
constexpr int64_t kLongestSum = 1 << 12;

double combine(Reduction kind, double a, double b) {
  if (kind == Reduction::Sum || kind == Reduction::Mean)
    return a + b;
  if (std::isnan(b))
    return b;
  return kind == Reduction::Max ? std::max(a, b) : std::min(a, b);
}

struct Loop {
  Inputs walk;
  ClusterRun run;
  size_t inputs, outputs;

  float operator()(Addresses at, int64_t position, const Inputs::Offsets &from,
                   int64_t count) const {
    std::array<float *, Cluster::kMostInputs + Cluster::kMostNodes> addresses;
    for (size_t i = 0; i < inputs + outputs; ++i)
      addresses[i] = at.get<float>(i) + (i < inputs ? from[i] : position);
    return run(addresses.data(), count);
  }
};

Task reducing(const Loop &loop, Reduction kind, int64_t length) {
  const int64_t parts = llvm::divideCeilSigned(length, kLongestSum);
  const int64_t rows = loop.walk.size() / length;
  auto run = [=](Addresses at) {
    auto *const totals = at.get<double>(loop.inputs + loop.outputs + 1);
    parallelFor(rows * parts, grainFor(length / parts), [&](int64_t i, int64_t last) {
      for (; i < last; ++i) {
        const int64_t row = i / parts * length;
        const int64_t first = row + i % parts * kLongestSum;
        loop.walk.over(first, std::min(row + length, first + kLongestSum),
                       [&](int64_t position, const Inputs::Offsets &from, int64_t count) {
                         const double some = loop(at, position, from, count);
                         totals[i] = position == first ? some : combine(kind, totals[i], some);
                       });
      }
    });
    for (int64_t row = 0; row < rows; ++row) {
      const double *first = totals + row * parts;
      const double total = std::accumulate(first + 1, first + parts, *first,
                                           [&](double a, double b) { return combine(kind, a, b); });
      at.get<float>(loop.inputs + loop.outputs)[row] =
          static_cast<float>(kind == Reduction::Mean ? total / static_cast<double>(length) : total);
    }
  };
  return {run, rows * parts * sizeof(double)};
}

} // namespace

bool Cluster::takes(const Node &node) {
  if (const Unary *kind = std::get_if<Unary>(&node.kind))
    return clampOf(*kind) ||
           llvm::is_contained({Unary::Abs, Unary::Neg, Unary::Square, Unary::Sqrt, Unary::Rsqrt,
                               Unary::Exp, Unary::Tanh, Unary::Logistic, Unary::GeluTanh,
                               Unary::Swish, Unary::HardSwish},
                              *kind);
  return llvm::is_contained({Binary::Add, Binary::Sub, Binary::Mul, Binary::Div, Binary::Max,
                             Binary::Min, Binary::SquaredDifference, Binary::Prelu},
                            std::get<Binary>(node.kind));
}

bool Cluster::takes(Reduction kind) {
  return llvm::is_contained({Reduction::Sum, Reduction::Mean, Reduction::Max, Reduction::Min},
                            kind);
}

Task clusterTask(Cluster cluster, ArrayRef<View> inputs, int64_t reducedLength,
                 ClusterCompiler compiler) {
  std::array<Shape, Cluster::kMostInputs> strides;
  for (size_t i = 0; i < strides.size(); ++i)
    strides[i] = i < inputs.size() ? inputs[i].strides : Shape(inputs[0].rank(), 0);
  const Inputs walk(inputs[0].shape, strides);
  // A call for every few elements would cost more than it saves.
  if (walk.runLength() < std::min<int64_t>(16, walk.size()))
    return {};
  for (size_t i = 0; i < inputs.size(); ++i)
    cluster.moves.push_back(walk.steps()[i] != 0);
  const Loop loop{walk, compiler(cluster), inputs.size(), cluster.outputs.size()};
  if (!loop.run)
    return {};
  if (cluster.reduction)
    return reducing(loop, *cluster.reduction, reducedLength);
  return {[loop](Addresses at) {
    loop.walk.inParallel([&](int64_t position, const Inputs::Offsets &from, int64_t count) {
      loop(at, position, from, count);
    });
  }};
}

} // namespace lathe::kernels
