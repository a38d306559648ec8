// Every format. A new one is added here, and nowhere else outside its folder.
#pragma once

#include "Import/Reader.h"
#include "Target/Target.h"

namespace lathe {

/// In the order in which they are asked whether a file is theirs.
ArrayRef<Reader> readers();

/// One of each target, with its default options; the first is the default.
std::vector<std::shared_ptr<Target>> makeTargets();

/// Every dialect that a model can be in.
void registerDialects(mlir::DialectRegistry &registry);

/// For lathe-opt: passes that turn a format's dialect into nn.
nn::Passes importPasses();

/// What the readers kept whole, but integer activations need opened.
nn::Pass openingPass(bool onlyLookups = false);

} // namespace lathe
