// The flags of each kind of options. The rows refer to the options, which must outlive them.
#pragma once

#include "Pipeline/Convert.h"
#include "Support/Flags.h"

namespace lathe {

Flags flagsOf(nn::Selection &selection);
Flags flagsOf(VerifyOptions &options);
Flag formatFlag(ConvertOptions &options);
/// All but the model and the output.
Flags flagsOf(ConvertOptions &options);
/// The same without those of training.
Flags writingFlags(ConvertOptions &options);

} // namespace lathe
