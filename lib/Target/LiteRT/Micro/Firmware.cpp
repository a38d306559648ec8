// Names from the model stand only in string literals, and never in comments or identifiers.
#include "Target/LiteRT/Micro/Firmware.h"

#include "Support/Flags.h"
#include "Target/LiteRT/Files/Signatures.h"
#include "Target/LiteRT/Micro/Arena.h"
#include "Target/LiteRT/Micro/Kernels.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

#include <filesystem>
#include <set>

namespace lathe::tfl {
namespace {

constexpr llvm::StringLiteral kFirstLine =
    "// Written by Tensorlathe. Converting the model again replaces this file.\n";

std::string literal(StringRef text) {
  std::string escaped;
  for (const unsigned char c : text)
    escaped +=
        llvm::isPrint(static_cast<char>(c)) && !StringRef("\"\\?").contains(static_cast<char>(c))
            ? std::string(1, static_cast<char>(c))
            : cat(llvm::format("\\%03o", c));
  return cat("\"", escaped, "\"");
}

/// It ends in "model", so it is no keyword.
std::string namespaceOf(StringRef header) {
  SmallVector<StringRef> words;
  for (StringRef rest = header.drop_back(2); !rest.empty(); rest = rest.drop_while(llvm::isAlnum)) {
    rest = rest.drop_until(words.empty() ? llvm::isAlpha : llvm::isAlnum);
    if (!rest.empty())
      words.push_back(rest.take_while(llvm::isAlnum));
  }
  if (words.empty() || words.back() != "model")
    words.push_back("model");
  return llvm::join(words, "_");
}

std::string describePorts(StringRef side, const wire::SubGraph &graph, Dims tensors,
                          const StoredSignature::Ports &ports) {
  std::string rows;
  for (auto [position, index] : llvm::enumerate(tensors)) {
    const wire::Tensor &tensor = *graph.tensors()->Get(index);
    const auto port = llvm::find_if(ports, [&](const auto &one) { return one.second == position; });
    const wire::Quantization *numbers = tensor.quantization();
    const bool isQuantized = numbers && countOf(numbers->scale()) > 0;
    const auto sizes =
        llvm::map_to_vector(intsOf(tensor.shape()), [](int64_t n) { return cat(n); });
    rows += cat("    {", literal(port == ports.end() ? textOf(tensor.name()) : port->first), ", ",
                literal(nameOf(dtypeOfTensorType(tensor.type()))), ", ", sizes.size(), ", {",
                llvm::join(sizes, ", "), "}, ", bytesOf(&tensor), ", ",
                llvm::format("%.8ef", isQuantized ? numbers->scale()->Get(0) : 0), ", ",
                isQuantized ? numbers->zero_point()->Get(0) : 0, "},\n");
  }
  return cat("constexpr int k", side, "Count = ", tensors.size(), ";\n",
             rows.empty() ? "" : cat("constexpr Port k", side, "s[] = {\n", rows, "};\n"));
}

std::string describeOperators(const wire::Model &model) {
  std::set<std::string> methods;
  std::string missing;
  for (size_t i = 0; i < countOf(model.operator_codes()); ++i) {
    const wire::OperatorCode &code = *model.operator_codes()->Get(i);
    const Operator *row = findOperator(code.builtin_code());
    const StringRef custom = textOf(code.custom_code());
    if (row || !resolverMethodOf(custom).empty())
      methods.insert(row ? resolverMethodOf(*row) : resolverMethodOf(custom).str());
    else
      missing += cat(missing.empty() ? "" : ", ", literal(custom));
  }
  std::string calls;
  for (const std::string &method : methods)
    calls += cat("  if (resolver.", method, "() != 0) return false;\n");
  return cat(
      "constexpr int kOperatorCount = ", std::max<size_t>(countOf(model.operator_codes()), 1),
      ";\n",
      missing.empty() ? ""
                      : cat("// Register these yourself, with AddCustom.\n"
                            "constexpr const char *kCustomOperators[] = {",
                            missing, "};\n"),
      "\n// Fills a tflite::MicroMutableOpResolver<kOperatorCount>. Returns whether it could.\n"
      "template <typename Resolver>\nbool AddOperators(Resolver &resolver) {\n",
      calls.empty() ? "  (void)resolver;\n" : calls, "  return true;\n}\n");
}

std::string headerOf(MLIRContext *context, const Bytes &file, StringRef space) {
  const wire::Model &model = *wire::GetModel(file.view.data());
  const wire::SubGraph &graph = *model.subgraphs()->Get(0);
  const StoredSignature signature = storedSignaturesOf(model).front();
  const std::optional<Arena> arena = arenaOf(context, file);
  return cat(
      kFirstLine, "#pragma once\n\n#include <stddef.h>\n#include <stdint.h>\n\nnamespace ", space,
      " {\n\n// The .tflite file, for tflite::GetModel.\nconstexpr size_t kModelSize = ",
      file.view.size(), ";\nalignas(16) extern const unsigned char kModel[kModelSize];\n\n",
      arena
          ? cat("// Enough for the reference kernels. Optimized ones, such as CMSIS-NN's, may ask "
                "for more.\nconstexpr size_t kArenaSize = ",
                arena->bytes, ";\n")
          : "// The arena's size is not known, as it depends on the custom operators.\n",
      "// If this is not 0, the interpreter needs tflite::MicroResourceVariables for so many.\n"
      "constexpr int kVariableCount = ",
      variableCountOf(file),
      ";\n\n// An input or an output, in the interpreter's order.\n"
      "struct Port {\n  const char *name;\n  const char *dtype;\n  int rank;\n  int shape[8];\n"
      "  size_t bytes;\n  // A real number is scale * (stored - zero_point). Plain numbers have a "
      "scale of 0.\n  float scale;\n  int32_t zero_point;\n};\n\n",
      describePorts("Input", graph, intsOf(graph.inputs()), signature.inputs),
      describePorts("Output", graph, intsOf(graph.outputs()), signature.outputs), "\n",
      describeOperators(model), "\n}  // namespace ", space, "\n");
}

std::string sourceOf(StringRef bytes, StringRef header, StringRef space) {
  constexpr size_t kPerLine = 16;
  std::string text = cat(kFirstLine, "#include \"", header, "\"\n\nnamespace ", space,
                         " {\n\nalignas(16) const unsigned char kModel[kModelSize] = {");
  for (auto [i, byte] : llvm::enumerate(bytes.bytes())) {
    text += i % kPerLine == 0 ? "\n  0x" : " 0x";
    text += {llvm::hexdigit(byte >> 4, true), llvm::hexdigit(byte & 15, true), ','};
  }
  return cat(text, "\n};\n\n}  // namespace ", space, "\n");
}

} // namespace

std::string headerBeside(StringRef output) {
  return output.consume_back(".cc") || output.consume_back(".cpp") ? cat(output, ".h") : "";
}

FirmwareFiles::FirmwareFiles(const std::string &output)
    : headerName(std::filesystem::path(headerBeside(output)).filename().string()), source(output),
      header(headerBeside(output)) {
  if (headerName.find_first_of("\"\\?\n\r") != std::string::npos)
    misuse(cat("C++ cannot include a header named ", quote(headerName),
               "; name the output otherwise"));
  const std::string path = headerBeside(output);
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored) &&
      !std::filesystem::is_empty(path, ignored) &&
      !mapFile(path).view.starts_with(kFirstLine.rtrim()))
    misuse(cat("the header would replace ", quote(path),
               ", which lathe did not write; move it, or name the output otherwise"));
}

SmallVector<AtomicFile *> FirmwareFiles::write(MLIRContext *context, const Bytes &model) {
  const std::string space = namespaceOf(headerName);
  source.writeAt(0, sourceOf(model.view, headerName, space));
  header.writeAt(0, headerOf(context, model, space));
  return {&source, &header};
}

} // namespace lathe::tfl
