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
    const Verification verification =
        verifyModels(path, otherPath, selection, options,
                     [&](ArrayRef<std::string> warnings) { printWarnings(warnings); });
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
