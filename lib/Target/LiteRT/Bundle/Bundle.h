// A .litertlm file: a .tflite among the other parts that LiteRT-LM needs to chat.
#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Import/Chat.h"

namespace lathe::tfl {

constexpr llvm::StringLiteral kBundleExtension = ".litertlm";

struct Section {
  int kind = 0;
  std::map<std::string, std::string> entries;
  Bytes content;

  /// Whether it is the model with the prefill and decode signatures.
  [[nodiscard]] bool isDecoder() const;
  [[nodiscard]] std::string describe() const;
};

bool isBundle(StringRef file);
std::vector<Section> readBundle(const Bytes &file);
/// The .tflite in a bundle, or `file` itself if it is none.
Bytes decoderIn(const Bytes &file);

/// All but the decoder. Throws if the chat has no tokenizer.
std::vector<Section> sectionsOf(const Chat &chat);
/// Writes `others`, and then has the decoder written from the offset that it is given.
void writeBundle(const AtomicFile &file, ArrayRef<Section> others,
                 function_ref<void(uint64_t)> writeDecoder);

/// A module carries the other sections of its bundle through the pipeline.
void carrySections(ModuleOp module, ArrayRef<Section> sections);
std::vector<Section> carriedSections(ModuleOp module);

} // namespace lathe::tfl
