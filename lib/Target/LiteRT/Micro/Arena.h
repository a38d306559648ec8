// The arena that TensorFlow Lite Micro needs for a file. Each function takes a file that readFile
// has taken, and whose operators Micro has.
#pragma once

#include "Target/Target.h"

namespace lathe::tfl {

constexpr llvm::StringLiteral kOfflinePlan = "OfflineMemoryAllocation";
/// Vela passes a plan on, though it no longer fits. A file with a plan ends its tensors with so
/// many unused ones, which Vela drops. Micro then refuses the result, and does not misplace its
/// tensors.
constexpr int64_t kSpareTensors = 8;

/// Nothing if the file has a custom operator whose needs are not known.
std::optional<Arena> arenaOf(MLIRContext *context, const Bytes &file);

/// The bytes of that metadata, for the file with the spare tensors; empty unless they make the
/// arena clearly smaller.
std::string offlinePlanFor(MLIRContext *context, const Bytes &file);

/// How many resource variables the interpreter must be given room for.
int64_t variableCountOf(const Bytes &file);

} // namespace lathe::tfl
