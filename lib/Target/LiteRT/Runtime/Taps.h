// LiteRT's C API gives no output whose size is known only after the run, and no inner tensor. So
// each subgraph gets one more operator, a tap, which is handed the tensors that are wanted.
#pragma once

#include "Target/LiteRT/Files/Signatures.h"

namespace lathe::tfl {

/// The custom code of a tap. Its options are its subgraph's index, as a uint32.
constexpr llvm::StringLiteral kTap = "lathe.tap";

struct Tapped {
  /// An inner tensor, and the variable that it is assigned to, if that is why it is tapped.
  struct Inner {
    int32_t tensor;
    std::string variable;
  };

  /// A new root, and then the file's own bytes. Its signatures are in the order of
  /// storedSignaturesOf, and have no outputs. It shows no variable or intermediate tensors, which
  /// the C API refuses though the kernels take them: they must be put back once it is loaded.
  Bytes file;
  /// By subgraph. A tap takes these, and then a signature's outputs.
  std::vector<std::vector<Inner>> inner;
};

/// Whether it has variable tensors.
bool hasState(const wire::SubGraph *source);

/// `file` must be one that readFile takes. Unless it `traces`, only outputs are tapped.
Tapped addTaps(const Bytes &file, bool traces);

} // namespace lathe::tfl
