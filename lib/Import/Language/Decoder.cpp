#include "Import/Language/Decoder.h"

#include "Dialect/NN/IR/Module.h"
#include "Import/Language/Language.h"
#include "Import/Layers/Attention.h"
#include "Import/Layers/Math.h"

namespace lathe::lm {
namespace {

using namespace nn;

/// Unlike -inf, it leaves no NaN in the rows of padding.
constexpr double kHidden = -1e30;

class Decoder {
public:
  Decoder(ModuleOp module, const Architecture &architecture, Checkpoint &weights, const Step &step)
      : a(architecture), m(a.modules), weights(weights), step(step),
        function(addFunction(module, step.name)),
        ops(mlir::OpBuilder::atBlockEnd(&function.front())), b(ops, ops.getUnknownLoc()),
        root(weights.has(cat(m.root, m.embedding, ".weight")) ? m.root : "") {}

  void build() {
    const Value tokens = input(step.context ? kTokens : kText, DType::I32, {1, step.tokens});
    enter("positions");
    if (step.context) {
      positions = input(kPositions, DType::I32, step.tokens);
      masks[0] = input(kMask, DType::F32, {1, 1, step.tokens, step.context});
    } else {
      positions = upTo(b, b.index(step.tokens));
      masks[0] = b.select(ages() >= 0, b.scalar(DType::F32, 0), kHidden);
    }
    const Value table = parameter(enter(root + m.embedding) + ".weight", {a.vocabulary, a.width});
    Value x = b.gather(table, tokens);
    if (a.embeddingScale != 1)
      x = b.mul(x, a.embeddingScale);
    if (!m.positions.empty())
      x = b.add(x,
                b.gather(parameter(enter(root + m.positions) + ".weight", {a.mostTokens, a.width}),
                         positions));
    for (size_t i = 0; i < a.windows.size(); ++i) {
      block = cat(root, m.blocks, ".", i, ".");
      x = b.add(x, normalize(attention(normalize(x, m.beforeAttention), i), m.afterAttention));
      x = b.add(x, normalize(mlp(normalize(x, m.beforeMlp)), m.afterMlp));
    }
    block = root;
    x = normalize(x, m.lastNorm);
    enter("lm_head");
    x = b.matmul(x, a.hasTiedHead ? table : parameter("lm_head.weight", {a.vocabulary, a.width}),
                 false, true);
    if (step.givesLogits) {
      results.push_back(a.logitCap > 0 ? (Expr(b, x) / a.logitCap).apply(Unary::Tanh) * a.logitCap
                                       : x);
      names.emplace_back(kLogits);
    }
    setOutputs(function, results, names);
    eraseDeadOps(function);
  }

private:
  std::string enter(const std::string &layer) {
    b.location = mlir::NameLoc::get(ops.getStringAttr(layer));
    return layer;
  }
  Value input(StringRef name, DType dtype, Dims shape) {
    return addInput(function, {name.str(), b.type({dtype, Shape(shape)})});
  }
  Value parameter(const std::string &name, Dims shape) { return weights.read(b, name, shape); }

  /// One product for all of `modules`. A sole module holds the outputs of all `sizes`.
  Value dense(Value x, ArrayRef<std::string> modules, Shape sizes, bool hasBias) {
    if (modules.size() == 1)
      sizes = {llvm::sum_of(sizes)};
    Values matrices;
    Values biases;
    for (auto [module, size] : llvm::zip(modules, sizes)) {
      const std::string name = enter(block + module) + ".weight";
      matrices.push_back(a.areWeightsTransposed
                             ? b.transpose(parameter(name, {dimOf(x, -1), size}), {1, 0})
                             : parameter(name, {size, dimOf(x, -1)}));
      if (hasBias)
        biases.push_back(parameter(cat(block, module, ".bias"), size));
    }
    auto joined = [&](const Values &parts) {
      return parts.size() == 1 ? parts[0] : b.concat(parts, 0);
    };
    enter(block + modules[0]);
    return b.make<MatmulOp>(x, joined(matrices), hasBias ? joined(biases) : Value(), false, true,
                            Activation::None);
  }

  Value normalize(Value x, const std::string &module) {
    if (module.empty())
      return x;
    const Value gain =
        b.add(parameter(enter(block + module) + ".weight", dimOf(x, -1)), a.gainOffset);
    if (!a.centres)
      return b.mul(rmsNormalize({b, x}, rankOf(x) - 1, a.epsilon), gain);
    return b.add(b.mul(b.make<NormalizeOp>(x, b.ints(rankOf(x) - 1), a.epsilon), gain),
                 parameter(cat(block, module, ".bias"), dimOf(x, -1)));
  }

  Value mlp(Value x) {
    const Value up = dense(x, m.up, Shape(a.isGated ? 2 : 1, a.mlpWidth), a.mlpHasBias);
    Value y = b.unary(a.activation, b.slice(up, 2, 0, a.mlpWidth));
    if (a.isGated)
      y = b.mul(y, b.slice(up, 2, a.mlpWidth, a.mlpWidth));
    return dense(y, m.down, {a.width}, a.mlpHasBias);
  }

  /// How many tokens each key lies before each query.
  Expr ages() {
    return Expr(b, positions).expand(1) -
           upTo(b, b.index(step.context ? step.context : step.tokens));
  }

  Value maskFor(int64_t window) {
    if (window >= (step.context ? step.context : step.tokens))
      window = 0;
    if (!masks.contains(window))
      masks[window] = b.min(masks.at(0), b.select(ages() < static_cast<double>(window),
                                                  b.scalar(DType::F32, 0), kHidden));
    return masks[window];
  }

  Value turn(Value x, bool hasWindow) {
    const Rotary &rotary = a.rotaries[hasWindow];
    if (rotary.frequencies.empty())
      return x;
    auto &[cosines, sines] = turns[hasWindow];
    if (!cosines) {
      const Value frequencies = b.constant(
          Tensor::ofDoubles(DType::F32, std::ssize(rotary.frequencies), rotary.frequencies));
      const Expr angles = Expr(b, positions).as(DType::F32).expand(1) * Expr(b, frequencies);
      cosines = cos(angles) * rotary.gain;
      sines = sin(angles) * rotary.gain;
    }
    return rotate(b, x, cosines, sines, false);
  }

  /// The cache, with `fresh` written at the first position.
  Value remember(const std::string &name, Value fresh, int64_t axis) {
    if (!step.context)
      return fresh;
    Shape shape = shapeOf(fresh);
    shape[axis] = step.context;
    const Value starts = b.pad(b.slice(positions, 0, 0, 1), {axis, 3 - axis});
    names.push_back(name);
    return results.emplace_back(
        b.make<UpdateSliceOp>(input(name, DType::F32, shape), fresh, starts));
  }

  Value attention(Value x, size_t i) {
    const int64_t queries = a.heads * a.headSize;
    const int64_t keys = a.keyHeads * a.headSize;
    const Value all = dense(x, m.projections, {queries, keys, keys}, a.projectionsHaveBias);
    const Value q = normalize(splitHeads(b, b.slice(all, 2, 0, queries), a.heads), m.queryNorm);
    const Value k = normalize(splitHeads(b, b.slice(all, 2, queries, keys), a.keyHeads), m.keyNorm);
    const Value v = splitHeads(b, b.slice(all, 2, queries + keys, keys), a.keyHeads);
    enter(block + "attention");
    const bool hasWindow = a.windows[i] > 0;
    const Attention scored{.queries = b.mul(turn(q, hasWindow), a.scoreScales[i]),
                           .keys = remember(cat(kKeyCache, i), turn(k, hasWindow), 2),
                           .values = remember(cat(kValueCache, i), b.transpose(v, {0, 1, 3, 2}), 3),
                           .bias = maskFor(a.windows[i]),
                           .scale = 1,
                           .softCap = a.scoreCap,
                           .areValuesTransposed = true,
                           .isBiasFinite = true};
    return dense(joinHeads(b, attend(b, scored).output), m.output, {a.width}, a.outputHasBias);
  }

  const Architecture &a;
  const Modules &m;
  Checkpoint &weights;
  const Step &step;
  FuncOp function;
  mlir::OpBuilder ops;
  Builder b;
  /// The prefixes of the checkpoint, which may lack its usual one, and of the block being built.
  const std::string root;
  std::string block;
  Value positions;
  /// By window.
  std::map<int64_t, Value> masks;
  std::array<std::pair<Value, Value>, 2> turns;
  Values results;
  std::vector<std::string> names;
};

} // namespace

void addSignature(ModuleOp module, const Architecture &architecture, Checkpoint &weights,
                  const Step &step) {
  Decoder(module, architecture, weights, step).build();
}

} // namespace lathe::lm
