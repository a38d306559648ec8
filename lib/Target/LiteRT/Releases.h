// Which release of the runtime first gets an operator right. Releases have TensorFlow Lite's
// numbers, which LiteRT's runtime continues.
#pragma once

#include "Dialect/NN/IR/Module.h"
#include "Transforms/Legalize/Legalize.h"
#include "llvm/Support/VersionTuple.h"

namespace lathe::tfl {

using Release = llvm::VersionTuple;

/// The value of --min-runtime. Throws a usage error.
Release parseRelease(StringRef text);

/// For a module in the tfl dialect: "2.14.0". Empty if only Micro runs it.
std::string minRuntimeOf(ModuleOp module);
/// The operators of such a module that `oldest` lacks or gets wrong.
std::vector<nn::Blocker> operatorsAfter(Release oldest, ModuleOp module);

/// Makes those illegal, and adds the forms that take their place.
void restrictTo(Release oldest, nn::TargetRules &rules);

} // namespace lathe::tfl
