// The order of the passes.
#pragma once

#include "Import/Reader.h"
#include "Transforms/PassRunner.h"

namespace lathe {

/// From the reference graph to what is quantized, or handed to a target.
nn::Passes optimizationPasses(const LoadedModel &source, bool forIntegers);

nn::Pass quantizationPass(std::function<void(ModuleOp)> quantize);

/// Gives `module` the content of `other`.
void replaceContent(ModuleOp module, ModuleOp other);

/// Offers every pass to lathe-opt.
void registerPasses();

} // namespace lathe
