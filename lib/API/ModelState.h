#pragma once

#include "API/Bridge.h"
#include "Pipeline/LoadForSession.h"

namespace lathe::api {

/// A function that a session can run.
struct Entry {
  nn::Program *program;
  FuncOp function;
  const v1::Signature *signature;
};

class ModelState {
public:
  ModelState(const InputFile &source, nn::Selection selection);

  /// An empty key is the only or the default signature.
  Entry entry(StringRef key);
  /// The part of a signature from `feeds` to `fetches`, which is read on first use.
  Entry cut(const Entry &whole, std::vector<std::string> feeds, std::vector<std::string> fetches);
  [[nodiscard]] const std::vector<v1::Signature> &signatures() const { return whole.signatures; }

private:
  struct Loaded {
    Loaded(const InputFile &source, const nn::Selection &selection, bool freezes);
    Entry entry(size_t index);

    ServedModel served;
    SmallVector<FuncOp> functions;
    std::vector<v1::Signature> signatures;
  };
  using Names = std::vector<std::string>;

  nn::Selection selection;
  Loaded whole;
  InputFile origin;
  Mutex cutsLock;
  std::map<std::tuple<std::string, Names, Names>, Loaded> cuts;
};

/// The place of the signature `key` among `signatures`; an empty key is the only or the default
/// one.
size_t findSignature(const std::vector<v1::Signature> &signatures, StringRef key);
void checkCounts(const v1::Signature &signature, size_t inputs, size_t outputs);

} // namespace lathe::api
