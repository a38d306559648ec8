#pragma once

#include "Target/StableHLO/Artifact/Codes.h"
#include "Target/StableHLO/Artifact/Cursor.h"

namespace lathe::hlo {

/// Throws, and says how to write an artifact for a release that is known.
[[noreturn]] void refuseAsTooNew(StringRef what, llvm::VersionTuple release);

/// What an artifact's ops refer to by number. Attributes and types are decoded on first use, into
/// the builtin ones that the text's parser gives; one that nothing needs becomes `unit` or `none`.
class Tables {
public:
  Tables(MLIRContext *context, const Bytes &artifact);

  struct OpName {
    StringRef dialect, name;
  };

  Attribute attribute(uint64_t index);
  Type type(uint64_t index);
  /// Keeps only the first name in it.
  Location location(uint64_t index);

  /// Of the bytecode, and of StableHLO.
  uint64_t version = 0;
  llvm::VersionTuple release;
  StringRef ops;
  std::vector<OpName> opNames;
  std::vector<StringRef> properties;

private:
  template <typename Decoded>
  struct Entry {
    /// Empty for an entry that is stored as text.
    StringRef dialect;
    StringRef bytes;
    Decoded decoded;
  };

  void readStrings(Cursor in);
  std::vector<StringRef> readDialects(Cursor in);
  void readEntries(Cursor sizes, Cursor data, ArrayRef<StringRef> dialects);

  Attribute decodeBuiltin(Cursor in);
  Attribute decodeAttribute(Cursor in);
  Attribute decodeDictionary(Cursor &in);
  Attribute decodeTensor(Cursor &in);
  Type decodeType(Cursor in);
  Type decodeElement(Cursor &in);
  Type decodeQuantized(Cursor &in, bool isPerAxis);

  mlir::Builder make;
  Bytes file;
  std::vector<StringRef> strings;
  std::vector<Entry<Attribute>> attributes;
  std::vector<Entry<Type>> types;
  int depth = 0;
};

} // namespace lathe::hlo
