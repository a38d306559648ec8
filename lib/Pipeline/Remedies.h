// What to tell a user whose model is under the floor.
#pragma once

#include "Quantize/Repair.h"

namespace lathe {

/// A ruined output if there is one, else the lowest under the floor, else null.
const quant::OutputQuality *weakestOf(const quant::Quality &quality);

/// "row 4 of axis 1 of the output 'y' has an SQNR of 12 dB".
std::string describeFlaw(const quant::OutputQuality &output);

/// Tries changes of the flags, the cheapest first, and words the first that leaves nothing ruined.
std::string remedyFor(quant::Repairer &repairer, const quant::Recipe &recipe, bool isFromFile);

} // namespace lathe
