#pragma once

#include "Driver/Convert.h"

namespace lathe::cli {

/// The parsed command line. Each verb reads the parts that it has flags for.
struct Arguments {
  ConvertOptions job;
  /// The second model of `verify`.
  std::string other;
  /// The result files of `run`, one for each data file.
  std::vector<std::string> results;
  bool json = false;
};

// Each verb prints its result, or throws.
void convertModel(const Arguments &arguments);
void runModel(const Arguments &arguments);
void verifyModels(const Arguments &arguments);
void inspectModel(const Arguments &arguments);

/// The whole of `lathe`; returns its exit status.
int run(int argc, char **argv, const ConvertHooks &hooks = {});

} // namespace lathe::cli
