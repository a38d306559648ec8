#include "Import/TensorFlow/Files/Bundle.h"

#include "Kernels/Movement.h"
#include "Support/Crc32c.h"
#include "Support/Parallel.h"
#include "Support/Text.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Format.h"

#include <set>
#include <snappy.h>

namespace lathe::tf {
namespace {

using llvm::support::endian::read32le;

uint32_t masked(uint32_t crc) { return std::rotr(crc, 15) + 0xa282ead8; }

/// The content of the table block at `handle`, which is consumed.
std::string takeBlock(StringRef table, StringRef &handle) {
  constexpr size_t kTrailer = 5;
  const uint64_t offset = takeVarint(handle);
  const uint64_t size = takeVarint(handle);
  LATHE_REQUIRE(offset < table.size() && size < table.size() &&
                    offset + size + kTrailer <= table.size(),
                "a block lies outside the file");
  const char *start = table.data() + offset;
  LATHE_REQUIRE(masked(crc32c({start, size + 1})) == read32le(start + size + 1),
                "a block's checksum is wrong");
  if (start[size] == 0)
    return {start, size};
  std::string block;
  LATHE_REQUIRE(snappy::IsValidCompressedBuffer(start, size) &&
                    snappy::Uncompress(start, size, &block),
                "a block cannot be decompressed");
  return block;
}

void forEachEntry(StringRef block, function_ref<void(const std::string &, StringRef)> visit) {
  LATHE_REQUIRE(block.size() >= 4 && read32le(block.end() - 4) < block.size() / 4,
                "a block is damaged");
  block = block.drop_back(4 * (size_t{read32le(block.end() - 4)} + 1));
  std::string key;
  while (!block.empty()) {
    const uint64_t shared = takeVarint(block);
    const uint64_t added = takeVarint(block);
    const uint64_t length = takeVarint(block);
    LATHE_REQUIRE(shared <= key.size() && added <= block.size() && length <= block.size() - added,
                  "a block is damaged");
    key.replace(shared, std::string::npos, block.data(), added);
    visit(key, block.substr(added, length));
    block = block.drop_front(added + length);
  }
}

std::map<std::string, std::string> readTable(StringRef table) {
  constexpr size_t kFooter = 48;
  LATHE_REQUIRE(table.size() >= kFooter &&
                    llvm::support::endian::read64le(table.end() - 8) == 0xdb4775248b80fb57,
                "it is cut short, or is not a checkpoint index");
  StringRef handles = table.take_back(kFooter);
  takeBlock(table, handles);
  std::map<std::string, std::string> entries;
  forEachEntry(takeBlock(table, handles), [&](const std::string &, StringRef handle) {
    forEachEntry(takeBlock(table, handle), [&](const std::string &key, StringRef value) {
      entries.emplace_hint(entries.end(), key, value);
    });
  });
  return entries;
}

/// A signed number in ordered code: n bytes hold n header bits and then the number, big-endian.
std::string orderedCode(int64_t number) {
  const int bits = std::bit_width(static_cast<uint64_t>(number < 0 ? ~number : number));
  const int length = bits / 7 + 1;
  const __uint128_t header = ((__uint128_t{1} << length) - 1) << (7 * length);
  const __uint128_t code = static_cast<__uint128_t>(static_cast<__int128_t>(number)) ^ header;
  std::string bytes;
  for (int i = length; i-- > 0;)
    bytes += static_cast<char>(code >> (8 * i));
  return bytes;
}

std::string sliceKey(StringRef name, const wire::TensorSliceProto &slice) {
  std::string key = cat('\0', name, '\0', '\1');
  key += slice.extent().empty() ? cat('\0') : cat('\1', static_cast<char>(slice.extent_size()));
  for (const auto &extent : slice.extent())
    key += orderedCode(extent.start()) + orderedCode(extent.has_length() ? extent.length() : -1);
  return key;
}

/// Also gives the CRC, which sees each length as four bytes and not as the varint that is stored.
Tensor decodeStrings(Dims shape, StringRef bytes, uint32_t &crc) {
  std::vector<uint32_t> lengths;
  for (int64_t i = elementCount(shape); i > 0; --i)
    lengths.push_back(takeVarint(bytes));
  crc = crc32c(bytes, crc32c({reinterpret_cast<const char *>(lengths.data()), 4 * lengths.size()}));
  bytes = bytes.substr(4);
  std::vector<std::string> strings;
  strings.reserve(lengths.size());
  for (const uint32_t length : lengths)
    strings.emplace_back(std::exchange(bytes, bytes.substr(length)).take_front(length));
  return Tensor::ofStrings(shape, std::move(strings));
}

} // namespace

struct Bundle::Stored {
  wire::BundleEntryProto proto;
  Entry entry;
  std::string description;

  void check() {
    uint32_t crc = 0;
    if (entry.spec.dtype == DType::String)
      entry.decoded = within(
          description, [&] { return decodeStrings(entry.spec.dims(), entry.bytes.view, crc); });
    else
      crc = crc32c(entry.bytes.view);
    releasePages(entry.bytes.view);
    LATHE_REQUIRE(masked(crc) == proto.crc32c(), description, " is damaged: its checksum is wrong");
  }
};

Bundle::Bundle(std::string path) : prefix(std::move(path)) {
  const Bytes file = mapFile(prefix + ".index");
  within(quote(prefix + ".index"), [&] {
    index = readTable(file.view);
    const auto header = parse<wire::BundleHeaderProto>(index[""]);
    LATHE_REQUIRE(header.endianness() == 0, "it was written on a big-endian machine");
    shardCount = header.num_shards();
  });
}

Bundle::Stored Bundle::locate(const std::string &key) {
  const auto found = index.find(key);
  LATHE_REQUIRE(found != index.end(), quote(prefix + ".index"), " has no entry ", quote(key));
  Stored stored{parse<wire::BundleEntryProto>(found->second)};
  const wire::BundleEntryProto &proto = stored.proto;
  stored.entry.spec = {dtypeOf(proto.dtype()), shapeOf(proto.shape())};
  LATHE_REQUIRE(stored.entry.spec.isStatic(), "the entry ", quote(key), " has no shape");
  if (!proto.slices().empty())
    return stored;

  const std::string path =
      cat(prefix, llvm::format(".data-%05d-of-%05d", proto.shard_id(), shardCount));
  if (!shards.contains(proto.shard_id()))
    shards[proto.shard_id()] = mapFile(path);
  const Bytes &shard = shards[proto.shard_id()];
  stored.description = cat(quote(key), " in ", quote(path));
  stored.entry.bytes = shard.share(shard.view.substr(proto.offset(), proto.size()));
  LATHE_REQUIRE(stored.entry.bytes.view.size() == proto.size(), quote(path),
                " is cut short: it ends before ", quote(key), " does");
  return stored;
}

Tensor Bundle::assemble(const std::string &key, const wire::BundleEntryProto &whole) {
  const Spec spec{dtypeOf(whole.dtype()), shapeOf(whole.shape())};
  // Before any memory is taken, the shards must be seen to hold as much as the index declares.
  int64_t covered = 0;
  std::set<std::string> seen;
  for (const auto &slice : whole.slices()) {
    const Stored stored = locate(sliceKey(key, slice));
    const int64_t count = elementCount(stored.entry.spec.dims());
    LATHE_REQUIRE(count <= stored.entry.bytes.view.size() &&
                      seen.insert(sliceKey(key, slice)).second,
                  "a slice of ", quote(key), " is damaged");
    covered += count;
  }
  LATHE_REQUIRE(covered == elementCount(spec.dims()), "the slices of ", quote(key),
                " do not cover it");
  Tensor result = Tensor::zeros(spec.dtype, spec.dims());
  for (const auto &slice : whole.slices()) {
    Stored stored = locate(sliceKey(key, slice));
    stored.check();
    const Entry &entry = stored.entry;
    const Tensor piece =
        entry.decoded ? entry.decoded : Tensor::over(spec.dtype, entry.spec.dims(), entry.bytes);
    Shape begin;
    bool fits = piece.dtype() == spec.dtype && piece.rank() == spec.rank() &&
                slice.extent_size() == spec.rank();
    for (auto [extent, size, room] : llvm::zip(slice.extent(), piece.shape(), spec.dims())) {
      begin.push_back(extent.start());
      fits = fits && extent.start() >= 0 && extent.start() <= room - size;
    }
    LATHE_REQUIRE(fits, stored.description, " does not fit its tensor");
    kernels::writeBox(result, piece, begin);
    if (spec.dtype == DType::String)
      result.retain(piece);
  }
  return result;
}

std::vector<Bundle::Entry> Bundle::read(ArrayRef<std::string> keys) {
  std::vector<Stored> all;
  for (const std::string &key : keys) {
    Stored &stored = all.emplace_back(locate(key));
    if (!stored.proto.slices().empty())
      stored.entry.decoded = assemble(key, stored.proto);
  }
  std::vector<Entry> entries(all.size());
  parallelFor(static_cast<int64_t>(all.size()), 1, [&](int64_t i, int64_t) {
    if (!all[i].entry.decoded)
      all[i].check();
    entries[i] = all[i].entry;
  });
  return entries;
}

} // namespace lathe::tf
