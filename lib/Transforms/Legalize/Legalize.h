#pragma once

#include "Transforms/Rules.h"

namespace lathe::nn {

/// Whether a target takes an op as it is, and if not, what would help.
struct Legality {
  enum class Kind : uint8_t { Legal, NoForm, RankTooHigh, WrongDType };

  Kind kind = Kind::Legal;
  /// For the user, should nothing help.
  std::string reason;
  int64_t maxRank = 0;
  /// The dtype that is in the way, and those that the target takes in its place.
  DType dtype = DType::F32;
  DTypeSet dtypes;
};

struct TargetRules {
  std::function<Legality(Operation *)> checkLegal;
  /// Rewrites into the forms that only this target asks for. They are tried first.
  Rules targetPatterns;
  /// Rewrites of ops that it takes, but that one of its back ends gets wrong or runs badly.
  Rules workarounds;
  /// Whether it has ops with small weights and float activations.
  bool takesHybridOps = true;
  /// The dtypes of the inputs with which a dense layer must have one scale for all its outputs.
  DTypeSet perTensorDense;
  /// Gives a float graph's recurrent layers the forms that it runs best in integers. May be empty.
  std::function<void(ModuleOp)> prepareRecurrence;
  /// Whether its fast delegate takes a legal op, with the very scales that it has. Empty if no form
  /// is to be chosen for a delegate's sake.
  std::function<bool(Operation *)> isDelegated;
  /// The range that its integer kernel dictates for the op's result, if it does.
  std::optional<Interval> (*fixedRangeOf)(Operation *, DType storage) = nullptr;
};

/// Rewrites the ops that `target` does not take until it takes all. Throws one error that lists
/// every op that is left, and every op that import could not understand.
void legalize(ModuleOp module, const TargetRules &target);
/// The same, but leaves such ops as they are.
void legalizeWherePossible(ModuleOp module, const TargetRules &target);

} // namespace lathe::nn
