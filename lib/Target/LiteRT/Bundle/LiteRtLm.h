// The real LiteRT-LM, in a child process. It brings the tokenizers and the Jinja that a bundle will
// meet on the device.
#pragma once

#include "Import/Chat.h"

namespace lathe::tfl {

class LiteRtLm {
public:
  /// Nothing if its library is not found.
  static std::optional<LiteRtLm> find();

  /// The tokens of each text, without a start token. The first `prompts` texts are a user's
  /// message, which the chat's template puts in its frame.
  [[nodiscard]] std::vector<Shape> tokenize(const Chat &chat, ArrayRef<std::string> texts,
                                            size_t prompts) const;
  /// Why the bundle at `path` does not answer a message, or "".
  [[nodiscard]] std::string tryOut(const std::string &path) const;

  std::string library;
};

} // namespace lathe::tfl
