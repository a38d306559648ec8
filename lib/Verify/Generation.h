#pragma once

#include "Verify/Verify.h"

namespace lathe {

/// For a language model: a prefill and then a decode of the candidate, made as LiteRT-LM makes
/// them, must give the logits that the reference's signature `score` gives in one pass over `text`.
/// Throws as verify() does.
Verification verifyGeneration(ModuleOp reference, const Candidate &candidate, const Tensor &text,
                              const VerifyOptions &options);

} // namespace lathe
