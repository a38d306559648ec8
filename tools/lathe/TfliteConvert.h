// The flags of TensorFlow's `tflite_convert`, as those of `lathe convert`.
#pragma once

#include "lathe/Verb.h"

namespace lathe::cli {

using Words = std::vector<std::string>;

/// Whether a command's words, without the program's name, are meant for `tflite_convert`.
bool speaksTfliteConvert(const Words &words);

/// Words that `tflite_convert` does not know are passed on. Warns of flags that have no effect.
Words fromTfliteConvert(const Words &words, Listener &listener);

} // namespace lathe::cli
