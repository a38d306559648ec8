// The texts that a language model is calibrated, judged and verified on.
#pragma once

#include "Import/Chat.h"
#include "Pipeline/Quantization.h"

namespace lathe {

/// Samples for the signature `score`: the user's text files, or else built-in text. Without a
/// tokenizer they are seeded, with a warning if `recipe` quantizes. `isBundled` says whether the
/// chat template is going to be used. Leaves out of `recipe` what is not worth its time on built-in
/// text.
TextSamples textSamplesFor(FuncOp score, const Chat &chat, bool isBundled,
                           const QuantizeOptions &options, quant::Recipe *recipe);

} // namespace lathe
