// Reductions, sliding windows and sorting. The usual regions are raised to nn's own ops; any other
// is applied to whole tensors.
#include "Dialect/NN/Build/Windows.h"
#include "Kernels/Reduce.h"
#include "Kernels/UnaryKind.h"
#include "Kernels/Window.h"
#include "Target/StableHLO/Lowering/Families.h"

namespace lathe::hlo {
namespace {

using namespace nn;

std::optional<Reduction> reductionOf(const Node &n) {
  const std::optional<Binary> kind = n.operands.size() == 2 ? combinerOf(n) : std::nullopt;
  const DType dtype = dtypeOf(n[0]);
  if (dtype == DType::Bool && kind && kind != Binary::Xor)
    return kind == Binary::Add || kind == Binary::Or || kind == Binary::Max ? Reduction::Any
                                                                            : Reduction::All;
  if (kind == Binary::Add || kind == Binary::Mul)
    return kind == Binary::Add ? Reduction::Sum : Reduction::Prod;
  if ((kind == Binary::Max || kind == Binary::Min) && !isComplex(dtype))
    return kind == Binary::Max ? Reduction::Max : Reduction::Min;
  return std::nullopt;
}

bool startsFromIdentity(const Node &n, Reduction kind) {
  return isConstant(n[1]) &&
         constantValue(n[1]).raw() == kernels::identityOf(kind, dtypeOf(n[1])).raw();
}

Values combine(Builder &b, const Node &n, Values left, const Values &right) {
  const Value shape = b.shape(right[0]);
  left.append(right);
  Values results = apply(b, n, 0, left);
  LATHE_REQUIRE(results.size() == right.size(), "its region gives ", results.size(), " values");
  for (Value &result : results)
    result = specOf(result).shape == specOf(right[0]).shape ? result : b.broadcastTo(result, shape);
  return results;
}

Values mapValues(const Values &values, function_ref<Value(Value)> function) {
  return ValueRange(llvm::map_to_vector(values, function));
}

/// Whether the first region only compares and chooses, so that a few samples show all that it does.
bool onlyOrders(const Node &n) {
  return llvm::all_of(n.op->getRegion(0).front(), [](Operation &op) {
    const StringRef name = op.getName().stripDialect();
    if (auto value = op.getAttrOfType<mlir::DenseFPElementsAttr>("value"); value && value.isSplat())
      return value.getSplatValue<llvm::APFloat>().isZero() ||
             value.getSplatValue<llvm::APFloat>().isNaN();
    return llvm::is_contained({"compare", "select", "and", "or", "return"}, name);
  });
}

/// The first region's results for constant samples, or nothing if they do not fold.
std::vector<std::vector<double>> probe(Builder &b, const Node &n,
                                       ArrayRef<std::vector<double>> samples) {
  Values arguments;
  for (auto [argument, sample] : llvm::zip(n.op->getRegion(0).getArguments(), samples))
    arguments.push_back(b.constant(
        Tensor::ofDoubles(dtypeOf(argument), static_cast<int64_t>(sample.size()), sample)));
  std::vector<std::vector<double>> results;
  for (const Value result : apply(b, n, 0, arguments))
    results.push_back(isConstant(result) ? constantValue(result).toDoubles()
                                         : std::vector<double>());
  return results;
}

/// (values, an iota along the axis) reduced to the extreme and the first place where it is.
Values raiseArgReduce(Builder &b, const Node &n, int64_t axis) {
  Operation *places = n.op->getOperand(1).getDefiningOp();
  if (!places || !places->getName().stripDialect().ends_with("iota") ||
      Node(places, {}, n.importer).integer("dim") != axis || dtypeOf(n[0]) == DType::Bool ||
      isComplex(dtypeOf(n[0])) || !isInteger(dtypeOf(n[1])) || uniformValue(n[3]) != 0 ||
      !onlyOrders(n))
    return {};
  const auto found =
      probe(b, n, {{1, 1, 2, 2, 3, 3}, {4, 5, 4, 5, 4, 5}, {2, 2, 2, 2, 2, 2}, {5, 4, 5, 4, 5, 4}});
  for (const Reduction kind : {Reduction::Max, Reduction::Min}) {
    using Samples = decltype(found);
    const Samples wanted = kind == Reduction::Max ? Samples{{2, 2, 2, 2, 3, 3}, {5, 4, 4, 4, 4, 5}}
                                                  : Samples{{1, 1, 2, 2, 2, 2}, {4, 5, 4, 4, 5, 4}};
    if (found == wanted &&
        uniformValue(n[2]) == kernels::identityOf(kind, dtypeOf(n[0])).toDoubles()[0])
      return {b.reduce(kind, n[0], axis),
              b.make<ArgReduceOp>(n[0], b.index(axis), kind, dtypeOf(n[1]))};
  }
  return {};
}

Values lowerReduce(Builder &b, Node &n) {
  const size_t count = n.operands.size() / 2;
  const int64_t rank = rankOf(n[0]);
  const Shape axes = resolveAxes(n.ints("dims"), rank);
  LATHE_REQUIRE(count > 0 && n.op->getNumRegions() == 1 &&
                    n.op->getRegion(0).getNumArguments() == 2 * count,
                "its region does not suit its operands");
  if (const std::optional<Reduction> kind = reductionOf(n)) {
    const Value reduced = b.reduce(*kind, b.cast(n[0], declared(n).dtype), axes);
    return startsFromIdentity(n, *kind) ? reduced : combine(b, n, n[1], reduced);
  }
  if (count == 2 && axes.size() == 1)
    if (Values raised = raiseArgReduce(b, n, axes[0]); !raised.empty())
      return raised;

  // The reduced axes become one, which starts with the initial value and is folded pair by pair.
  const Shape others = llvm::filter_to_vector<6>(
      iota(0, rank), [&](int64_t axis) { return !llvm::is_contained(axes, axis); });
  Values lines;
  for (size_t i = 0; i < count; ++i) {
    const Value line =
        b.mergeAxes(b.transpose(n[i], concatDims({axes, others})),
                    concatDims({static_cast<int64_t>(axes.size()), Shape(others.size(), 1)}));
    lines.push_back(padAlong(b, line, 0, int64_t{1}, int64_t{0}, n[count + i]));
  }
  for (int64_t length = 0; (length = staticShapeOf(lines[0])[0]) > 1;) {
    const int64_t half = length / 2;
    auto everyOther = [&](int64_t first) {
      const Shape places =
          llvm::map_to_vector<6>(iota(0, half), [&](int64_t i) { return 2 * i + first; });
      return mapValues(lines, [&](Value line) { return b.gather(line, b.ints(places)); });
    };
    const Values paired = combine(b, n, everyOther(0), everyOther(1));
    for (auto [line, pairs] : llvm::zip(lines, paired))
      line = length % 2 ? b.concat({pairs, b.slice(line, 0, length - 1, 1)}, 0) : pairs;
  }
  return mapValues(lines, [&](Value line) { return b.squeeze(line, 0); });
}

/// A window over every axis.
struct Sliding {
  Sliding(const Node &n, int64_t rank)
      : kernelSize(perAxis(n, "window_dimensions", rank, 1)),
        strides(perAxis(n, "stride", rank, 1)), dilations(perAxis(n, "rhs_dilate", rank, 1)),
        spacing(perAxis(n, "lhs_dilate", rank, 1)), amounts(perAxis(n, "pad", rank, 0, 2)) {}

  [[nodiscard]] Value padded(Builder &b, Value x, Value value) const {
    return padAndDilate(b, x, amounts, spacing, value);
  }
  [[nodiscard]] bool isDense() const {
    return elementCount(dilations) == 1 && elementCount(spacing) == 1;
  }
  [[nodiscard]] bool ignores(int64_t axis) const {
    return kernelSize[axis] == 1 && strides[axis] == 1 && amounts[2 * axis] == 0 &&
           amounts[2 * axis + 1] == 0;
  }

  /// For each tap in row-major order, the element of the padded `x` under it at every place.
  [[nodiscard]] Values underTaps(Builder &b, Value x) const {
    constexpr int64_t kLargestKernel = 1 << 14;
    LATHE_REQUIRE(elementCount(kernelSize) <= kLargestKernel, "a window of ", show(kernelSize),
                  " is too large for this region");
    LATHE_REQUIRE(
        llvm::all_of(concatDims({kernelSize, strides, dilations}), [](int64_t n) { return n > 0; }),
        "window sizes, strides and dilations must be positive");
    return elementsUnderTaps(b, x, kernelSize, strides, dilations);
  }

  Shape kernelSize, strides, dilations, spacing, amounts;
};

Value raiseCumulativeSum(Builder &b, Value x, const Sliding &window) {
  const Shape moving = llvm::filter_to_vector<6>(
      iota(0, rankOf(x)), [&](int64_t axis) { return !window.ignores(axis); });
  if (moving.size() != 1)
    return {};
  const int64_t axis = moving[0];
  const auto [fewer, more] = std::minmax(window.amounts[2 * axis], window.amounts[2 * axis + 1]);
  if (window.kernelSize[axis] != dimOf(x, axis) || window.strides[axis] != 1 || fewer != 0 ||
      more != dimOf(x, axis) - 1)
    return {};
  return b.make<CumulativeSumOp>(x, b.index(axis), false, window.amounts[2 * axis] == 0);
}

/// A max or a sum over the spatial axes of an image with its channels last or first.
Value raisePool(Builder &b, Value x, Value initial, Reduction kind, const Sliding &window) {
  const int64_t rank = rankOf(x);
  if (rank < 3 || rank > 5 || !isFloat(dtypeOf(x)) || !window.ignores(0) ||
      (!window.ignores(rank - 1) && !window.ignores(1)))
    return {};
  const int64_t channels = window.ignores(rank - 1) ? rank - 1 : 1;
  const Shape spatial = channels == 1 ? iota(2, rank) : iota(1, rank - 1);
  const bool isSame = kind == Reduction::Max && llvm::all_of(spatial, [&](int64_t axis) {
                        const kernels::WindowAxis same(dimOf(x, axis), window.kernelSize[axis],
                                                       window.strides[axis], 1, Padding::Same);
                        return same.padBefore == window.amounts[2 * axis] &&
                               same.padAfter == window.amounts[2 * axis + 1];
                      });
  const Value image = b.moveAxis(isSame ? x : window.padded(b, x, initial), channels, -1);
  const Value pooled = b.make<PoolOp>(
      image, kind == Reduction::Max ? kind : Reduction::Mean, permute(window.kernelSize, spatial),
      permute(window.strides, spatial), isSame ? Padding::Same : Padding::Valid);
  return b.moveAxis(kind == Reduction::Max
                        ? pooled
                        : b.mul(pooled, static_cast<double>(elementCount(window.kernelSize))),
                    -1, channels);
}

Values reduceWindows(Builder &b, const Node &n, const Sliding &window) {
  const size_t count = n.operands.size() / 2;
  if (const std::optional<Reduction> kind = reductionOf(n);
      kind && startsFromIdentity(n, *kind) && window.isDense()) {
    if (const Value sums = kind == Reduction::Sum ? raiseCumulativeSum(b, n[0], window) : Value())
      return sums;
    if (const Value pooled = kind == Reduction::Sum || kind == Reduction::Max
                                 ? raisePool(b, n[0], n[1], *kind, window)
                                 : Value())
      return pooled;
  }
  Values totals = n.range(count);
  SmallVector<Values> slices;
  for (size_t i = 0; i < count; ++i)
    slices.push_back(window.underTaps(b, window.padded(b, n[i], totals[i])));
  for (int64_t tap = 0; tap < elementCount(window.kernelSize); ++tap)
    totals = combine(b, n, totals, ValueRange(llvm::map_to_vector(slices, [&](const Values &all) {
                       return all[tap];
                     })));
  return totals;
}

/// Sums of `size` neighbours along `axis`, as differences of running sums. Taken from the end that
/// is padded, those of a cumulative sum subtract only zeros.
Value sumWindows(Builder &b, Value x, int64_t axis, Value size, bool fromTheEnd) {
  const Value sums = padAlong(b, b.make<CumulativeSumOp>(x, b.index(axis), false, fromTheEnd), axis,
                              int64_t{!fromTheEnd}, int64_t{fromTheEnd});
  const Value count = b.sub(b.dim(sums, axis), size);
  const Value early = sliceAlong(b, sums, axis, int64_t{0}, count);
  const Value late = sliceAlong(b, sums, axis, size, count);
  return fromTheEnd ? b.sub(early, late) : b.sub(late, early);
}

/// The same for any region, in a loop over the window.
Values combineWindows(Builder &b, const Node &n, int64_t axis, Value size) {
  const Values inputs = n.range(0, n.operands.size() / 2);
  const Value count = b.add(b.sub(b.dim(inputs[0], axis), size), 1);
  auto from = [&](Value start) {
    return mapValues(inputs, [&](Value x) { return sliceAlong(b, x, axis, start, count); });
  };
  return forEachIndex(b, b.sub(size, 1), from(b.index(0)), [&](Value i, ValueRange totals) {
    return combine(b, n, totals, from(b.add(i, 1)));
  });
}

/// The operands end in the window's sizes, its strides, both dilations, and the padding.
Values lowerDynamicReduceWindow(Builder &b, Node &n) {
  constexpr size_t kSettings = 5;
  LATHE_REQUIRE(n.operands.size() >= 2 + kSettings, "it has too few operands");
  const size_t first = n.operands.size() - kSettings;
  const int64_t rank = rankOf(n[0]);
  Sliding window(n, rank);
  window.strides = n.constantInts(first + 1, "its strides");
  window.dilations = n.constantInts(first + 3, "its dilations");
  LATHE_REQUIRE(window.strides.size() == rank && window.dilations.size() == rank,
                "its window does not suit ", specOf(n[0]));
  const Value amounts = b.asInts(n[first + 4]);
  Node plain(n.op, n.range(0, first), n.importer);
  for (size_t i = 0; i < first / 2; ++i)
    plain.operands[i] = padDynamically(b, n[i], amounts, n.constantInts(first + 2, "its dilations"),
                                       n[first / 2 + i]);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Value size = elementOf(b, b.asInts(n[first]), axis);
    if (const std::optional<Shape> known = constantInts(size)) {
      window.kernelSize[axis] = known->front();
      continue;
    }
    LATHE_REQUIRE(window.dilations[axis] == 1, "a window of a dynamic size cannot be dilated");
    if (reductionOf(plain) != Reduction::Sum || uniformValue(plain[1]) != 0) {
      llvm::copy(combineWindows(b, plain, axis, size), plain.operands.begin());
      continue;
    }
    const Value isPaddedAfter = b.less(0.0, elementOf(b, flatten(b, amounts), 2 * axis + 1));
    auto sum = [&](bool fromTheEnd) { return sumWindows(b, plain[0], axis, size, fromTheEnd); };
    plain.operands[0] = b.branch(
        isPaddedAfter, [&]() -> Values { return sum(true); },
        [&]() -> Values { return sum(false); })[0];
  }
  return reduceWindows(b, plain, window);
}

/// (operand, source, initial): each window's source goes to the element that the first region
/// picks.
Values lowerSelectAndScatter(Builder &b, Node &n) {
  const Shape shape = staticShapeOf(n[0]);
  const Sliding window(n, rankOf(n[0]));
  const std::optional<Binary> scatter = combinerOf(n, 1);
  LATHE_REQUIRE(scatter, "this way of scattering is not supported");
  const Values values = window.underTaps(b, window.padded(b, n[0], n[2]));
  const Values places = window.underTaps(
      b, window.padded(b, b.reshape(upTo(b, b.index(elementCount(shape))), shape), b.index(-1)));
  LATHE_REQUIRE(!values.empty(), "its window is empty");
  Expr best(b, values[0]);
  Expr bestPlace(b, places[0]);
  for (auto [value, place] : llvm::drop_begin(llvm::zip(values, places))) {
    const Expr stays = (bestPlace >= 0) & ((Expr(b, place) < 0) |
                                           Expr(b, apply(b, n, 0, Values{best, value}).front()));
    best = stays.choose(best, value);
    bestPlace = stays.choose(bestPlace, place);
  }
  const Value flat = b.make<ScatterNdOp>(b.broadcastTo(n[2], b.ints(elementCount(shape))),
                                         bestPlace.expand(-1).value, n[1], OutOfRange::Zero,
                                         b.ops.getStringAttr(kindName(*scatter)));
  return b.reshape(flat, shape);
}

/// The stable order along the last axis, if the comparator looks at the first operand alone.
Value raiseSort(Builder &b, const Node &n, Value keys) {
  const auto arguments = n.op->getRegion(0).getArguments();
  if (isComplex(dtypeOf(keys)) || !onlyOrders(n) ||
      !llvm::all_of(arguments.drop_front(2), [](Value v) { return v.use_empty(); }))
    return {};
  std::vector<std::vector<double>> samples(arguments.size(), {0, 0, 1});
  samples[0] = {0, 1, 1};
  samples[1] = {1, 0, 1};
  const std::vector<double> found = probe(b, n, samples).at(0);
  const Value length = b.dim(keys, -1);
  // JAX's comparator, known by its NaN constant, takes every NaN for the positive one.
  if (isFloat(dtypeOf(keys)) &&
      llvm::any_of(n.op->getRegion(0).front(), [](Operation &op) { return op.hasAttr("value"); }))
    keys = b.select(b.equal(keys, keys), keys, NAN);
  if (found == std::vector<double>{0, 1, 0})
    return b.makeSeveral<TopKOp>(2, keys, length)[1];
  if (found != std::vector<double>{1, 0, 0})
    return {};
  auto reversed = [&](Value x) { return b.make<ReverseOp>(x, b.ints(-1)); };
  return b.sub(b.sub(length, 1), reversed(b.makeSeveral<TopKOp>(2, reversed(keys), length)[1]));
}

/// The same for any comparator, by counting the elements that go before each.
Value orderByCounting(Builder &b, const Node &n, const Values &lines) {
  auto precedes = [&](int64_t first, int64_t second) {
    Values pairs;
    for (const Value line : lines)
      pairs.append({b.expandDims(line, first), b.expandDims(line, second)});
    return Expr(b, apply(b, n, 0, pairs).front());
  };
  const Value length = b.dim(lines[0], -1);
  const Expr places = upTo(b, length);
  const Expr before =
      precedes(-2, -1) | (precedes(-1, -2).apply(Unary::Not) & (places < places.expand(-1)));
  return b.makeSeveral<TopKOp>(2, b.broadcastTo(-before.as(DType::I32).sum(-1), b.shape(lines[0])),
                               length)[1];
}

Values lowerSort(Builder &b, Node &n) {
  const int64_t axis = resolveAxis(n.integer("dim", -1), rankOf(n[0]));
  LATHE_REQUIRE(n.op->getNumRegions() == 1 &&
                    n.op->getRegion(0).getNumArguments() == 2 * n.operands.size(),
                "its region does not suit its operands");
  const Values lines = mapValues(n.operands, [&](Value x) { return b.moveAxis(x, axis, -1); });
  Value order = raiseSort(b, n, lines[0]);
  order = order ? order : orderByCounting(b, n, lines);
  return mapValues(lines, [&](Value line) {
    return b.moveAxis(b.gather(line, order, -1, rankOf(line) - 1), -1, axis);
  });
}

} // namespace

std::optional<Binary> combinerOf(const Node &n, unsigned region) {
  if (!regionOf(n, region).hasOneBlock())
    return std::nullopt;
  mlir::Block &body = regionOf(n, region).front();
  if (body.getNumArguments() != 2 || body.getOperations().size() != 2 ||
      !llvm::equal(body.back().getOperands(), body.front().getResults()) ||
      !std::is_permutation(body.args_begin(), body.args_end(), body.front().operand_begin(),
                           body.front().operand_end()))
    return std::nullopt;
  constexpr auto kNames =
      std::to_array<std::pair<llvm::StringLiteral, Binary>>({{"add", Binary::Add},
                                                             {"multiply", Binary::Mul},
                                                             {"maximum", Binary::Max},
                                                             {"minimum", Binary::Min},
                                                             {"and", Binary::And},
                                                             {"or", Binary::Or},
                                                             {"xor", Binary::Xor}});
  for (const auto &[name, kind] : kNames)
    if (name == body.front().getName().stripDialect())
      return kind;
  return std::nullopt;
}

void addReducingOps(Lowerings &rows) {
  rows["reduce"] = lowerReduce;
  rows["reduce_window"] = [](Builder &b, Node &n) {
    return reduceWindows(b, n, Sliding(n, rankOf(n[0])));
  };
  rows["dynamic_reduce_window"] = lowerDynamicReduceWindow;
  rows["select_and_scatter"] = lowerSelectAndScatter;
  rows["sort"] = lowerSort;
  rows["top_k"] = rows["topk"] = [](Builder &b, Node &n) {
    return b.makeSeveral<TopKOp>(2, n[0], b.index(n.integer("k")));
  };
}

} // namespace lathe::hlo
