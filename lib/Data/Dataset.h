// Many samples of a model's inputs, as users keep them.
#pragma once

#include "Data/Arrays.h"
#include "Data/Images.h"
#include "Data/SampleSource.h"

namespace lathe {

/// Adds the samples at `path` for each of `functions` whose inputs they hold. It is a file of
/// arrays, a table, an image or a recording, or a folder of such files. An array called "labels",
/// or the folder that an image or a recording is in, gives the classes. Throws, naming the sample,
/// on what does not fit; the values are checked as each is loaded.
void addSamples(Dataset &dataset, const std::string &path, ArrayRef<FuncOp> functions,
                const ImageOptions &images);

/// The same for all that `source` gives. The items of a stream wait in a Spool.
void addSamples(Dataset &dataset, SampleSource &source, ArrayRef<FuncOp> functions);

/// Throws if the samples are all the same, as placeholders are.
void requireVariety(const Dataset &dataset);

/// The first `most` of each signature.
Samples flatten(const Dataset &dataset, size_t most = SIZE_MAX);

/// Moves every so many samples, and at least one, of each signature into a set of their own.
Dataset holdOut(Dataset &dataset, int64_t every);

} // namespace lathe
