// Attention and rotary embedding, in the standard's form and in ONNX Runtime's.
#include "Import/Layers/Attention.h"

#include "Import/Layers/Axes.h"
#include "Import/Layers/Math.h"
#include "Import/Onnx/Operators.h"

namespace lathe::onnx {
namespace {

using namespace nn;

std::optional<double> scaleOf(Call &c) {
  return c.real("scale", 0) == 0 ? std::nullopt : std::optional(c.real("scale"));
}

/// Appends to a cache, which may be null, and gives the length that that had.
Value extend(Builder &b, Attention &attention, Value keys, Value values) {
  LATHE_REQUIRE(!keys == !values, "it has only one of its past keys and values");
  if (!keys)
    return b.index(0);
  attention.keys = b.concat({keys, attention.keys}, 2);
  attention.values = b.concat({values, attention.values}, 2);
  return b.dim(keys, 2);
}

Values lowerAttention(Call &c) {
  Builder &b = c.b;
  const bool isFlat = rankOf(c[0]) == 3;
  auto headsOf = [&](size_t i, StringRef name) {
    const int64_t heads = c.integer(name, 0);
    return isFlat ? splitHeads(b, c[i], heads) : c[i].value;
  };
  Attention attention{headsOf(0, "q_num_heads"),
                      headsOf(1, "kv_num_heads"),
                      headsOf(2, "kv_num_heads"),
                      {},
                      c.has("scale") ? std::optional(c.real("scale")) : std::nullopt,
                      c.real("softcap", 0)};
  Value offset = extend(b, attention, c.optional(4), c.optional(5));
  const Value total = b.dim(attention.keys, 2);
  if (c.optional(3)) {
    const Value bias = biasOfMask(b, c[3], dtypeOf(attention.queries));
    const bool mayBeShort =
        c.version() >= 24 && dimOf(bias, -1) != 1 && dimOf(bias, -1) != dimOf(attention.keys, 2);
    attention.bias =
        mayBeShort ? padAlong(b, bias, -1, int64_t{0}, b.sub(total, b.dim(bias, -1)), -kInfinity)
                   : bias;
  }
  if (c.optional(6)) {
    const Value lengths = alongAxis(b, narrowInts(b, c[6]), 0, 4);
    attention.addMask(b, b.less(countTo(b, total), lengths));
    offset = b.sub(lengths, b.dim(attention.queries, 2));
  }
  const int64_t after = c.integer("right_window_size", -1);
  attention.addWindow(b, offset, c.integer("left_window_size", -1),
                      c.flag("is_causal") ? 0 : after);
  const Attended found = attend(b, attention);
  const std::array stages{found.scores, found.capped,
                          attention.bias ? b.add(found.capped, attention.bias) : found.capped,
                          found.probabilities};
  return {isFlat ? joinHeads(b, found.output) : found.output, attention.keys, attention.values,
          stages[resolveAxis(c.integer("qk_matmul_output_mode", 0), 4)]};
}

/// The angles are [batch, length, pairs], or tables with a row for each of `positions`.
Value rotateHeads(Builder &b, Value x, Value cosines, Value sines, Value positions,
                  bool interleaves, int64_t width = 0) {
  auto angles = [&](Value table) {
    const Value rows = positions ? b.gather(table, narrowInts(b, positions)) : table;
    return b.expandDims(b.slice(rows, -1, 0, width > 0 ? width / 2 : -1), -3);
  };
  return rotate(b, x, angles(cosines), angles(sines), interleaves);
}

Value lowerRotation(Call &c, Value cosines, Value sines, Value positions) {
  int64_t heads = c.integer("num_heads", 0);
  if (heads == 0 && rankOf(c[0]) == 3 && dimOf(cosines, -1) > 0)
    heads = dimOf(c[0], 2) / (2 * dimOf(cosines, -1));
  const bool isFlat = rankOf(c[0]) == 3;
  const Value turned =
      rotateHeads(c.b, isFlat ? splitHeads(c.b, c[0], heads) : c[0].value, cosines, sines,
                  positions, c.flag("interleaved"), c.integer("rotary_embedding_dim", 0));
  return isFlat ? joinHeads(c.b, turned) : turned;
}

/// One position stands for the first of a run.
Values lowerContributedRotation(Call &c) {
  LATHE_REQUIRE(c.real("scale", 1) == 1 && !c.flag("is_packed_batching"),
                "a scale and packed batches are not supported");
  Value positions = narrowInts(c.b, c[1]);
  if (rankOf(positions) <= 1)
    positions = c.b.add(countTo(c.b, c.b.dim(c[0], -2)), positions);
  return lowerRotation(c, c[2], c[3], positions);
}

/// ONNX Runtime's masks: lengths, ends and then starts, or 0 and 1 for each key or each pair. What
/// they hide only has a large number taken off.
void addPaddingMask(Call &c, Attention &attention, Value mask) {
  Builder &b = c.b;
  const double filler = c.real("mask_filter_value", -10000);
  if (!mask)
    return;
  const Expr places = upTo(b, b.dim(attention.keys, 2));
  Expr isKept = Expr(b, mask) > 0;
  if (rankOf(mask) == 1) {
    const Value batch = b.dim(attention.queries, 0);
    const Expr bounds(b, b.reshape(mask, sizes(b, {-1, batch, 1})));
    const Expr starts = bounds.with(b.slice(bounds, 0, 1, -1)).sum(0);
    isKept = (places < bounds.with(elementOf(b, bounds, 0))) & (places >= starts);
  }
  LATHE_REQUIRE(rankOf(isKept) <= 3, "a mask of four axes is not supported");
  isKept = rankOf(isKept) == 2 ? isKept.expand(1) : isKept;
  attention.addMask(b, isKept.expand(1).choose(b.scalar(DType::F32, 0), filler));
}

Value finishContributed(Call &c, Attention &attention, Value offset, Value mask, Value bias) {
  attention.scale = scaleOf(c);
  addPaddingMask(c, attention, mask);
  if (bias)
    attention.addMask(c.b, bias);
  attention.addWindow(c.b, offset, -1, c.flag("unidirectional") ? 0 : -1);
  return joinHeads(c.b, attend(c.b, attention).output);
}

/// (queries, keys, values, bias of all three, mask, attention bias, past keys, past values)
Values lowerMultiHeadAttention(Call &c) {
  Builder &b = c.b;
  const int64_t heads = c.integer("num_heads");
  Values parts;
  for (int64_t i = 0, used = 0; i < 3; ++i) {
    Value x = c[i];
    if (rankOf(x) == 3 && c.optional(3))
      x = b.add(x, b.slice(c[3], 0, std::exchange(used, used + dimOf(x, 2)), dimOf(x, 2)));
    LATHE_REQUIRE(rankOf(x) <= 4, "packed queries, keys and values are not supported");
    parts.push_back(rankOf(x) == 3 ? splitHeads(b, x, heads) : x);
  }
  Attention attention{parts[0], parts[1], parts[2]};
  const Value offset = extend(b, attention, c.optional(6), c.optional(7));
  return {finishContributed(c, attention, offset, c.optional(4), c.optional(5)), attention.keys,
          attention.values};
}

/// `cache`, made `length` long, with `fresh` written from each row's `start` on.
Value writeCache(Builder &b, Value cache, Value fresh, Value start, Value length) {
  const Expr places = upTo(b, length) - Expr(b, start).expand(1);
  const Expr count(b, b.dim(fresh, 2));
  const Value spread = b.gather(fresh, clamp(places, 0.0, count - 1), 2, 1);
  const Term before =
      cache ? Term(padAlong(b, cache, 2, int64_t{0}, b.sub(length, b.dim(cache, 2)))) : Term(0.0);
  return ((places >= 0) & (places < count)).expand(1).expand(3).choose(spread, before);
}

/// (queries, keys, values, past keys, past values, each row's last position, the longest row,
/// cosines, sines, positions, bias)
Values lowerGroupQueryAttention(Call &c) {
  Builder &b = c.b;
  const int64_t heads = c.integer("num_heads");
  const int64_t shared = c.integer("kv_num_heads");
  LATHE_REQUIRE(c.integer("smooth_softmax", 0) <= 0 && !c.flag("qk_output"),
                "a smooth softmax and the output of scores are not supported");
  const Values parts =
      c.optional(1)
          ? Values{splitHeads(b, c[0], heads), splitHeads(b, c[1], shared),
                   splitHeads(b, c[2], shared)}
          : b.makeSeveral<SplitOp>(3, splitHeads(b, c[0], addDims(heads, multiplyDims(2, shared))),
                                   b.ints({heads, shared, shared}), 1);
  Attention attention{parts[0], parts[1], parts[2], {}, scaleOf(c), c.real("softcap", 0)};
  const Expr count(b, b.dim(c[0], 1));
  const Expr total(b, b.reshape(c[6], Dims()));
  const Expr lengths = Expr(b, flatten(b, c[5])) + 1;
  // A first prompt starts at 0 in every row, however much of it is padding.
  const Expr starts = equal(count, total).choose(0.0, lengths - count);
  const bool interleaves = c.flag("rotary_interleaved");
  const Values tables{c.optional(7), c.optional(8), c.optional(9)};
  if (c.flag("do_rotary")) {
    const Value positions = tables[2] ? tables[2] : (starts.expand(1) + upTo(b, count)).value;
    attention.queries = rotateHeads(b, attention.queries, c[7], c[8], positions, interleaves);
    attention.keys = rotateHeads(b, attention.keys, c[7], c[8], positions, interleaves);
  }
  const Value length = c.optional(3) ? b.max(total, b.dim(c[3], 2)) : total.value;
  attention.keys = writeCache(b, c.optional(3), attention.keys, starts, length);
  attention.values = writeCache(b, c.optional(4), attention.values, starts, length);
  if (c.optional(10))
    attention.addMask(b, padAlong(b, c[10], 3, int64_t{0}, b.sub(length, b.dim(c[10], 3))));
  const int64_t window = c.integer("local_window_size", -1);
  attention.addWindow(b, alongAxis(b, starts, 0, 4), window > 0 ? window - 1 : -1, 0);
  return {joinHeads(b, attend(b, attention).output), attention.keys, attention.values};
}

} // namespace

Values attendPacked(Call &c, Value projected, Value mask, Value past, Value bias) {
  Builder &b = c.b;
  LATHE_REQUIRE(!c.flag("do_rotary") && !c.flag("past_present_share_buffer"),
                "rotation and a shared buffer are not supported");
  const Shape widths = c.ints("qkv_hidden_sizes");
  Values parts = b.makeSeveral<SplitOp>(3, projected, widths.empty() ? Value() : b.ints(widths), 2);
  for (Value &part : parts)
    part = splitHeads(b, part, c.integer("num_heads"));
  Attention attention{parts[0], parts[1], parts[2]};
  const Value offset =
      past ? extend(b, attention, elementOf(b, past, 0), elementOf(b, past, 1)) : b.index(0);
  const Value output = finishContributed(c, attention, offset, mask, bias);
  return {output, c.wants(1) ? b.stack({attention.keys, attention.values}, 0) : Value()};
}

void addAttentionOps(Operators &rows) {
  rows.addWidened("Attention", lowerAttention);
  rows.addWidened("RotaryEmbedding",
                  [](Call &c) -> Values { return lowerRotation(c, c[1], c[2], c.optional(3)); });
  rows.addWidened("com.microsoft.RotaryEmbedding", lowerContributedRotation);
  rows.addWidened("com.microsoft.Attention", [](Call &c) {
    const Value projected = scaleAndShift({c.b, c.b.matmul(c[0], c[1])}, {}, c.optional(2));
    return attendPacked(c, projected, c.optional(3), c.optional(4), c.optional(5));
  });
  rows.addWidened("com.microsoft.MultiHeadAttention", lowerMultiHeadAttention);
  rows.addWidened("com.microsoft.GroupQueryAttention", lowerGroupQueryAttention);
}

} // namespace lathe::onnx
