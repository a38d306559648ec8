#include "Pipeline/Load.h"

#include "Dialect/NN/IR/Module.h"
#include "Pipeline/EmbeddedStableHlo.h"
#include "Pipeline/Locate.h"
#include "Pipeline/OpLibrary.h"
#include "Pipeline/Registry.h"
#include "Transforms/Assertions.h"
#include "Transforms/Layout/Layout.h"
#include "Transforms/Pipelining.h"
#include "llvm/Support/ErrorHandling.h"

#include <mutex>

namespace lathe {
namespace {

[[noreturn]] void refuseForeign(StringRef file) {
  LATHE_REQUIRE(!file.empty(), "it is empty");
  LATHE_REQUIRE(!file.starts_with("\x89HDF"), kKerasAdvice);
  LATHE_REQUIRE(!file.starts_with("version https://git-lfs"),
                "it is a Git LFS pointer; run 'git lfs pull'");
  fail("it is not a SavedModel, a GraphDef, or a .tflite, .onnx or .pt2 file");
}

/// LLVM's containers abort the process when a size from a file is too large for them. No other
/// error passes through LLVM's frames, and these pass no catch of an Error. The handlers are those
/// of our own, hidden copy of LLVM.
void throwInsteadOfAborting() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::install_bad_alloc_error_handler([](void *, const char *, bool) {
      throw std::length_error("the model needs more memory than there is");
    });
    llvm::install_fatal_error_handler([](void *, const char *cause, bool) {
      throw std::length_error(cat("the model is damaged, or a size in it is too large: ", cause));
    });
  });
}

} // namespace

Workspace::Workspace() : context(MLIRContext::Threading::DISABLED) {
  throwInsteadOfAborting();
  mlir::DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.loadAllAvailableDialects();
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler([this](mlir::Diagnostic &diagnostic) {
    auto layer = diagnostic.getLocation()->findInstanceOf<mlir::NameLoc>();
    const std::string text =
        layer ? cat(diagnostic.str(), ", in ", quote(layer.getName())) : diagnostic.str();
    if (llvm::is_contained(warnings, text))
      return;
    warnings.push_back(text);
    if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Remark)
      narrowings.push_back(text);
  });
}

LoadedModel loadModel(Workspace &workspace, const InputFile &source, const nn::Selection &asked) {
  OpLibraries libraries(&workspace.context, asked);
  nn::Selection selection = asked;
  EmbeddedStableHlo definitions(libraries);
  selection.definitions = &definitions;
  const LocatedModel found(source);
  LoadedModel model{.bytes = found.content.view.size()};
  found.reading([&] {
    const auto *reader =
        llvm::find_if(readers(), [&](const Reader &r) { return r.recognizes(found); });
    if (reader == readers().end())
      refuseForeign(found.content.view);
    model.format = reader->format;
    reader->read(&workspace.context, found, selection, model);
    LATHE_REQUIRE(model.chat || (!selection.contextLength && selection.prefillSizes.empty()),
                  "--context-length and --prefill-sizes are for a language model's folder");
    model.uncheckedLayers = nn::dropAssertions(*model.module, selection.keepsAssertions);
    if (selection.putsChannelsLast)
      nn::putChannelsLast(*model.module);
    if (selection.pipelinesEmbeddings)
      nn::pipelineEmbeddings(*model.module);
  });
  return model;
}

LoadedModel loadRunnable(Workspace &workspace, const InputFile &source,
                         const nn::Selection &selection) {
  LoadedModel model = loadModel(workspace, source, selection);
  within(nameOf(source), [&] { nn::refuseIfBlocked(nn::opaqueBlockers(*model.module)); });
  return model;
}

} // namespace lathe
