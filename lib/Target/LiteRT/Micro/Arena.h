// The arena that TensorFlow Lite Micro needs for a file. Each function takes a file that readFile
// has taken, and whose operators Micro has.
#pragma once

#include "Target/Target.h"

namespace lathe::tfl {

constexpr llvm::StringLiteral kOfflinePlan = "OfflineMemoryAllocation";

/// Nothing if the file has a custom operator whose needs are not known.
std::optional<Arena> arenaOf(MLIRContext *context, const Bytes &file);

/// The bytes of that metadata; empty unless they make the arena smaller.
std::string offlinePlanFor(MLIRContext *context, const Bytes &file);

/// How many resource variables the interpreter must be given room for.
int64_t variableCountOf(const Bytes &file);

} // namespace lathe::tfl
