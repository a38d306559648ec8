#pragma once

#include "Target/LiteRT/Platforms.h"
#include "Transforms/Rules.h"

namespace lathe::tfl {

/// Rewrites the forms that LiteRT's kernels, XNNPACK or the GPU accelerator take, and get wrong.
void addWorkarounds(nn::Rules &rules);
/// The part of those for powers, shifts and leaks on the GPU.
void addArithmeticWorkarounds(nn::Rules &rules);
/// The part that keeps XNNPACK from empty products.
void addEmptyProducts(nn::Rules &rules);
/// The part that keeps the GPU's spare channels out of sums and searches.
void addSpareChannels(nn::Rules &rules);
/// Rewrites the forms that a platform gets wrong on infinities.
void addInfinityWorkarounds(nn::Rules &rules, Platform platform);
/// Whether the GPU may take the op that gives `x`. It reads a dynamic batch as 1.
bool maySuitGpu(Value x);
/// Rewrites the forms that the GPU would leave to the CPU, where it has another.
void addGpuForms(nn::Rules &rules);
/// Rewrites what Micro lacks into what it has.
void addMicroForms(nn::Rules &rules);
/// Rewrites the forms that Micro takes, and gets wrong.
void addMicroWorkarounds(nn::Rules &rules);

constexpr int64_t kGpuRank = 4;
constexpr size_t kMostMicroParts = 10;

/// The op on `extra` more leading axes of size 1, with reshapes around it. For a softmax, a pad,
/// or a cumulative sum along a constant axis.
nn::Values liftRank(nn::Builder &b, Operation *op, int64_t extra);

} // namespace lathe::tfl
