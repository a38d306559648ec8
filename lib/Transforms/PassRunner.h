// Runs passes on MLIR's pass manager, for conversions, sessions and lathe-opt alike.
#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Support/Flags.h"

namespace lathe::nn {

/// It throws if it finds the model at fault.
struct Pass {
  StringRef name;
  StringRef summary;
  std::function<void(ModuleOp)> run;
};
using Passes = std::vector<Pass>;

/// For finding a fault.
struct PassOptions {
  /// Receives the IR after each pass, and what each rule did in it.
  std::string dumpFolder;
  std::string stopAfter;
  std::vector<std::string> disabledRules;
  /// Told each pass's name and result.
  std::function<void(StringRef, ModuleOp)> afterPass;
};
Flags flagsOf(PassOptions &options);

/// Throws what a pass has thrown.
void runPasses(ModuleOp module, ArrayRef<Pass> passes, const PassOptions &options = {});

/// Offers a pass to lathe-opt, unless one of its name is there.
void registerPass(const Pass &pass);
/// The same for one that takes options, as in --name="flag=value other". `configure` sets the flags
/// that it is handed a setter for, and gives the work.
void registerPass(
    StringRef name, StringRef summary,
    std::function<std::function<void(ModuleOp)>(function_ref<void(const Flags &)>)> configure);

} // namespace lathe::nn
