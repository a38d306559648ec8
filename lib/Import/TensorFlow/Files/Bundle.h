#pragma once

#include "Import/TensorFlow/Files/Message.h"
#include "Tensor/Tensor.h"

#include <map>

namespace lathe::tf {

/// A checkpoint: an index, and shards that are mapped when a tensor in them is asked for.
class Bundle {
public:
  struct Entry {
    Spec spec;
    /// Numbers as they lie in their shard, perhaps misaligned.
    Bytes bytes;
    /// Set instead for what had to be decoded: strings, or a tensor saved in slices.
    Tensor decoded;
  };

  explicit Bundle(std::string prefix);

  /// Checks each entry's checksum. Throws, naming the file, if one is missing or damaged.
  std::vector<Entry> read(ArrayRef<std::string> keys);

private:
  struct Stored;

  Stored locate(const std::string &key);
  Tensor assemble(const std::string &key, const wire::BundleEntryProto &whole);

  std::string prefix;
  std::map<std::string, std::string> index;
  int shardCount = 0;
  std::map<int, Bytes> shards;
};

} // namespace lathe::tf
