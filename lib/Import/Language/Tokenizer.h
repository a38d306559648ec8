#pragma once

#include "Import/Chat.h"
#include "Import/Language/Settings.h"

namespace lathe::lm {

/// Reads the tokenizer, the chat template and the generation config, any of which may be missing.
Chat chatIn(const std::filesystem::path &folder, Settings &config);

} // namespace lathe::lm
