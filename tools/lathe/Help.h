// What helps to type a command: examples, and completion in the shell.
#pragma once

#include "lathe/Verb.h"

namespace lathe::cli {

/// The end of a verb's --help, or for "", of the program's.
std::string examplesOf(StringRef verb);

/// `lathe completion SHELL`, for the flags that `verbs` have when it runs.
std::unique_ptr<Verb> completionVerb(const Verbs &verbs);

} // namespace lathe::cli
