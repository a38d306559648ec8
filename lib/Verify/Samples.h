#pragma once

#include "Interpreter/Executor.h"

namespace lathe {

/// One run of a signature, and what the reference gave.
struct Trial {
  FuncOp function;
  Tensors inputs;
  Tensors outputs;
  /// Whether it is one of findProbes.
  bool isProbe = false;
};

/// A guess at the values that a model takes.
struct Guess {
  double lowFloat, highFloat;
  int64_t lowInteger;
  /// Exclusive. With a `lowInteger` that is not negative, 0 stands for the size of what the input
  /// indexes, or else for a few.
  int64_t highInteger;
};

/// An executor's `before` for guessed inputs, on which a computed size may take all the memory
/// there is. Throws if the op would make a huge tensor of much smaller ones.
void refuseRunawaySizes(Operation *op, nn::Inputs operands);

/// Values for `input`, an argument of a signature.
Tensor generate(Value input, Dims shape, const Guess &guess, std::mt19937_64 &random);

/// Seeded inputs on which `function` runs and gives telling results: one set, or two of different
/// sizes if it has dynamic ones. Throws the model's own error if no such inputs are found.
std::vector<Trial> generateTrials(FuncOp function, const nn::ExecutorOptions &options);

} // namespace lathe
