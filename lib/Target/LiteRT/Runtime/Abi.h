// The leading fields of the structures that LiteRT shares with delegates, which it keeps stable.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lathe::tfl::abi {

/// From malloc. The values follow the size.
struct Ints {
  int size;

  int *begin() { return &size + 1; }
  int *end() { return begin() + size; }
};

enum Allocation : int { kDynamicMemory = 4, kCustomMemory = 6 }; // NOLINT(performance-enum-size)

struct Tensor {
  int type;
  char *data;
  Ints *dims;
  float scale;
  int zeroPoint;
  Allocation allocation;
  size_t bytes;
  const void *mapping;
  const char *name;
  void *delegate;
  int bufferHandle;
  bool isStale;
  bool isVariable;
  int quantizationType;
  void *quantization;
  void *sparsity;
  Ints *dimsSignature;
};

struct Node {
  Ints *inputs;
  Ints *outputs;
  Ints *intermediates;
  Ints *temporaries;
  void *userData;
  void *builtinData;
  const void *customOptions;
};

struct Context;
using Step = int (*)(Context *, Node *);

struct Kernel {
  void *init;
  void *release;
  Step prepare;
  Step invoke;
  void *describe;
  int builtinCode;
  const char *customName;
  int version;
  /// If set, it is used in place of the functions above.
  void *external;
};

struct Context {
  size_t tensorCount;
  int (*getPlan)(Context *, Ints **);
  Tensor *tensors;
  void *owner;
  int (*resize)(Context *, Tensor *, Ints *);
  void *reportError;
  void *addTensors;
  int (*getNode)(Context *, int, Node **, Kernel **);
};

struct Delegate {
  static constexpr int64_t kAllowsDynamicTensors = 1;

  void *data;
  int (*prepare)(Context *, Delegate *);
  void *copyFrom;
  void *copyTo;
  void *releaseHandle;
  int64_t flags;
  void *builder;
};

} // namespace lathe::tfl::abi
