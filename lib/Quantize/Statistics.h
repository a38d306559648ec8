// What calibration found, under names that hold from one process to the next.
#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Quantize/Fingerprint.h"
#include "Quantize/Numerics/Summary.h"
#include "llvm/ADT/MapVector.h"

namespace lathe::quant {

/// By the tensor's key.
using Statistics = std::map<std::string, Spread>;

/// The key of each float32 tensor that a prepared module computes or takes, in running order:
/// "signature|layer|op|how many like it came before".
llvm::MapVector<Value, std::string> keysOf(ModuleOp module);

void merge(Statistics &total, const Statistics &part);

std::string toJson(const Statistics &statistics, const Fingerprint &fingerprint);
/// Throws if they were made with other weights. Version 1 does not tell.
Statistics parseStatistics(StringRef text, const Fingerprint &fingerprint);

} // namespace lathe::quant
