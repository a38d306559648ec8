// A language model as Hugging Face keeps it: a folder with a config, safetensors and a tokenizer.
#pragma once

#include "Import/Reader.h"

namespace lathe::lm {

constexpr llvm::StringLiteral kConfigFile = "config.json";

/// The names that LiteRT-LM looks for. Some are followed by a number.
constexpr llvm::StringLiteral kPrefill = "prefill_", kDecode = "decode";
constexpr llvm::StringLiteral kTokens = "tokens", kPositions = "input_pos", kMask = "mask",
                              kLogits = "logits";
constexpr llvm::StringLiteral kKeyCache = "kv_cache_k_", kValueCache = "kv_cache_v_";
/// The signature that Selection::scoresText adds, and its input. It is never written.
constexpr llvm::StringLiteral kScore = "score", kText = "text";

Reader reader();

} // namespace lathe::lm
