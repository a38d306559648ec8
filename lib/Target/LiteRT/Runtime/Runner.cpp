#include "Support/Memory.h"
#include "Support/Text.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Runtime/Library.h"
#include "Target/LiteRT/Runtime/LiteRt.h"

namespace lathe::tfl {
namespace {

constexpr llvm::StringLiteral kLiteRt = "litert";

class LiteRtRunner : public Runner {
public:
  LiteRtRunner(LiteRt liteRt, Bytes file)
      : Runner(kLiteRt, "LiteRT"), liteRt(std::move(liteRt)), file(std::move(file)) {}

  RunResult run(ArrayRef<Call> calls, bool traces, std::chrono::seconds limit) override {
    RunResult outcome = liteRt.run(file, calls, traces, limit);
    if (outcome.failure.empty())
      return outcome;
    if (!traces && outcome.outputs.empty())
      if (const std::string defect = liteRt.defect(); !defect.empty())
        throw UnusableLibrary(
            cat(quote(liteRt.library), " is no LiteRT that lathe can use: ", defect));
    outcome.failure.insert(0, "LiteRT fails: ");
    return outcome;
  }

private:
  LiteRt liteRt;
  Bytes file;
};

std::string libraryFor(StringRef choice) {
  std::error_code ignored;
  return choice.empty() || choice == kLiteRt
             ? findLiteRt()
             : std::filesystem::absolute(choice.str(), ignored).string();
}

} // namespace

// LiteRT holds the weights twice, and more if it expands them. The interpreter holds one layer's.
bool fitsInMemory(const Bytes &file) { return file.view.size() < memoryLimit() / 4; }

void requireLibrary(StringRef choice) {
  std::error_code ignored;
  if (!namesRuntime(choice) || std::filesystem::is_regular_file(libraryFor(choice), ignored))
    return;
  LATHE_REQUIRE(choice == kLiteRt, "there is no file ", quote(choice),
                "; --verify-with takes litert, builtin, session or the path of libLiteRt.so");
  fail("LiteRT's library, libLiteRt.so, was not found; run 'pip install ai-edge-litert', or give "
       "its path to --verify-with");
}

std::unique_ptr<Runner> runnerFor(const Bytes &file, StringRef choice, bool usesXnnpack) {
  const std::string library = choice.empty() && !fitsInMemory(file) ? "" : libraryFor(choice);
  return library.empty() ? nullptr
                         : std::make_unique<LiteRtRunner>(LiteRt{library, usesXnnpack}, file);
}

} // namespace lathe::tfl
