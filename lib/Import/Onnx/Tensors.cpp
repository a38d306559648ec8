#include "Import/Onnx/Tensors.h"

#include "Dialect/NN/IR/Constants.h"
#include "Import/Onnx/Onnx.h"
#include "Import/Onnx/Wire.pb.h"
#include "Import/Protobuf.h"

namespace lathe::onnx {
namespace {

namespace fs = std::filesystem;

bool isInside(const fs::path &path, const fs::path &folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

/// A link may not lead out of the folder either, but for those of a model hub's cache, which keeps
/// the content of every file in one other folder.
fs::path fileBeside(const fs::path &model, const std::string &name) {
  const fs::path relative = fs::path(name).lexically_normal();
  LATHE_REQUIRE(!name.empty() && name.find('\0') == std::string::npos && relative.is_relative() &&
                    *relative.begin() != "..",
                "its data file ", quote(name), " is outside the model's folder");
  std::error_code problem;
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path(), problem);
  const fs::path real = fs::canonical(folder / relative, problem);
  LATHE_REQUIRE(!problem && fs::is_regular_file(real, problem), "its data file ", quote(name),
                " is missing; it belongs in the model's folder");
  const fs::path content = fs::canonical(model, problem).parent_path();
  LATHE_REQUIRE(isInside(real, folder) || real.parent_path() == content, "its data file ",
                quote(name), " is a link to outside the model's folder; put the file itself there");
  return real;
}

/// The low `width` bytes of each number.
template <typename Numbers>
Bytes packed(const Numbers &numbers, size_t width) {
  std::string bytes;
  for (const auto number : numbers)
    bytes.append(reinterpret_cast<const char *>(&number), std::min(width, sizeof number));
  return Bytes::own(std::move(bytes));
}

Bytes listedData(const wire::Tensor &tensor, DType dtype) {
  const size_t width = sizeOf(realOf(dtype));
  if (realOf(dtype) == DType::F32)
    return packed(tensor.float_data(), width);
  if (realOf(dtype) == DType::F64)
    return packed(tensor.double_data(), width);
  if (dtype == DType::U32 || dtype == DType::U64)
    return packed(tensor.uint64_data(), width);
  return dtype == DType::I64 ? packed(tensor.int64_data(), width)
                             : packed(tensor.int32_data(), width);
}

} // namespace

std::optional<DType> findStoredDType(int64_t dataType) {
  // clang-format off
  switch (dataType) {
  case wire::FLOAT: return DType::F32;
  case wire::DOUBLE: return DType::F64;
  case wire::FLOAT16: return DType::F16;
  case wire::BFLOAT16: return DType::BF16;
  case wire::INT8: case wire::INT4: case wire::INT2: return DType::I8;
  case wire::UINT8: case wire::UINT4: case wire::UINT2: return DType::U8;
  case wire::INT16: return DType::I16;
  case wire::INT32: return DType::I32;
  case wire::INT64: return DType::I64;
  case wire::UINT16: return DType::U16;
  case wire::UINT32: return DType::U32;
  case wire::UINT64: return DType::U64;
  case wire::BOOL: return DType::Bool;
  case wire::COMPLEX64: return DType::C64;
  case wire::COMPLEX128: return DType::C128;
  case wire::STRING: return DType::String;
  default: return std::nullopt;
  }
  // clang-format on
}

DType storedDType(int64_t dataType) {
  if (const std::optional<DType> dtype = findStoredDType(dataType))
    return *dtype;
  fail("ONNX's dtype number ", dataType, " is not supported, nor is any float of under 16 bits");
}

int narrowBitsOf(int64_t dataType) {
  if (dataType == wire::INT2 || dataType == wire::UINT2)
    return 2;
  return dataType == wire::INT4 || dataType == wire::UINT4 ? 4 : 0;
}

Tensor unpackBits(StringRef packed, int bits, DType dtype, Dims shape) {
  const int64_t count = elementCount(shape);
  LATHE_REQUIRE(count >= 0 && llvm::divideCeil(count, 8 / bits) == packed.size(), packed.size(),
                " bytes do not hold ", show(shape), " numbers of ", bits, " bits");
  Tensor numbers(dtype, shape);
  auto *out = numbers.mutableData<int8_t>();
  for (int64_t i = 0; i < count; ++i) {
    const unsigned field = packed.bytes_begin()[i * bits / 8] >> i * bits % 8 & ((1U << bits) - 1);
    out[i] = static_cast<int8_t>(isSigned(dtype) ? llvm::SignExtend32(field, bits) : field);
  }
  return numbers;
}

Bytes TensorStore::external(ArrayRef<std::string> entries) {
  std::map<StringRef, StringRef> values;
  for (const std::string &entry : entries)
    values.insert(proto::entryOf(entry));
  const std::string name = values["location"].str();
  LATHE_REQUIRE(!file.path.empty(), "its weights are in the file ", quote(name),
                ", so give the model by its path");
  if (!opened.contains(name))
    opened[name] = mapFile(fileBeside(file.path, name));
  const Bytes &whole = opened[name];
  auto number = [&](StringRef key, uint64_t value) {
    LATHE_REQUIRE(!values.contains(key) || !values[key].getAsInteger(10, value), "its ", key,
                  " is no number");
    return value;
  };
  const uint64_t offset = number("offset", 0);
  const uint64_t length = number("length", whole.view.size() - offset);
  LATHE_REQUIRE(offset <= whole.view.size() && length <= whole.view.size() - offset,
                "its data file ", quote(name), " is cut short");
  return whole.share(whole.view.substr(offset, length));
}

StoredTensor TensorStore::read(StringRef message) {
  constexpr int kRaw = wire::Tensor::kRawDataFieldNumber;
  const auto tensor = proto::parse<wire::Tensor>(proto::withoutFields(message, kRaw));
  const Shape shape(tensor.dims().begin(), tensor.dims().end());
  LATHE_REQUIRE(shape.size() <= kMaxRank && isStatic(shape), "its shape is damaged");
  const DType dtype = storedDType(tensor.data_type());
  const int64_t count = elementCount(shape);
  const mlir::ShapedType type = nn::typeOf(context, {dtype, shape});
  if (dtype == DType::String) {
    LATHE_REQUIRE(count == tensor.string_data_size(), "it has the wrong number of strings");
    return {nn::toAttribute(type, Tensor::ofStrings(shape, {tensor.string_data().begin(),
                                                            tensor.string_data().end()}))};
  }
  const StringRef raw = proto::fieldOf(message, kRaw);
  Bytes bytes = raw.empty() ? listedData(tensor, dtype) : file.content.share(raw);
  if (tensor.data_location() == 1)
    bytes = external(llvm::to_vector(tensor.external_data()));
  if (const int bits = narrowBitsOf(tensor.data_type()))
    return {nn::toAttribute(type, unpackBits(bytes.view, bits, dtype, shape)), bits};
  const int64_t needed = multiplyDims(count, static_cast<int64_t>(sizeOf(dtype)));
  LATHE_REQUIRE(bytes.view.size() == needed ||
                    (tensor.data_location() == 1 && bytes.view.size() > needed),
                Spec{dtype, shape}, " needs ", needed, " bytes, but it has ", bytes.view.size());
  return {nn::toAttribute(type, bytes.share(bytes.view.take_front(needed)))};
}

StoredTensor TensorStore::readSparse(StringRef message) {
  using Sparse = wire::SparseTensor;
  auto part = [&](int number) {
    return nn::fromAttribute(read(proto::fieldOf(message, number)).elements);
  };
  const Tensor values = part(Sparse::kValuesFieldNumber);
  const Tensor indices = part(Sparse::kIndicesFieldNumber);
  const auto shape = llvm::to_vector<6>(proto::parse<Sparse>(message).dims());
  const Shape strides = indices.rank() == 2 ? stridesOf(shape) : Shape{1};
  LATHE_REQUIRE(isNumeric(values.dtype()) && indices.dtype() == DType::I64 && isStatic(shape) &&
                    indices.size() == values.size() * strides.size(),
                "its indices do not suit its values");
  Tensor dense = Tensor::zeros(values.dtype(), shape);
  const size_t width = sizeOf(values.dtype());
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (auto [axis, stride] : llvm::enumerate(strides))
      position = addDims(position,
                         multiplyDims(stride, indices.data<int64_t>()[i * strides.size() + axis]));
    LATHE_REQUIRE(position >= 0 && position < dense.size(), "an index is outside it");
    std::memcpy(dense.mutableData<char>() + position * width, values.data<char>() + i * width,
                width);
  }
  return {nn::toAttribute(nn::typeOf(context, dense.spec()), dense)};
}

std::vector<std::string> dataFilesOf(const std::string &model) {
  constexpr llvm::StringLiteral kEntry = "\x0a\x08location\x12";
  const ModelFile file{model, mapFile(model)};
  std::set<std::string> paths;
  StringRef rest = reader().recognizes(file) ? file.content.view : "";
  for (size_t at = 0; (at = rest.find(kEntry)) != StringRef::npos;) {
    rest = rest.drop_front(at + kEntry.size());
    const uint64_t length = proto::takeVarint(rest);
    paths.insert(fs::path(model).replace_filename(rest.take_front(length).str()));
  }
  return {paths.begin(), paths.end()};
}

uint64_t TensorStore::externalBytes() const {
  uint64_t total = 0;
  for (const auto &[name, bytes] : opened)
    total += bytes.view.size();
  return total;
}

} // namespace lathe::onnx
