#include "lathe/Terminal.h"

namespace lathe::cli {
namespace {

StringRef variable(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

bool takesEscapes() { return llvm::errs().is_displayed() && variable("TERM") != "dumb"; }

void tell(StringRef label, StringRef colour, StringRef text) {
  const bool isColoured = takesEscapes() && variable("NO_COLOR").empty();
  llvm::errs() << (isColoured ? cat("\x1b[1;", colour, "m", label, "\x1b[0m") : label.str()) << " "
               << text << "\n";
  llvm::errs().clear_error();
}

} // namespace

void Terminal::result(llvm::json::Object object) {
  llvm::outs() << llvm::json::Value(std::move(object)) << "\n";
}

void Terminal::warning(StringRef text) { tell("warning:", "33", text); }

void Terminal::error(StringRef text) { tell("error:", "31", text); }

void Terminal::flush() {
  llvm::outs().flush();
  const std::error_code problem = llvm::outs().error();
  // LLVM aborts at exit over an error that is left standing.
  llvm::outs().clear_error();
  LATHE_REQUIRE(!problem, "cannot write to standard output: ", problem.message());
}

void Terminal::progress(StringRef stage) {
  if (takesEscapes())
    llvm::errs() << "\r\x1b[K" << stage << (stage.empty() ? "" : "...");
}

} // namespace lathe::cli
