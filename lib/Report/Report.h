#pragma once

#include "Report/Results.h"

namespace lathe {

/// One HTML page that needs no other file. `written` is the output as it was read back, in the tfl
/// dialect or in nn.
std::string htmlReport(const ConvertReport &report, ModuleOp written, const Target &target);

} // namespace lathe
