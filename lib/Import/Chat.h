#pragma once

#include "Support/Files.h"
#include "Tensor/Shape.h"

namespace lathe {

/// What a language model needs beside its graph.
struct Chat {
  /// The content of tokenizer.json or of a SentencePiece model; empty if there is neither.
  Bytes tokenizer;
  bool isSentencePiece = false;
  /// Jinja, for messages whose content is a text or a list of parts.
  std::string promptTemplate;
  /// What goes before the first prompt.
  std::optional<int64_t> startToken;
  Shape stopTokens;
  int64_t contextLength = 0;
  /// Nothing if the likeliest token is always taken.
  struct Sampling {
    int64_t topK;
    double topP, temperature;
  };
  std::optional<Sampling> sampling;
};

} // namespace lathe
