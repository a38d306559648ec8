// Checked access to a file's tables, in which any vector or string may be missing.
#pragma once

#include "Target/LiteRT/Files/Wire_generated.h"
#include "Tensor/Tensor.h"

namespace lathe::tfl {

/// The builtin code of every custom op.
constexpr int kCustomCode = 32;

inline StringRef textOf(const flatbuffers::String *text) {
  return text ? StringRef(text->data(), text->size()) : "";
}

template <typename T>
Shape intsOf(const flatbuffers::Vector<T> *ints) {
  return ints ? Shape(ints->begin(), ints->end()) : Shape();
}

template <typename T>
size_t countOf(const flatbuffers::Vector<T> *vector) {
  return vector ? vector->size() : 0;
}

template <typename T>
const T &element(const flatbuffers::Vector<flatbuffers::Offset<T>> *vector, int64_t index,
                 StringRef what) {
  LATHE_REQUIRE(index >= 0 && index < countOf(vector), "there is no ", what, " ", index);
  return *vector->Get(index);
}

/// Bytes that are in the flatbuffer, or with an `offset` above 1 anywhere in the file.
inline Bytes bytesAt(const Bytes &file, const flatbuffers::Vector<uint8_t> *inside, uint64_t offset,
                     uint64_t size) {
  if (offset <= 1)
    return file.share(
        {inside ? reinterpret_cast<const char *>(inside->data()) : "", countOf(inside)});
  const StringRef bytes = file.view.substr(offset, size);
  LATHE_REQUIRE(bytes.size() == size, "it is cut short");
  return file.share(bytes);
}

inline Bytes bufferAt(const Bytes &file, const wire::Model &model, uint32_t index) {
  if (index == 0)
    return {};
  const wire::Buffer &buffer = element(model.buffers(), index, "buffer");
  return bytesAt(file, buffer.data(), buffer.offset(), buffer.size());
}

} // namespace lathe::tfl
