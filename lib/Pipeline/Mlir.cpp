#include "Pipeline/Mlir.h"

#include "Dialect/NN/IR/FormerNames.h"
#include "Import/Importer.h"
#include "Import/TensorFlow/Text/Adopt.h"
#include "Import/TensorFlow/Text/Syntax.h"
#include "Support/Nesting.h"
#include "Target/StableHLO/StableHLO.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/Regex.h"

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

} // namespace

mlir::OwningOpRef<ModuleOp> parseMlirText(MLIRContext *context, StringRef file, bool verifies) {
  requireShallow(file, kMaxMlirNesting);
  tf::loadTextDialects(context);
  std::string problem;
  const mlir::ScopedDiagnosticHandler handler(context, [&](mlir::Diagnostic &diagnostic) {
    auto place = diagnostic.getLocation()->findInstanceOf<mlir::FileLineColLoc>();
    if (problem.empty())
      problem = cat(place ? cat("line ", place.getLine(), ": ") : "", quote(diagnostic.str()));
    return mlir::success();
  });
  auto module = mlir::parseSourceString<ModuleOp>(nn::withCurrentOpNames(file, "nn."),
                                                  mlir::ParserConfig(context, verifies));
  LATHE_REQUIRE(module, "it is not valid MLIR: ", problem);
  return module;
}

bool isMlirText(StringRef file) {
  const StringRef start = file.take_front(1 << 20);
  return !start.contains('\0') &&
         llvm::Regex(R"(^ *(module( attributes| @[^ ]+)? *\{|func\.func |"builtin\.module"))",
                     llvm::Regex::Newline)
             .match(start) &&
         (versionOf(start) || !hlo::isStableHloText(file));
}

mlir::OwningOpRef<ModuleOp> importMlirText(MLIRContext *context, StringRef file,
                                           const nn::Selection &selection) {
  const std::optional<int64_t> version = versionOf(file);
  LATHE_REQUIRE(version.value_or(1) >= 1 && version.value_or(1) <= kVersion, "it has version ",
                version.value_or(0), " of the format, and this lathe reads up to ", kVersion);
  mlir::OwningOpRef<ModuleOp> module = parseMlirText(context, file);
  if (!module.get()->removeAttr(kVersionAttribute))
    return tf::importText(*module, selection);
  return nn::importModule(*module, [](Operation *) -> nn::Lowering { return nullptr; }, selection);
}

void writeMlirText(ModuleOp module, const AtomicFile &file) {
  module->setAttr(kVersionAttribute, mlir::Builder(module).getI64IntegerAttr(kVersion));
  FileStream stream(file);
  module.print(stream, mlir::OpPrintingFlags().enableDebugInfo().assumeVerified());
  stream.finish();
}

} // namespace lathe
