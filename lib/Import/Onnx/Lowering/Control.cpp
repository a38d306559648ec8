// Branches, loops, sequences and optionals. A sequence of known length is a bundle of its items,
// which may have any shapes. It becomes a list where a loop or a computed position needs one.
#include "Dialect/NN/Build/Lists.h"
#include "Import/Importer.h"
#include "Import/Layers/Axes.h"
#include "Import/Lowerings.h"
#include "Import/Onnx/Operators.h"

namespace lathe::onnx {
namespace {

using namespace nn;

bool isBundle(Value x) { return x && x.getDefiningOp<mlir::UnrealizedConversionCastOp>(); }

std::optional<Values> itemsOf(Value sequence) {
  if (isBundle(sequence))
    return partsOf(sequence);
  return ListSpec::of(sequence).length == 0 ? std::optional(Values()) : std::nullopt;
}

Value sequenceOf(Builder &b, ValueRange items, DType dtype) {
  return items.empty() ? makeList(b, dtype, b.index(0)) : bundle(b, items);
}

/// Anything but a bundle stays as it is.
Value carriable(Builder &b, Value x) {
  LATHE_REQUIRE(x, "an optional that may be empty cannot leave a branch or enter a loop");
  if (!isBundle(x))
    return x;
  const Values items = partsOf(x);
  Value list = makeList(b, dtypeOf(items[0]), b.index(std::ssize(items)));
  for (int64_t i = 0; i < std::ssize(items); ++i)
    list = writeList(b, list, b.index(i), items[i]);
  return list;
}

Values carriable(Builder &b, Values values) {
  for (Value &value : values)
    value = carriable(b, value);
  return values;
}

Values lowerIf(Call &c) {
  const Value condition = asCondition(c.b, c[0]);
  auto side = [&](StringRef name) {
    c.subgraph(name);
    return [&c, name, condition] {
      const Values results = c.run(name, {});
      return uniformValue(condition) ? results : carriable(c.b, results);
    };
  };
  return c.node.importer.branch(c.b, condition, side("then_branch"), side("else_branch"));
}

/// An empty list for each of `items`, which a trial of the loop's body has given.
void addLists(Builder &b, Values &state, ValueRange items, Value length) {
  for (const Value item : items) {
    LATHE_REQUIRE(item && isData(dtypeOf(item)),
                  "what it gathers from each iteration is no tensor");
    state.push_back(makeList(b, dtypeOf(item), length, elementShape(b, specOf(item).shape)));
  }
}

bool neverBreaks(mlir::Region &body) {
  Value goesOn = body.front().back().getOperand(0);
  auto is = [&](StringRef name) {
    return goesOn.getDefiningOp() && goesOn.getDefiningOp()->getName().stripDialect() == name;
  };
  while (is("Identity") && goesOn.getDefiningOp()->getNumOperands() == 1)
    goesOn = goesOn.getDefiningOp()->getOperand(0);
  if (!is("Constant") && !is("constant"))
    return goesOn == body.getArgument(1);
  const auto value = goesOn.getDefiningOp()->getAttrOfType<mlir::ElementsAttr>("value");
  return value && fromAttribute(value).toDoubles() == std::vector<double>{1};
}

/// (most iterations, condition, values...). The body takes (iteration, condition, values...), and
/// gives (condition, values..., items to stack...).
Values lowerLoop(Call &c) {
  Builder &b = c.b;
  const Value most = c.optional(0) ? b.reshape(narrowBounds(b, c[0]), Dims()) : b.index(INT32_MAX);
  Values state{b.index(0), c.optional(1) ? asCondition(b, c[1]) : b.scalar(DType::Bool, 1)};
  state.append(carriable(b, c.inputsFrom(2)));
  const size_t carried = state.size();
  auto runBody = [&](ValueRange now) {
    Values arguments(now.take_front(carried));
    arguments[0] = b.cast(arguments[0], DType::I64);
    Values results = c.run("body", arguments);
    LATHE_REQUIRE(results.size() + 1 >= carried && results[0], "its body gives too few values");
    return results;
  };
  const bool stacks = c.subgraph("body").front().back().getNumOperands() + 1 != carried;
  const Values trial = stacks ? runBody(state) : Values();
  const bool isCounted =
      stacks && c.optional(0) && uniformValue(state[1]) == 1 && neverBreaks(c.subgraph("body"));
  if (stacks)
    addLists(b, state, ValueRange(trial).drop_front(carried - 1),
             isCounted ? b.max(most, 0.0) : b.index(0));
  state = c.node.importer.loop(
      b, state, [&](ValueRange now) { return both(b, b.less(now[0], most), now[1]); },
      [&](ValueRange now) {
        Values next = carriable(b, runBody(now));
        next[0] = isCounted ? now[1] : asCondition(b, next[0]);
        next.insert(next.begin(), b.add(now[0], 1));
        for (size_t i = carried; i < next.size(); ++i)
          next[i] =
              isCounted ? writeList(b, now[i], now[0], next[i]) : appendToList(b, now[i], next[i]);
        return next;
      });
  for (Value &list : llvm::drop_begin(state, carried))
    list = readList(b, list, {});
  return ValueRange(state).drop_front(2);
}

/// (states..., tensors to scan...). The body gives (states..., items to stack...).
Values scanOnce(Call &c, ValueRange inputs) {
  Builder &b = c.b;
  const int64_t scanned = c.integer("num_scan_inputs");
  LATHE_REQUIRE(scanned > 0 && scanned <= inputs.size(), "it has too few inputs to scan");
  const size_t carried = inputs.size() - scanned;
  auto entry = [&](StringRef name, size_t i) {
    const Shape list = c.ints(name);
    return i < list.size() ? list[i] : 0;
  };
  auto turned = [&](Value x, bool turns) { return turns ? b.make<ReverseOp>(x, b.ints(0)) : x; };
  Values rows;
  for (auto [i, x] : llvm::enumerate(inputs.drop_front(carried)))
    rows.push_back(turned(b.moveAxis(x, entry("scan_input_axes", i), 0),
                          entry(c.version() < 9 ? "directions" : "scan_input_directions", i)));
  auto runBody = [&](Value time, ValueRange now) {
    Values arguments(now.take_front(carried));
    for (const Value x : rows)
      arguments.push_back(b.gather(x, time));
    Values results = c.run("body", arguments);
    LATHE_REQUIRE(results.size() >= carried, "its body gives too few values");
    return carriable(b, results);
  };
  const Value count = b.dim(rows[0], 0);
  Values state(inputs.take_front(carried));
  const Values trial = runBody(b.index(0), state);
  addLists(b, state, ValueRange(trial).drop_front(carried), count);
  state = forEachIndex(b, count, state, [&](Value time, ValueRange now) {
    Values next = runBody(time, now);
    for (size_t i = carried; i < next.size(); ++i)
      next[i] = writeList(b, now[i], time, next[i]);
    return next;
  });
  for (auto [i, list] : llvm::enumerate(llvm::drop_begin(state, carried)))
    list = b.moveAxis(turned(readList(b, list, {}), entry("scan_output_directions", i)), 0,
                      entry("scan_output_axes", i));
  return state;
}

/// Opset 8 has a batch axis in front of everything.
Values lowerScan(Call &c) {
  if (c.version() >= 9)
    return scanOnce(c, c.inputsFrom(0));
  Values inputs = c.inputsFrom(1);
  for (Value &input : inputs) {
    LATHE_REQUIRE(dimOf(input, 0) == 1, "in opset 8, only a batch of one is supported");
    input = c.b.squeeze(input, 0);
  }
  Values results = scanOnce(c, inputs);
  for (Value &result : results)
    result = c.b.expandDims(result, 0);
  return results;
}

/// The position in that input, if it is constant; `usual` if there is none.
std::optional<int64_t> positionOf(Call &c, size_t index, int64_t length, int64_t usual,
                                  int64_t limit) {
  const std::optional<double> given = c.optional(index) ? uniformValue(c[index]) : usual;
  if (!given)
    return std::nullopt;
  const double position = *given < 0 ? *given + static_cast<double>(length) : *given;
  LATHE_REQUIRE(position >= 0 && position < limit, "its position is outside the sequence");
  return static_cast<int64_t>(position);
}

Values lowerSequenceAt(Call &c) {
  if (const std::optional<Values> items = itemsOf(c[0]))
    if (const auto position = positionOf(c, 1, std::ssize(*items), 0, std::ssize(*items)))
      return (*items)[*position];
  const Value list = carriable(c.b, c[0].value);
  const Expr position(c.b, c.b.reshape(narrowInts(c.b, c[1]), Dims()));
  return readList(c.b, list,
                  (position < 0).choose(c.b.add(position, listLength(c.b, list)), position));
}

Values lowerSequenceInsert(Call &c) {
  if (std::optional<Values> items = itemsOf(c[0])) {
    const int64_t length = std::ssize(*items);
    if (const auto position = positionOf(c, 2, length, length, length + 1)) {
      items->insert(items->begin() + *position, c[1]);
      return bundle(c.b, *items);
    }
  }
  LATHE_REQUIRE(!c.optional(2), "with a computed length or position, it can only append");
  return appendToList(c.b, c[0], c[1]);
}

Values lowerSequenceErase(Call &c) {
  std::optional<Values> items = itemsOf(c[0]);
  const auto position =
      items ? positionOf(c, 1, std::ssize(*items), -1, std::ssize(*items)) : std::nullopt;
  if (!items || !position) {
    LATHE_REQUIRE(!c.optional(1), "with a computed length or position, it can only erase the last");
    return resizeList(c.b, c[0], c.b.sub(listLength(c.b, c[0]), 1));
  }
  const DType dtype = dtypeOf(items->front());
  items->erase(items->begin() + *position);
  return sequenceOf(c.b, *items, dtype);
}

Values lowerSplitToSequence(Call &c) {
  Builder &b = c.b;
  const int64_t axis = resolveAxis(c.integer("axis", 0), rankOf(c[0]));
  const bool dropsAxis = !c.flag("keepdims", true) && !c.optional(1);
  const int64_t size = dimOf(c[0], axis);
  if (c.optional(1) && rankOf(c[1]) == 1) {
    LATHE_REQUIRE(dimOf(c[1], 0) > 0, "the number of its parts must be known");
    return bundle(b, b.makeSeveral<SplitOp>(dimOf(c[1], 0), c[0].value, narrowInts(b, c[1]), axis));
  }
  const Value each = c.optional(1) ? narrowInts(b, c[1]) : b.index(1);
  auto part = [&](Value i) {
    const Value start = b.mul(i, each);
    const Value rows =
        sliceAlong(b, c[0], axis, start, b.min(each, b.sub(b.dim(c[0], axis), start)));
    return dropsAxis ? b.squeeze(rows, axis) : rows;
  };
  const Value count = b.div(b.add(b.dim(c[0], axis), b.sub(each, 1)), each);
  if (const double known = uniformValue(count).value_or(kInfinity); size > 0 && known <= 1 << 12) {
    Values parts;
    while (static_cast<double>(parts.size()) < known)
      parts.push_back(part(b.index(std::ssize(parts))));
    return sequenceOf(b, parts, dtypeOf(c[0].value));
  }
  return forEachIndex(
      b, count, makeList(b, dtypeOf(c[0].value), count),
      [&](Value i, ValueRange list) -> Values { return writeList(b, list[0], i, part(i)); });
}

Values lowerConcatFromSequence(Call &c) {
  Builder &b = c.b;
  const int64_t axis = c.integer("axis");
  const bool stacks = c.flag("new_axis");
  if (isBundle(c[0]))
    return stacks ? b.stack(partsOf(c[0]), axis) : b.concat(partsOf(c[0]), axis);
  if (stacks)
    return b.moveAxis(readList(b, c[0], {}), 0, axis);
  return forEachIndex(b, b.sub(listLength(b, c[0]), 1), readList(b, c[0], b.index(0)),
                      [&](Value i, ValueRange whole) -> Values {
                        return b.concat({whole[0], readList(b, c[0], b.add(i, 1))}, axis);
                      });
}

Values lowerSequenceMap(Call &c) {
  LATHE_REQUIRE(isBundle(c[0]), "the length of its sequence must be known");
  SmallVector<Values> results(c.outputs());
  for (size_t i = 0; i < partsOf(c[0]).size(); ++i) {
    Values arguments = c.inputsFrom(0);
    for (Value &argument : arguments) {
      LATHE_REQUIRE(!isBundle(argument) || i < partsOf(argument).size(),
                    "its sequences differ in length");
      argument = isBundle(argument) ? partsOf(argument)[i] : argument;
    }
    for (auto [all, one] : llvm::zip(results, carriable(c.b, c.run("body", arguments))))
      all.push_back(one);
  }
  Values sequences;
  for (const Values &items : results)
    sequences.push_back(sequenceOf(c.b, items, DType::F32));
  return sequences;
}

Values lowerOutput(Call &c) {
  LATHE_REQUIRE(c.optional(0) && isData(dtypeOf(c[0].value)) && !c.has(kNarrowBits),
                "an output must be a tensor with elements of 8 bits or more, not a sequence");
  return c[0];
}

} // namespace

void addControlOps(Operators &rows) {
  rows.add(kAbsent, [](Call &) -> Values { return Value(); });
  rows.add(kOutput, lowerOutput);
  rows.add("If", lowerIf);
  rows.add("Loop", lowerLoop);
  rows.add("Scan", lowerScan);
  rows.add("SequenceEmpty",
           [](Call &c) -> Values { return sequenceOf(c.b, {}, c.dtype("dtype", DType::F32)); });
  rows.add("SequenceConstruct",
           [](Call &c) -> Values { return sequenceOf(c.b, c.inputsFrom(0), DType::F32); });
  rows.add("SequenceLength", [](Call &c) -> Values {
    return c.b.cast(isBundle(c[0]) ? c.b.index(std::ssize(partsOf(c[0]))) : listLength(c.b, c[0]),
                    DType::I64);
  });
  rows.add("SequenceAt", lowerSequenceAt);
  rows.add("SequenceInsert", lowerSequenceInsert);
  rows.add("SequenceErase", lowerSequenceErase);
  rows.add("SequenceMap", lowerSequenceMap);
  rows.add("SplitToSequence", lowerSplitToSequence);
  rows.add("ConcatFromSequence", lowerConcatFromSequence);
  rows.add("Optional", [](Call &c) -> Values {
    c.has("type");
    return c.optional(0);
  });
  rows.add("OptionalGetElement", [](Call &c) -> Values { return c[0]; });
  rows.add("OptionalHasElement",
           [](Call &c) -> Values { return c.b.scalar(DType::Bool, c.optional(0) ? 1 : 0); });
}

} // namespace lathe::onnx
