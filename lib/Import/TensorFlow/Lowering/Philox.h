// How TensorFlow seeds its generator.
#pragma once

#include "Import/RandomBits.h"

namespace lathe::tf {

using Stream = nn::PhiloxStream;

/// A seed is scrambled first, so that similar seeds give unrelated streams.
Stream streamOfSeed(nn::Builder &b, Value seed);

/// One of a vector of integers. A uint64 keeps its bits.
nn::Expr int64At(nn::Builder &b, Value vector, int64_t i);

} // namespace lathe::tf
