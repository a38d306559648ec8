#include "Pipeline/Load.h"

#include "Dialect/NN/IR/Module.h"
#include "Import/Importer.h"
#include "Import/TensorFlow/Operators.h"
#include "Import/TensorFlow/TensorFlow.h"
#include "Pipeline/Locate.h"
#include "Pipeline/Mlir.h"
#include "Pipeline/OpLibrary.h"
#include "Pipeline/StableHlo.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Operators.h"
#include "Target/StableHLO/StableHLO.h"
#include "Transforms/Assertions.h"
#include "Transforms/Pipelining.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "llvm/Support/ErrorHandling.h"

#include <filesystem>
#include <mutex>

namespace lathe {
namespace {

namespace fs = std::filesystem;

uint64_t checkpointBytes(fs::path graphFile) {
  std::error_code error;
  uint64_t total = 0;
  for (const auto &entry : fs::directory_iterator(graphFile.replace_filename("variables"), error))
    total += entry.is_regular_file(error) ? entry.file_size(error) : 0;
  return total;
}

[[noreturn]] void refuseForeign(StringRef file) {
  LATHE_REQUIRE(!file.empty(), "it is empty");
  LATHE_REQUIRE(!file.starts_with("\x89HDF"), kKerasAdvice);
  LATHE_REQUIRE(!file.starts_with("version https://git-lfs"),
                "it is a Git LFS pointer; run 'git lfs pull'");
  fail("it is not a SavedModel, a GraphDef or a .tflite file");
}

void readTFLite(MLIRContext *context, const Bytes &file, const nn::Selection &selection,
                LoadedModel &model) {
  const mlir::OwningOpRef<ModuleOp> edge = tfl::readFile(context, file);
  model.operators = tfl::countOperators(file);
  if (selection.inputs.empty() && selection.outputs.empty() && !selection.isWeight)
    model.tflite = file;
  model.module = nn::importModule(*edge, tfl::findLowering, selection);
  tfl::carryMetadata(*edge, *model.module, selection);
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

void registerDialects(mlir::DialectRegistry &registry) {
  hlo::registerDialects(registry);
  registry.insert<mlir::func::FuncDialect, mlir::quant::QuantDialect, nn::NNDialect, tf::TFDialect,
                  tfl::TFLDialect>();
}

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

LoadedModel loadModel(Workspace &workspace, const std::string &path, const nn::Selection &asked) {
  OpLibraries libraries(&workspace.context, asked);
  nn::Selection selection = asked;
  EmbeddedStableHlo definitions(libraries);
  selection.definitions = &definitions;
  const ModelFile found(path);
  const bool isFolder = found.isInFolder;
  const std::string &filePath = found.path;
  const Bytes &file = found.content;
  LoadedModel model{.bytes = file.view.size()};
  found.reading([&] {
    if (tfl::isTFLite(file.view)) {
      model.format = "TFLite";
      readTFLite(&workspace.context, file, selection, model);
    } else if (!isFolder && hlo::isStableHloBinary(file.view)) {
      model.format = "StableHLO";
      model.module = hlo::importFile(&workspace.context, file, selection);
    } else if (!isFolder && isMlirText(file.view)) {
      model.format = "MLIR";
      model.module = importMlirText(&workspace.context, file.view, selection);
    } else if (isFolder || tf::isSavedModelFile(file.view)) {
      model.format = "SavedModel";
      model.bytes += checkpointBytes(filePath);
      model.module = tf::importSavedModel(&workspace.context, filePath, selection);
      tf::adviseOnUnknownOps(*model.module);
    } else if (hlo::isStableHloText(file.view)) {
      model.format = "StableHLO";
      model.module = hlo::importFile(&workspace.context, file, selection);
    } else if (tf::isGraphDef(file.view)) {
      model.format = "GraphDef";
      model.module = tf::importGraphDef(&workspace.context, file, selection);
      tf::adviseOnUnknownOps(*model.module);
    } else {
      refuseForeign(file.view);
    }
    model.uncheckedLayers = nn::dropAssertions(*model.module, selection.keepsAssertions);
    if (selection.pipelinesEmbeddings)
      nn::pipelineEmbeddings(*model.module);
  });
  return model;
}

LoadedModel loadRunnable(Workspace &workspace, const std::string &path,
                         const nn::Selection &selection) {
  LoadedModel model = loadModel(workspace, path, selection);
  within(quote(path), [&] { nn::refuseIfBlocked(nn::opaqueBlockers(*model.module)); });
  return model;
}

} // namespace lathe
