#pragma once

#include <string>

namespace lathe {

/// The text of docs/ops.md, from the tables of TensorFlow's ops and of the builtins.
std::string opsPage();

} // namespace lathe
