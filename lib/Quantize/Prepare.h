// Brings a float graph into the form that is calibrated and then quantized op by op.
#pragma once

#include "Transforms/Legalize/Legalize.h"

namespace lathe::quant {

/// Before the optimizer, once variables are frozen. Rounded weights become constants that lie on
/// their grid. With `integers`, the roundings of activations stay, to give their ranges.
void adoptTrainedRanges(ModuleOp module, bool integers);
/// Whether any weights were rounded so, and whether any such rounding is left.
bool hasTrainedWeights(ModuleOp module);
bool hasTrainedRanges(ModuleOp module);

/// After the optimizer: decomposes what `target` lacks, and with `integers` what has no integer
/// kernel. Gives every op a layer name.
void prepare(ModuleOp module, const nn::TargetRules &target, bool integers);

/// A signature that does just what another does.
struct Alias {
  std::string name;
  std::string original;
  size_t position;
};
/// Takes them out, so that they cost no time and share their weights; and puts them back.
std::vector<Alias> removeAliases(ModuleOp module);
void restoreAliases(ModuleOp module, ArrayRef<Alias> aliases);

} // namespace lathe::quant
