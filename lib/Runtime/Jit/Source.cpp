#include "Kernels/BinaryKind.h"
#include "Kernels/UnaryKind.h"
#include "Runtime/Jit/Jit.h"
#include "llvm/ADT/StringExtras.h"

namespace lathe::jit {
namespace {

using kernels::Cluster;
/// The name of an SSA value.
using Name = std::string;

class Writer {
public:
  Writer(const Cluster &cluster, int64_t width)
      : cluster(cluster), width(width), vector(cat("vector<", width, "xf32>")),
        mask(cat("vector<", width, "xi1>")) {}

  std::string write() {
    text = "func.func @cluster(%list: !llvm.ptr, %count: i64) -> f32 {\n";
    for (size_t i = 0; i < cluster.moves.size() + cluster.outputs.size(); ++i) {
      const Name entry =
          add("llvm.getelementptr %list[", i, "] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr");
      addresses.push_back(add("llvm.load ", entry, " : !llvm.ptr -> !llvm.ptr"));
      if (i < cluster.moves.size() && !cluster.moves[i])
        addresses.back() =
            add("vector.broadcast ", add("llvm.load ", addresses.back(), " : !llvm.ptr -> f32"),
                " : f32 to ", vector);
    }
    const Name zero = add("arith.constant 0 : i64");
    const Name step = add("arith.constant ", width, " : i64");
    const Name rest = add("arith.remui %count, ", step, " : i64");
    const Name whole = add("arith.subi %count, ", rest, " : i64");
    const Name start = constant(identity());
    const Name most = add("scf.for %i = ", zero, " to ", whole, " step ", step,
                          " iter_args(%total = ", start, ") -> ", vector, " : i64 {");
    const Name next = body("%i", "%total", "");
    text += cat("scf.yield ", next, " : ", vector, "\n}\n");
    const Name all =
        add("scf.if ", add("arith.cmpi ne, ", rest, ", ", zero, " : i64"), " -> ", vector, " {");
    const Name lanes =
        add("vector.create_mask ", add("arith.index_cast ", rest, " : i64 to index"), " : ", mask);
    const Name last = body(whole, most, lanes);
    text += cat("scf.yield ", last, " : ", vector, "\n} else {\nscf.yield ", most, " : ", vector,
                "\n}\n");
    const Name result = add("vector.reduction <", isSum() ? "add" : extreme(), ">, ", all, " : ",
                            vector, " into f32");
    return cat(text, "return ", result, " : f32\n}\n");
  }

private:
  template <typename... Parts>
  Name add(const Parts &...parts) {
    Name name = cat("%v", count++);
    text += cat(name, " = ", parts..., "\n");
    return name;
  }

  Name constant(float value) {
    return add("arith.constant dense<0x", llvm::utohexstr(std::bit_cast<uint32_t>(value), false, 8),
               "> : ", vector);
  }
  Name apply(StringRef op, const Name &x) { return add(op, " ", x, " : ", vector); }
  Name apply(StringRef op, const Name &a, const Name &b) {
    return add("arith.", op, " ", a, ", ", b, " : ", vector);
  }
  Name apply(StringRef op, const Name &a, float b) { return apply(op, a, constant(b)); }
  /// `then` where `a` compares so with `b`.
  Name choose(StringRef comparison, const Name &a, const Name &b, const Name &then,
              const Name &otherwise) {
    return add("arith.select ", add("arith.cmpf ", comparison, ", ", a, ", ", b, " : ", vector),
               ", ", then, ", ", otherwise, " : ", mask, ", ", vector);
  }

  Name clamp(Name x, Interval range) {
    for (const auto &[comparison, limit] : {std::pair("olt", range.low), {"ogt", range.high}}) {
      if (std::isinf(limit))
        continue;
      const Name bound = constant(limit);
      x = choose(comparison, x, bound, bound, x);
    }
    return x;
  }

  Name timesLogistic(const Name &x, const Name &z) {
    return apply("divf", x, apply("addf", apply("math.exp", apply("arith.negf", z)), 1));
  }

  Name compute(Unary kind, const Name &x) {
    // clang-format off
    switch (kind) {
    case Unary::Abs: return apply("math.absf", x);
    case Unary::Neg: return apply("arith.negf", x);
    case Unary::Square: return apply("mulf", x, x);
    case Unary::Sqrt: return apply("math.sqrt", x);
    case Unary::Rsqrt: { const Name one = constant(1); return apply("divf", one, apply("math.sqrt", x)); }
    case Unary::Exp: return apply("math.exp", x);
    case Unary::Tanh: return apply("math.tanh", x);
    case Unary::Logistic: return timesLogistic(constant(1), x);
    case Unary::Swish: return timesLogistic(x, x);
    case Unary::GeluTanh: return timesLogistic(x, apply("mulf", x, apply("addf", apply("mulf", apply("mulf", x, x), 0.0713548163F), 1.59576912F)));
    case Unary::HardSwish: return apply("mulf", x, apply("mulf", clamp(apply("addf", x, 3), {0, 6}), 1.0F / 6));
    default: return clamp(x, clampOf(kind).value());
    }
    // clang-format on
  }

  Name compute(Binary kind, const Name &a, const Name &b) {
    // clang-format off
    switch (kind) {
    case Binary::Add: return apply("addf", a, b);
    case Binary::Sub: return apply("subf", a, b);
    case Binary::Mul: return apply("mulf", a, b);
    case Binary::Div: return apply("divf", a, b);
    case Binary::Max: return choose("uno", b, b, b, choose("ogt", b, a, b, a));
    case Binary::Min: return choose("uno", b, b, b, choose("olt", b, a, b, a));
    case Binary::SquaredDifference: return compute(Unary::Square, apply("subf", a, b));
    default: { const Name zero = constant(0); return choose("olt", a, zero, apply("mulf", a, b), a); }
    }
    // clang-format on
  }

  /// One vector from `position` on, or only `lanes` of it. Gives `total` with it folded in.
  Name body(const Name &position, const Name &total, const Name &lanes) {
    auto at = [&](size_t i) {
      return add("llvm.getelementptr ", addresses[i], "[", position,
                 "] : (!llvm.ptr, i64) -> !llvm.ptr, f32");
    };
    std::vector<Name> inputs(addresses);
    for (size_t i = 0; i < cluster.moves.size(); ++i) {
      if (cluster.moves[i] && lanes.empty())
        inputs[i] = add("llvm.load ", at(i), " {alignment = 4 : i64} : !llvm.ptr -> ", vector);
      else if (cluster.moves[i])
        inputs[i] = add("llvm.intr.masked.load ", at(i), ", ", lanes,
                        " {alignment = 4 : i32} : (!llvm.ptr, ", mask, ") -> ", vector);
    }
    std::vector<Name> values;
    for (const Cluster::Node &node : cluster.nodes) {
      auto operand = [&](size_t i) {
        return (node.operands[i].isInput ? inputs : values)[node.operands[i].index];
      };
      const Unary *unary = std::get_if<Unary>(&node.kind);
      values.push_back(clamp(unary ? compute(*unary, operand(0))
                                   : compute(std::get<Binary>(node.kind), operand(0), operand(1)),
                             clampOf(node.activation)));
    }
    for (auto [i, node] : llvm::enumerate(cluster.outputs)) {
      const Name address = at(cluster.moves.size() + i);
      text += lanes.empty()
                  ? cat("llvm.store ", values[node], ", ", address,
                        " {alignment = 4 : i64} : ", vector, ", !llvm.ptr\n")
                  : cat("llvm.intr.masked.store ", values[node], ", ", address, ", ", lanes,
                        " {alignment = 4 : i32} : ", vector, ", ", mask, " into !llvm.ptr\n");
    }
    if (!cluster.reduction)
      return total;
    const Name folded = apply(isSum() ? "addf" : extreme(), total, values.back());
    return lanes.empty()
               ? folded
               : add("arith.select ", lanes, ", ", folded, ", ", total, " : ", mask, ", ", vector);
  }

  [[nodiscard]] bool isSum() const {
    return cluster.reduction != Reduction::Max && cluster.reduction != Reduction::Min;
  }
  [[nodiscard]] StringRef extreme() const {
    return cluster.reduction == Reduction::Max ? "maximumf" : "minimumf";
  }
  [[nodiscard]] float identity() const {
    if (isSum())
      return 0;
    return cluster.reduction == Reduction::Max ? -kInfinity : kInfinity;
  }

  const Cluster &cluster;
  int64_t width;
  std::string vector, mask;
  std::string text;
  int count = 0;
  /// For an input that does not move, its value instead.
  std::vector<Name> addresses;
};

} // namespace

std::string sourceOf(const Cluster &cluster, int64_t width) {
  return Writer(cluster, width).write();
}

} // namespace lathe::jit
