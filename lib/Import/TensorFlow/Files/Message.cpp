#include "Import/TensorFlow/Files/Message.h"

#include "llvm/Support/ConvertUTF.h"

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

namespace lathe::tf {
namespace {

struct FirstError : google::protobuf::io::ErrorCollector {
  void AddError(int line, int /*column*/, const std::string &text) override {
    if (message.empty())
      message = cat("line ", line + 1, ": ", text);
  }
  std::string message;
};

/// The text format needs the fields' names, which the generated classes lack.
std::string textToBinary(const std::string &text, const std::string &type) {
  constexpr auto kDescriptors = std::to_array<unsigned char>({
#embed "Import/TensorFlow/Files/Wire.descriptors"
  });
  google::protobuf::FileDescriptorSet files;
  files.ParseFromArray(kDescriptors.data(), kDescriptors.size());
  google::protobuf::DescriptorPool pool;
  pool.BuildFile(files.file(0));
  google::protobuf::DynamicMessageFactory factory;
  const std::unique_ptr<google::protobuf::Message> message(
      factory.GetPrototype(pool.FindMessageTypeByName(type))->New());

  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(100);
  parser.RecordErrorsTo(&error);
  LATHE_REQUIRE(parser.ParseFromString(text, message.get()),
                "it is not valid protobuf text: ", error.message);
  return message->SerializeAsString();
}

bool hasUtf16Mark(StringRef file) {
  return llvm::hasUTF16ByteOrderMark({file.data(), file.size()});
}

} // namespace

bool looksLikeText(StringRef file) {
  return hasUtf16Mark(file) || llvm::all_of(file.take_front(256).bytes(), [](uint8_t c) {
           return c >= ' ' || c == '\n' || c == '\r' || c == '\t';
         });
}

Bytes toBinary(const Bytes &file, const google::protobuf::MessageLite &example) {
  if (!looksLikeText(file.view))
    return file;
  std::string text;
  if (StringRef view = file.view; !hasUtf16Mark(view)) {
    view.consume_front("\xef\xbb\xbf");
    text = view;
  } else {
    LATHE_REQUIRE(llvm::convertUTF16ToUTF8String(ArrayRef(view.data(), view.size() / 2 * 2), text),
                  "its UTF-16 text is damaged");
  }
  return Bytes::own(textToBinary(text, example.GetTypeName()));
}

std::optional<DType> findDType(int dataType) {
  constexpr int kReferenceOffset = 100;
  // clang-format off
  switch (dataType > kReferenceOffset ? dataType - kReferenceOffset : dataType) {
  case wire::DT_FLOAT: return DType::F32;
  case wire::DT_DOUBLE: return DType::F64;
  case wire::DT_HALF: return DType::F16;
  case wire::DT_BFLOAT16: return DType::BF16;
  case wire::DT_INT8: case wire::DT_QINT8: return DType::I8;
  case wire::DT_INT16: case wire::DT_QINT16: return DType::I16;
  case wire::DT_INT32: case wire::DT_QINT32: return DType::I32;
  case wire::DT_INT64: return DType::I64;
  case wire::DT_UINT8: case wire::DT_QUINT8: return DType::U8;
  case wire::DT_UINT16: case wire::DT_QUINT16: return DType::U16;
  case wire::DT_UINT32: return DType::U32;
  case wire::DT_UINT64: return DType::U64;
  case wire::DT_BOOL: return DType::Bool;
  case wire::DT_COMPLEX64: return DType::C64;
  case wire::DT_COMPLEX128: return DType::C128;
  case wire::DT_STRING: return DType::String;
  case wire::DT_RESOURCE: return DType::Resource;
  case wire::DT_VARIANT: return DType::Variant;
  default: return std::nullopt;
  }
  // clang-format on
}

DType dtypeOf(int dataType) {
  if (const std::optional<DType> dtype = findDType(dataType))
    return *dtype;
  fail("TensorFlow's dtype number ", dataType, " is not supported");
}

std::optional<Shape> shapeOf(const wire::TensorShapeProto &shape) {
  if (shape.unknown_rank())
    return std::nullopt;
  Shape dims;
  for (const auto &dim : shape.dim())
    dims.push_back(dim.size() < 0 ? kDynamic : dim.size());
  return dims;
}

} // namespace lathe::tf
