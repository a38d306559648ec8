// CSV files as a model's inputs.
#pragma once

#include "Data/Arrays.h"

namespace lathe {

/// By the name's ending.
bool isTableFile(StringRef path);

/// An array for each input, with a sample for each row, and perhaps one of labels. An input takes
/// the column of its name; a sole input takes all columns. Throws, naming the line, on what is no
/// number or could be read in two ways.
Arrays readTable(const std::string &path, ArrayRef<nn::Port> inputs);

} // namespace lathe
