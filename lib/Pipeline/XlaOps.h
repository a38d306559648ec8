// The ops in which jax2tf wrote models before it embedded StableHLO. Each is a StableHLO op with
// its attributes in another spelling.
#pragma once

#include "Import/Node.h"

namespace lathe {

/// Nothing for any other op.
std::optional<nn::Values> lowerXlaOp(nn::Builder &b, nn::Node &node);
std::vector<std::string> xlaOpNames();

} // namespace lathe
