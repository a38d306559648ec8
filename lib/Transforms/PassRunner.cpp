#include "Transforms/PassRunner.h"

#include "Support/Suggest.h"
#include "Transforms/Rules.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

namespace lathe::nn {
namespace {

using Work = std::function<void(ModuleOp)>;
using Configure = std::function<Work(function_ref<void(const Flags &)>)>;

/// The one pass class. MLIR is built without exceptions, so none may leave it.
class FunctionPass : public mlir::OperationPass<ModuleOp> {
public:
  /// Without a place for a `failure`, it is reported as a diagnostic.
  FunctionPass(mlir::TypeID identity, nn::Pass pass, std::exception_ptr *failure,
               Configure configure = {})
      : OperationPass(identity), pass(std::move(pass)), failure(failure),
        configure(std::move(configure)) {}

  [[nodiscard]] StringRef getName() const override { return pass.name; }
  [[nodiscard]] StringRef getArgument() const override { return pass.name; }
  [[nodiscard]] StringRef getDescription() const override { return pass.summary; }
  [[nodiscard]] std::unique_ptr<mlir::Pass> clonePass() const override {
    return std::make_unique<FunctionPass>(getTypeID(), pass, failure, configure);
  }

  mlir::LogicalResult
  initializeOptions(StringRef text,
                    function_ref<mlir::LogicalResult(const llvm::Twine &)> report) override {
    try {
      pass.run = configure([&](const Flags &flags) {
        SmallVector<StringRef> words;
        llvm::SplitString(text, words);
        for (const StringRef word : words)
          setFlag(flags, word.split('=').first, word.split('=').second);
      });
      return mlir::success();
    } catch (const std::exception &error) {
      return report(error.what());
    }
  }

  void runOnOperation() override {
    try {
      return pass.run(getOperation());
    } catch (...) {
      signalPassFailure();
      if (failure)
        *failure = std::current_exception();
      else
        reportCurrentError();
    }
  }

private:
  void reportCurrentError() try { throw; } catch (const std::exception &error) {
    mlir::emitError(getOperation().getLoc(), error.what());
  }

  nn::Pass pass;
  std::exception_ptr *failure;
  Configure configure;
};

void writeText(const std::string &path, StringRef text) {
  AtomicFile file(path);
  file.writeAt(0, text);
  file.commit();
}

void dump(ModuleOp module, const std::string &stem) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, mlir::OpPrintingFlags()
                           .enableDebugInfo(true, true)
                           .assumeVerified()
                           .elideLargeElementsAttrs(16)
                           .elideLargeResourceString(0));
  writeText(stem + ".mlir", text);
}

std::string stemOf(const PassOptions &options, size_t number, StringRef name) {
  return cat(options.dumpFolder, number < 10 ? "/0" : "/", number, "-", name);
}

void runWatched(ModuleOp module, const Pass &pass, size_t number, const PassOptions &options) {
  const bool dumps = !options.dumpFolder.empty();
  std::string trace;
  llvm::raw_string_ostream stream(trace);
  std::optional<RuleControl> control;
  if (dumps || !options.disabledRules.empty())
    control.emplace(options.disabledRules, dumps ? &stream : nullptr);
  pass.run(module);
  if (options.afterPass)
    options.afterPass(pass.name, module);
  if (dumps)
    dump(module, stemOf(options, number, pass.name));
  if (!trace.empty())
    writeText(stemOf(options, number, pass.name) + ".rules.txt", trace);
}

} // namespace

Flags flagsOf(PassOptions &options) {
  auto disable = [&options](StringRef name) {
    if (const std::vector<std::string> names = ruleNames(); !llvm::is_contained(names, name))
      misuse(cat("there is no rule ", quote(name), "; --dump-ir names those that are tried",
                 suggestion(name, names)));
    options.disabledRules.push_back(name.str());
  };
  return {textFlag("--dump-ir", "DIR", "Write the IR after each pass, and what each rule did",
                   options.dumpFolder),
          textFlag("--stop-after", "PASS", "Write the model as MLIR text once that pass has run",
                   options.stopAfter),
          {.name = "--disable-rule",
           .valueName = "NAME",
           .help = "Leave out one rewrite; may repeat",
           .take = disable,
           .repeats = true}};
}

void runPasses(ModuleOp module, ArrayRef<Pass> passes, const PassOptions &options) {
  if (!options.stopAfter.empty()) {
    const auto names =
        llvm::map_to_vector(passes, [](const Pass &pass) { return pass.name.str(); });
    const auto *last = llvm::find(names, options.stopAfter);
    if (last == names.end())
      misuse(cat("this conversion has no pass ", quote(options.stopAfter), "; it has ",
                 quoteAll(names, names.size())));
    passes = passes.take_front(last - names.begin() + 1);
  }
  if (std::error_code problem; !options.dumpFolder.empty()) {
    std::filesystem::create_directories(options.dumpFolder, problem);
    LATHE_REQUIRE(!problem, "cannot make ", quote(options.dumpFolder), ": ", problem.message());
    dump(module, stemOf(options, 0, "import"));
  }
  mlir::PassManager manager(module.getContext());
  // Shape functions have checked each op as it was built.
  manager.enableVerifier(false);
  std::exception_ptr failure;
  static const mlir::SelfOwningTypeID identity;
  for (size_t number = 1; const Pass &pass : passes) {
    auto run = [&, own = number++](ModuleOp given) { runWatched(given, pass, own, options); };
    manager.addPass(
        std::make_unique<FunctionPass>(identity, Pass{pass.name, pass.summary, run}, &failure));
  }
  const bool hasSucceeded = mlir::succeeded(manager.run(module));
  if (failure)
    std::rethrow_exception(failure);
  LATHE_CHECK(hasSucceeded, "a pass failed");
}

void registerPass(StringRef name, StringRef summary, Configure configure) {
  static std::map<StringRef, mlir::SelfOwningTypeID> identities;
  if (const auto [entry, isNew] = identities.try_emplace(name); isNew)
    mlir::registerPass([=, identity = entry->second.getTypeID()] {
      return std::make_unique<FunctionPass>(identity, Pass{name, summary}, nullptr, configure);
    });
}

void registerPass(const Pass &pass) {
  registerPass(pass.name, pass.summary, [run = pass.run](function_ref<void(const Flags &)> set) {
    set({});
    return run;
  });
}

} // namespace lathe::nn
