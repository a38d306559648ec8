#include "Tensor/Numpy.h"

#include "Support/Text.h"
#include "Support/Zip.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Endian.h"

#include <cstring>

namespace lathe {
namespace {

constexpr llvm::StringLiteral kMagic = "\x93NUMPY";

/// NumPy's code without the byte order: "f4".
std::string codeOf(DType dtype) {
  char kind = isUnsigned(dtype) ? 'u' : 'i';
  if (dtype == DType::Bool)
    kind = 'b';
  if (isFloat(dtype) || isComplex(dtype))
    kind = isFloat(dtype) ? 'f' : 'c';
  return cat(kind, sizeOf(dtype));
}

DType dtypeOfCode(StringRef code) {
  for (auto dtype = DType::Bool; isNumeric(dtype);
       dtype = static_cast<DType>(static_cast<int>(dtype) + 1))
    if (codeOf(dtype) == code)
      return dtype;
  LATHE_REQUIRE(!code.starts_with("O"),
                "it holds pickled Python objects; save numbers, or text with astype('S')");
  fail("its dtype ", quote(code), " is not a number or text");
}

struct Header {
  StringRef code;
  bool bigEndian = false;
  bool fortranOrder = false;
  Shape shape;
};

/// Parses the header, and leaves `file` at the data.
Header takeHeader(StringRef &file) {
  LATHE_REQUIRE(file.size() >= 12 && file.consume_front(kMagic), "it is not a NumPy array");
  const size_t lengthSize = file[0] == 1 ? 2 : 4;
  const size_t length = lengthSize == 2 ? llvm::support::endian::read16le(file.data() + 2)
                                        : llvm::support::endian::read32le(file.data() + 2);
  file = file.drop_front(2 + lengthSize);
  LATHE_REQUIRE(length <= file.size(), "its header is cut short");
  const StringRef text = file.take_front(length);
  file = file.drop_front(length);

  auto field = [&](StringRef key) { return text.split(key).second.split(':').second.ltrim(); };
  Header header;
  StringRef code = field("descr");
  StringRef shape = field("shape");
  LATHE_REQUIRE(code.consume_front("'") && shape.consume_front("("),
                "its header is damaged, or describes a structured array");
  header.bigEndian = code.starts_with(">");
  header.code = code.split('\'').first.ltrim("<>|=");
  header.fortranOrder = field("fortran_order").starts_with("True");
  SmallVector<StringRef> sizes;
  shape.split(')').first.trim().split(sizes, ',', -1, /*KeepEmpty=*/false);
  for (const StringRef size : sizes)
    LATHE_REQUIRE(!size.trim(" L").getAsInteger(10, header.shape.emplace_back()) &&
                      header.shape.back() >= 0,
                  "its shape is damaged");
  return header;
}

Bytes swapBytes(StringRef data, size_t width) {
  std::string swapped = data.str();
  for (size_t at = 0; at < swapped.size(); at += width)
    std::reverse(swapped.data() + at, swapped.data() + at + width);
  return Bytes::own(std::move(swapped));
}

Bytes toRowMajor(StringRef data, Dims shape, size_t width) {
  std::string ordered(data.size(), '\0');
  const Shape strides = stridesOf(shape);
  for (size_t source = 0; source * width < data.size(); ++source) {
    size_t target = 0;
    size_t rest = source;
    for (auto [size, stride] : llvm::zip(shape, strides)) {
      target += rest % size * stride;
      rest /= size;
    }
    std::memcpy(&ordered[target * width], data.data() + source * width, width);
  }
  return Bytes::own(std::move(ordered));
}

std::string toUtf8(StringRef utf32) {
  std::string text;
  for (; !utf32.empty(); utf32 = utf32.drop_front(4)) {
    std::array<char, UNI_MAX_UTF8_BYTES_PER_CODE_POINT> encoded{};
    char *end = encoded.data();
    LATHE_REQUIRE(llvm::ConvertCodePointToUTF8(llvm::support::endian::read32le(utf32.data()), end),
                  "its text is not valid Unicode");
    text.append(encoded.data(), end);
  }
  return text;
}

StoredArray parseNpy(StringRef name, const Bytes &file) {
  Bytes data = file;
  const Header header = takeHeader(data.view);
  const bool unicode = header.code.starts_with("U");
  const bool text = unicode || header.code.starts_with("S");
  const DType dtype = text ? DType::String : dtypeOfCode(header.code);
  uint32_t length = 0;
  LATHE_REQUIRE(!text || (!header.code.drop_front().getAsInteger(10, length) && length > 0),
                "its text has no valid width");
  const size_t textUnit = unicode ? 4 : 1;
  const size_t width = text ? length * textUnit : sizeOf(dtype);
  const int64_t count = elementCount(header.shape);
  const size_t size = multiplyDims(count, static_cast<int64_t>(width));
  LATHE_REQUIRE(size <= data.view.size(), "it is cut short: its shape ", show(header.shape),
                " needs ", size, " bytes, and it has ", data.view.size());
  data.view = data.view.take_front(size);

  if (header.bigEndian)
    data = swapBytes(data.view, text ? textUnit : sizeOf(realOf(dtype)));
  if (header.fortranOrder)
    data = toRowMajor(data.view, header.shape, width);
  if (!text)
    return {name.str(), dtype, header.shape, data};
  std::vector<std::string> strings;
  for (int64_t i = 0; i < count; ++i) {
    const StringRef element = data.view.substr(i * width, width);
    strings.push_back(StringRef(unicode ? toUtf8(element) : element.str()).rtrim('\0').str());
  }
  return {name.str(), dtype, header.shape, {}, Tensor::ofStrings(header.shape, std::move(strings))};
}

std::string formatNpy(const Tensor &array) {
  const Tensor tensor = array.dtype() == DType::BF16 ? array.cast(DType::F32) : array;
  std::string code;
  std::string data;
  if (tensor.dtype() == DType::String) {
    size_t width = 1;
    for (const std::string_view text : tensor.values<std::string_view>())
      width = std::max(width, text.size());
    code = cat("|S", width);
    for (const std::string_view text : tensor.values<std::string_view>())
      data.append(text).append(width - text.size(), '\0');
  } else {
    LATHE_REQUIRE(isNumeric(tensor.dtype()), "a ", tensor.dtype(), " cannot be saved as an array");
    code = "<" + codeOf(tensor.dtype());
    data = tensor.raw();
  }
  std::string header = cat("{'descr': '", code, "', 'fortran_order': False, 'shape': (");
  for (const int64_t size : tensor.shape())
    header += cat(size, ",");
  header += ")}";
  constexpr size_t kPrefix = 10;
  header.resize(llvm::alignTo(kPrefix + header.size() + 1, 64) - kPrefix, ' ');
  header.back() = '\n';
  return cat(kMagic, '\1', '\0', static_cast<char>(header.size()),
             static_cast<char>(header.size() >> 8), header, data);
}

} // namespace

void StoredArray::requireReadable() const {
  LATHE_REQUIRE(problem.empty(), "array ", quote(name), ": ", problem);
}

Tensor StoredArray::part(int64_t first, Dims extents) const {
  const size_t width = sizeOf(dtype);
  return strings ? strings.part(first, extents)
                 : Tensor::over(dtype, extents,
                                numbers.share(numbers.view.substr(first * width,
                                                                  elementCount(extents) * width)));
}

std::vector<StoredArray> openArrays(const std::string &path) {
  const Bytes file = mapFile(path);
  return within(cat("cannot read ", quote(path)), [&]() -> std::vector<StoredArray> {
    if (file.view.starts_with(kMagic))
      return {parseNpy("", file)};
    LATHE_REQUIRE(file.view.starts_with("PK"), "it is not an .npz or .npy file");
    std::vector<StoredArray> arrays;
    for (const ZipMember &member : readZip(file)) {
      StringRef name = member.name;
      if (!name.consume_back(".npy"))
        continue;
      try {
        arrays.push_back(parseNpy(name, member.content));
      } catch (const Error &error) {
        arrays.push_back({.name = name.str(), .problem = error.what()});
      }
    }
    return arrays;
  });
}

void writeArrays(const AtomicFile &file, const NamedTensors &arrays) {
  std::vector<ZipMember> members;
  for (const auto &[name, tensor] : arrays)
    members.push_back({name + ".npy", Bytes::own(formatNpy(tensor))});
  writeZip(file, members);
}

} // namespace lathe
