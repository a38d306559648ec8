// A libFuzzer target: lathe-fuzz --parser=NAME, in a folder that fuzz.py has prepared. Each input
// takes the place of one file of a conversion, which then runs to its end, verification included.
#include "Import/TensorFlow/Files/Message.h"
#include "Pipeline/Convert.h"
#include "Support/Crc32c.h"
#include "Support/Parallel.h"
#include "Support/Zip.h"
#include "llvm/Support/Endian.h"

#include <fstream>
#include <random>

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

namespace lathe {
namespace {

struct Parser {
  StringRef name;
  /// The file that the input replaces, and the model that is converted then.
  const char *file;
  const char *model;
};

constexpr auto kParsers = std::to_array<Parser>({
    {"savedmodel", "saved_model/saved_model.pb", "saved_model"},
    {"bundle", "saved_model/variables/variables.index", "saved_model"},
    {"graphdef", "input", "input"},
    {"tflite", "input", "input"},
    {"onnx", "input", "input"},
    {"pt2", "input", "input"},
    {"stablehlo-text", "input", "input"},
    {"stablehlo-bytecode", "input", "input"},
    {"mlir-text", "input", "input"},
    {"archive", "input", "input"},
    {"npz", "input", "dense.pb"},
    {"recipe", "input", "dense.pb"},
    {"statistics", "input", "dense.pb"},
    {"table", "input.csv", "dense.pb"},
    {"op-library", "input", "custom.pbtxt"},
    {"config", "llama/config.json", "llama"},
    {"safetensors", "llama/model.safetensors", "llama"},
    {"litertlm", "input", "input"},
});

const Parser *parser = nullptr;

/// Mends an index of one data block, or no mutation would get past its checksums.
void mendChecksums(std::string &table) try {
  auto mend = [&](uint64_t offset, uint64_t size) {
    if (offset < table.size() && size < table.size() && offset + size + 5 <= table.size())
      llvm::support::endian::write32le(&table[offset + size + 1],
                                       std::rotr(crc32c({&table[offset], size + 1}), 15) +
                                           0xa282ead8);
  };
  StringRef footer = StringRef(table).take_back(48);
  std::array<uint64_t, 4> handles{};
  for (uint64_t &number : handles)
    number = tf::takeVarint(footer);
  mend(0, handles[0] - 5);
  mend(handles[2], handles[3]);
} catch (const Error &) {
  return;
}

/// The input is a program's JSON, as no mutation of the archive would get past its checksums.
void writeProgram(const std::string &path, std::string json) {
  std::vector<ZipMember> members = readZip(mapFile("weights.pt2"));
  llvm::find_if(members, [](const ZipMember &member) {
    return member.name.ends_with("models/model.json");
  })->content = Bytes::own(std::move(json));
  AtomicFile file(path);
  writeZip(file, members);
  file.commit();
}

/// The input is only the header, or nearly all mutations would fall among the weights.
void addWeights(std::string &header) {
  const Bytes weights = mapFile(cat(parser->name, ".rest"));
  if (parser->name == "safetensors") {
    const uint64_t size = header.size();
    header.insert(0, reinterpret_cast<const char *>(&size), sizeof size);
  }
  header += weights.view;
}

ConvertOptions jobFor(const Parser &chosen) {
  ConvertOptions job{.model = std::string(chosen.model), .output = "output.tflite"};
  // Running a language model takes far longer than reading it.
  job.verify = chosen.name != "safetensors" && chosen.name != "litertlm";
  if (chosen.name == "npz")
    job.verification.data.paths = {chosen.file};
  if (chosen.name == "recipe") {
    job.quantization.recipeFile = chosen.file;
    job.quantization.calibration.paths = {"dense.npz"};
  }
  if (chosen.name == "op-library")
    job.selection.opLibraries = {chosen.file};
  if (chosen.name == "statistics" || chosen.name == "table") {
    job.quantization.mode = quant::Mode::Int8;
    job.quantization.calibration.paths = {chosen.file};
  }
  return job;
}

/// Changes a number, or drops or repeats a line, which mostly leaves the syntax whole.
void mutateText(std::string &text, std::minstd_rand &random) {
  constexpr auto kNumbers = std::to_array<const char *>(
      {"0", "0", "1", "2", "3", "5", "-1", "-2", "65", "2147483647", "9223372036854775807"});
  const size_t place = random() % text.size();
  if (const size_t first = text.find_first_of("0123456789", place);
      first != std::string::npos && random() % 4 != 0) {
    text.replace(first, text.find_first_not_of("0123456789", first) - first,
                 kNumbers[random() % kNumbers.size()]);
    return;
  }
  const size_t start = text.rfind('\n', place) + 1;
  const size_t length = std::min(text.find('\n', start), text.size() - 1) + 1 - start;
  if (random() % 2 == 0)
    text.erase(start, length);
  else
    text.insert(start, text.substr(start, length));
}

/// Changes a small number in place, which keeps lengths and offsets right.
void mutateBinary(std::string &bytes, std::minstd_rand &random) {
  size_t place = random() % bytes.size();
  for (int tries = 0; tries < 8 && (bytes[place] <= 0 || bytes[place] > 16); ++tries)
    place = random() % bytes.size();
  const std::array<int, 8> values{
      0, 1, bytes[place] + 1, bytes[place] - 1, bytes[place] + 2, bytes[place] - 2, 127, -1};
  bytes[place] = static_cast<char>(values[random() % values.size()]);
}

} // namespace
} // namespace lathe

extern "C" int LLVMFuzzerInitialize(const int *argc, char ***argv) {
  using namespace lathe;
  for (StringRef word : ArrayRef(*argv, *argc))
    if (word.consume_front("--parser="))
      for (const Parser &known : kParsers)
        parser = known.name == word ? &known : parser;
  if (!parser) {
    llvm::errs() << "name one of the parsers that fuzz.py lists, with --parser=NAME\n";
    std::exit(2);
  }
  setThreadCount(1);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  if (size == 0 || random() % 4 == 0)
    return LLVMFuzzerMutate(data, size, room);
  std::string input(data, data + size);
  (lathe::tf::looksLikeText(input) ? lathe::mutateText : lathe::mutateBinary)(input, random);
  return input.copy(reinterpret_cast<char *>(data), room);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  using namespace lathe;
  std::string input(data, data + size);
  if (parser->name == "bundle")
    mendChecksums(input);
  if (parser->name == "safetensors" || parser->name == "litertlm")
    addWeights(input);
  if (parser->name == "pt2")
    writeProgram(parser->file, input);
  else
    std::ofstream(parser->file, std::ios::binary) << input;
  try {
    convert(jobFor(*parser));
  } catch (const std::length_error &) {
    return 0;
  } catch (const Error &error) {
    // A refusal is right, unless it puts the blame on lathe.
    if (error.kind == Error::Kind::Mismatch) {
      llvm::errs() << "FAULT: " << error.what() << "\n";
      std::abort();
    }
  }
  return 0;
}
