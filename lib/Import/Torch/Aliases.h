// Turns writes in place into values. A view is made again after its base has changed, and a write
// to a view becomes one to its base.
#pragma once

#include "Dialect/NN/Build/Builder.h"

#include <deque>

namespace lathe::torch {

/// (base, new value of a view), with that view of a block's argument as its region.
constexpr llvm::StringLiteral kWriteThrough = "_write_through";

class Aliases {
public:
  /// A tensor of the program, whose value may change.
  struct Slot {
    Value value;
    /// For a base without a value yet.
    std::function<Value()> make;
    /// For a view: what it is one of, and the op whose result it first was.
    Slot *parent = nullptr;
    mlir::OpResult view;
    size_t depth = 0;
    /// How often a base was written; for a view, how often when its value was made.
    int64_t version = 0;
  };

  explicit Aliases(mlir::OpBuilder &ops) : ops(ops) {}

  Slot *addBase(Value value, std::function<Value()> make = {});
  /// `result` is of an op whose first operand is the value of `parent`.
  Slot *addView(Slot *parent, mlir::OpResult result);
  Value read(Slot *slot);
  void write(Slot *slot, Value value);
  static Slot *baseOf(Slot *slot);

private:
  mlir::OpBuilder &ops;
  std::deque<Slot> slots;
};

/// `base` after `view` of it has been set to `value`.
Value writeThrough(nn::Builder &b, Value base, Value value, function_ref<Value(Value)> view);

} // namespace lathe::torch
