#include "Target/NNText/NNText.h"

#include "Dialect/NN/Analysis/Costs.h"
#include "Import/Importer.h"
#include "Import/MlirText.h"

namespace lathe {
namespace {

constexpr llvm::StringLiteral kVersionAttribute = "nn.version";
/// Goes up when an op's spelling or meaning changes. Older versions must stay readable.
constexpr int64_t kVersion = 2;

/// Read from the text, since a newer version may not parse.
std::optional<int64_t> versionOf(StringRef file) {
  StringRef rest = file.split(cat(kVersionAttribute, " = ")).second;
  int64_t version = 0;
  return rest.consumeInteger(10, version) ? std::nullopt : std::optional(version);
}

class FileStream : public llvm::raw_ostream {
public:
  explicit FileStream(const AtomicFile &file) : file(file) { SetBufferSize(1 << 20); }

  /// Throws what could not be thrown through the printer.
  void finish() {
    flush();
    if (failure)
      std::rethrow_exception(failure);
  }

private:
  void write_impl(const char *bytes, size_t size) override {
    try {
      file.writeAt(std::exchange(written, written + size), {bytes, size});
    } catch (...) {
      failure = std::current_exception();
    }
  }
  [[nodiscard]] uint64_t current_pos() const override { return written; }

  const AtomicFile &file;
  uint64_t written = 0;
  std::exception_ptr failure;
};

mlir::OwningOpRef<ModuleOp> importText(MLIRContext *context, StringRef file,
                                       const nn::Selection &selection) {
  const int64_t version = versionOf(file).value_or(0);
  LATHE_REQUIRE(version >= 1 && version <= kVersion, "it has version ", version,
                " of the format, and this lathe reads up to ", kVersion);
  const mlir::OwningOpRef<ModuleOp> module = parseMlirText(context, file);
  module.get()->removeAttr(kVersionAttribute);
  return nn::importModule(*module, [](Operation *) -> nn::Lowering { return nullptr; }, selection);
}

class NnTextTarget : public Target {
public:
  explicit NnTextTarget(const Target &eventual) : eventual(eventual) {}

  [[nodiscard]] StringRef name() const override { return "mlir"; }
  [[nodiscard]] bool needsFixedBatch() const override { return eventual.needsFixedBatch(); }
  [[nodiscard]] nn::TargetRules quantizerRules() const override {
    return eventual.quantizerRules();
  }

  [[nodiscard]] Written write(ModuleOp module, const Output &output) const override {
    nn::refuseIfBlocked(nn::opaqueBlockers(module));
    writeNnText(module, output.file);
    return {nn::countOps(module)};
  }

  [[nodiscard]] mlir::OwningOpRef<ModuleOp> readBack(MLIRContext *context,
                                                     const Bytes &file) const override {
    return importText(context, file.view, {});
  }

private:
  const Target &eventual;
};

} // namespace

Reader nnTextReader() {
  return {
      "MLIR",
      [](const ModelFile &file) {
        return !file.isInFolder && isMlirText(file.content.view) && versionOf(file.content.view);
      },
      [](MLIRContext *context, const ModelFile &file, const nn::Selection &selection,
         LoadedModel &model) { model.module = importText(context, file.content.view, selection); }};
}

std::unique_ptr<Target> nnTextTarget(const Target &eventual) {
  return std::make_unique<NnTextTarget>(eventual);
}

void writeNnText(ModuleOp module, llvm::raw_ostream &stream) {
  module->setAttr(kVersionAttribute, mlir::Builder(module).getI64IntegerAttr(kVersion));
  module.print(stream, mlir::OpPrintingFlags().enableDebugInfo().assumeVerified());
}

void writeNnText(ModuleOp module, const AtomicFile &file) {
  FileStream stream(file);
  writeNnText(module, stream);
  stream.finish();
}

} // namespace lathe
