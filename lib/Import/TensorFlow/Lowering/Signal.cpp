// Fourier transforms.
#include "Import/Fourier.h"
#include "Import/TensorFlow/Lowering/Families.h"

namespace lathe::tf {
namespace {

using namespace nn;

Value lengthsOf(Builder &b, const Node &n, int64_t rank) {
  return b.reshape(b.asInts(n[1]), Dims(rank));
}

template <int Rank>
void addTransforms(Operators &rows, StringRef suffix) {
  rows.add(cat("FFT", suffix),
           [](Builder &b, Node &n) -> Values { return complexFourier(b, n[0], Rank, false); });
  rows.add(cat("IFFT", suffix),
           [](Builder &b, Node &n) -> Values { return complexFourier(b, n[0], Rank, true); });
  rows.add(cat("RFFT", suffix), [](Builder &b, Node &n) -> Values {
    return realFourier(b, n[0], lengthsOf(b, n, Rank));
  });
  rows.add(cat("IRFFT", suffix), [](Builder &b, Node &n) -> Values {
    return inverseRealFourier(b, n[0], lengthsOf(b, n, Rank));
  });
}

} // namespace

void addSignalOps(Operators &rows) {
  addTransforms<1>(rows, "");
  addTransforms<2>(rows, "2D");
  addTransforms<3>(rows, "3D");
}

} // namespace lathe::tf
