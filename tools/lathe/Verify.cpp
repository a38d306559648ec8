#include "lathe/Printing.h"
#include "lathe/Verb.h"

namespace lathe::cli {
namespace {

class Verify : public Verb {
public:
  Verify() : Verb("verify", "Check that two models give the same results") {
    flags = {modelFlag(path),
             required(textFlag("OTHER", "PATH", "The model to hold against MODEL", otherPath))};
    llvm::append_range(flags, flagsOf(options));
    llvm::append_range(flags, flagsOf(selection));
  }

  void run(bool printsJson) override {
    Workspace workspace;
    const LoadedModel reference = loadRunnable(workspace, path, selection);
    const LoadedModel other = loadRunnable(workspace, otherPath, {});
    const Verification verification =
        verify(*reference.module, {*other.module, other.tflite}, options, reference.tflite);
    printWarnings(workspace.warnings);
    // Comparing is this verb's whole job, so not having compared is no success.
    LATHE_REQUIRE(verification.verified, verdictOf(verification));
    if (printsJson)
      return print(verdictAsJson(verification));
    llvm::outs() << verdictOf(verification) << "\n";
  }

private:
  std::string path;
  std::string otherPath;
  nn::Selection selection;
  VerifyOptions options;
};

} // namespace

std::unique_ptr<Verb> verifyVerb() { return std::make_unique<Verify>(); }

} // namespace lathe::cli
