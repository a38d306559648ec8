#pragma once

#include "Support/Error.h"

namespace lathe {

struct Exchange {
  StringRef question, answer;
};

/// Ordinary text on varied subjects, for a language model that is given none. A model wrote it.
ArrayRef<Exchange> builtInExchanges();

} // namespace lathe
