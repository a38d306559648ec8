// Many samples of a model's inputs, as users keep them.
#pragma once

#include "Driver/Images.h"
#include "NN/IR/Module.h"
#include "Quantize/Samples.h"

namespace lathe {

/// By signature.
using Dataset = std::map<std::string, quant::Samples>;

/// Adds the samples at `path` for each of `functions` whose inputs they hold. It is an .npz or .npy
/// file, or a folder of such files or of images. An array called "labels", or for images the
/// folder that they are in, gives the classes. Throws, naming the sample, on what does not fit;
/// the values are checked as each is loaded.
void addSamples(Dataset &dataset, const std::string &path, ArrayRef<FuncOp> functions,
                const ImageOptions &images);

/// The first `most` of each signature.
quant::Samples flatten(const Dataset &dataset, size_t most = SIZE_MAX);

/// Moves every so many samples, and at least one, of each signature into a set of their own.
Dataset holdOut(Dataset &dataset, int64_t every);

} // namespace lathe
