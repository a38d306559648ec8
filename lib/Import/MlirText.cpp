#include "Import/MlirText.h"

#include "Dialect/NN/IR/FormerNames.h"
#include "Support/Nesting.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/Regex.h"

namespace lathe {

mlir::OwningOpRef<ModuleOp> parseMlirText(MLIRContext *context, StringRef file, bool verifies) {
  requireShallow(file, kMaxMlirNesting);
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
             .match(start);
}

} // namespace lathe
