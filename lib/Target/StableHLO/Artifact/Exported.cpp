#include "Target/StableHLO/Artifact/Artifact.h"
#include "Target/StableHLO/Artifact/Codes.h"
#include "flatbuffers/flatbuffers.h"
#include "llvm/Support/Endian.h"

namespace lathe::hlo {
namespace {

using flatbuffers::Offset;
using flatbuffers::Vector;
using Strings = Vector<Offset<flatbuffers::String>>;
using Tables = Offset<Vector<Offset<void>>>;

constexpr flatbuffers::voffset_t field(int number) { return 4 + 2 * number; }

// clang-format off
enum ExportedField : flatbuffers::voffset_t {
  kVersion = field(0), kName = field(1), kInputTree = field(2),
  kOutputTree = field(4), kPlatforms = field(9), kDisabledChecks = field(12),
  kModule = field(13), kConvention = field(14), kKeptArguments = field(15),
  kIsPolymorphic = field(16), kDevices = field(18), kArrays = field(19), kInputs = field(22),
  kOutputs = field(23), kInputShardings = field(24), kOutputShardings = field(25),
};
/// JAX refuses what is more than six months behind its own.
constexpr uint16_t kFormatVersion = 13;
constexpr uint16_t kCallingConvention = 10;
enum class Node : int8_t { Leaf = 0, Tuple = 2, Dict = 4 };
constexpr auto kDTypes = std::to_array({
    DType::Bool, DType::I8, DType::I16, DType::I32, DType::I64, DType::U8, DType::U16, DType::U32,
    DType::U64, DType::F16, DType::F32, DType::F64, DType::C64, DType::C128, DType::BF16});
// clang-format on

class ExportedBuilder : public flatbuffers::FlatBufferBuilder {
public:
  Offset<void> node(Node kind, const std::vector<Offset<void>> &children = {}) {
    const Tables all = CreateVector(children);
    const auto start = StartTable();
    AddElement<int8_t>(field(0), static_cast<int8_t>(kind), 0);
    AddOffset(field(1), all);
    return EndTable(start);
  }

  Offset<void> tupleOf(size_t leaves) {
    return node(Node::Tuple, std::vector(leaves, node(Node::Leaf)));
  }

  /// Tables in which every field has its default.
  Tables blanks(size_t count) {
    return CreateVector(std::vector<Offset<void>>(count, EndTable(StartTable())));
  }

  template <typename T>
  Offset<Vector<T>> numbers(Dims all) {
    return CreateVector(std::vector<T>(all.begin(), all.end()));
  }

  Tables arrays(ArrayRef<HloValue> names, ArrayRef<std::vector<std::string>> shapes) {
    std::vector<Offset<void>> all;
    for (auto [name, shape] : llvm::zip(names, shapes)) {
      LATHE_REQUIRE(!name.quantized, "JAX has no quantized types for inputs and outputs; add "
                                     "--quantized-types integer");
      LATHE_REQUIRE(!llvm::is_contained(shape, ""),
                    "JAX needs a formula for each size of an output; fix the inputs' sizes with "
                    "--input-shape, or write an artifact");
      const Offset<Strings> sizes = CreateVectorOfStrings(shape);
      const auto start = StartTable();
      AddOffset(field(1), sizes);
      AddElement<int8_t>(
          field(2), static_cast<int8_t>(llvm::find(kDTypes, name.spec.dtype) - kDTypes.begin()), 0);
      all.emplace_back(EndTable(start));
    }
    return CreateVector(all);
  }
};

} // namespace

std::optional<Exported> readExported(StringRef file) {
  file = file.take_front(FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(file.bytes_begin(), file.size());
  const size_t root = verifier.VerifyOffset(0);
  const auto *table = reinterpret_cast<const flatbuffers::Table *>(file.data() + root);
  if (root == 0 || !table->VerifyTableStart(verifier) || !table->VerifyOffset(verifier, kModule) ||
      !table->VerifyOffset(verifier, kPlatforms) || !table->VerifyOffset(verifier, kKeptArguments))
    return std::nullopt;
  const auto *module = table->GetPointer<const Vector<char> *>(kModule);
  const auto *platforms = table->GetPointer<const Strings *>(kPlatforms);
  const auto *kept = table->GetPointer<const Vector<uint16_t> *>(kKeptArguments);
  if (!module || !platforms || !kept || !verifier.VerifyVector(module) ||
      !verifier.VerifyVector(platforms) || !verifier.VerifyVectorOfStrings(platforms) ||
      !verifier.VerifyVector(kept))
    return std::nullopt;
  Exported exported{{module->data(), module->size()}, {}, Shape(kept->begin(), kept->end())};
  for (const flatbuffers::String *platform : *platforms)
    exported.platforms.push_back(platform->str());
  return exported.artifact.starts_with(kMagic) ? std::optional(exported) : std::nullopt;
}

void writeExported(const Program &program, const AtomicFile &file) {
  const Function &main = program.functions.front();
  LATHE_REQUIRE(main.name == "main", "JAX loads one function; choose it with --signature");
  const HloValues &inputs = main.body.arguments;
  const HloValues &outputs = main.body.ops.back().operands;
  ExportedBuilder b;
  // Made first, it ends the buffer, so that the artifact can be streamed in after it.
  const auto module = b.CreateVector(std::vector<uint8_t>());
  const auto name = b.CreateString(main.name);
  const auto inputTree = b.node(Node::Tuple, {b.tupleOf(inputs.size()), b.node(Node::Dict)});
  const auto outputTree = outputs.size() == 1 ? b.node(Node::Leaf) : b.tupleOf(outputs.size());
  const Tables arrays =
      b.arrays(llvm::to_vector(llvm::concat<const HloValue>(inputs, outputs)), main.formulas);
  const int64_t inputCount = std::ssize(inputs);
  const auto inputArrays = b.numbers<uint32_t>(iota(0, inputCount));
  const auto outputArrays = b.numbers<uint32_t>(iota(inputCount, inputCount + std::ssize(outputs)));
  const auto inputShardings = b.numbers<uint32_t>(Shape(inputs.size(), 0));
  const auto outputShardings = b.numbers<uint32_t>(Shape(outputs.size(), 0));
  // The module suits any platform, so the check of it, whose kind is 0, is turned off.
  const auto platforms = b.CreateVectorOfStrings({"cpu"});
  const Tables checks = b.blanks(1);
  const auto kept = b.numbers<uint16_t>(iota(0, inputCount));

  const auto start = b.StartTable();
  b.AddElement<uint16_t>(kVersion, kFormatVersion, 0);
  b.AddOffset(kName, name);
  b.AddOffset(kInputTree, inputTree);
  b.AddOffset(kInputs, inputArrays);
  b.AddOffset(kOutputTree, outputTree);
  b.AddOffset(kOutputs, outputArrays);
  b.AddElement<uint32_t>(kDevices, 1, 0);
  b.AddOffset(kArrays, arrays);
  b.AddOffset(kInputShardings, inputShardings);
  b.AddOffset(kOutputShardings, outputShardings);
  b.AddOffset(kPlatforms, platforms);
  b.AddOffset(kDisabledChecks, checks);
  b.AddOffset(kModule, module);
  b.AddElement<uint16_t>(kConvention, kCallingConvention, 0);
  b.AddOffset(kKeptArguments, kept);
  b.AddElement<uint8_t>(kIsPolymorphic, program.isPolymorphic, 0);
  b.Finish(Offset<void>(b.EndTable(start)));

  const uint64_t size = writeArtifact(program, file, b.GetSize());
  LATHE_REQUIRE(b.GetSize() + size < FLATBUFFERS_MAX_BUFFER_SIZE,
                "JAX's own format holds at most 2 GB; write an artifact instead");
  llvm::support::endian::write32le(b.GetBufferPointer() + b.GetSize() - sizeof(uint32_t), size);
  file.writeAt(0, {reinterpret_cast<const char *>(b.GetBufferPointer()), b.GetSize()});
}

} // namespace lathe::hlo
