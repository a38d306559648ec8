#include "Target/StableHLO/Export/Program.h"
#include "llvm/ADT/StringExtras.h"

namespace lathe::hlo {
namespace {

template <typename Range, typename Show>
std::string joined(const Range &range, Show show) {
  return llvm::join(llvm::map_to_vector(range, show), ", ");
}

std::string numbers(Dims values) {
  return joined(values, [](int64_t value) { return std::to_string(value); });
}

std::string list(Dims values) { return cat("[", numbers(values), "]"); }

std::string literal(StringRef text) {
  std::string escaped;
  llvm::raw_string_ostream stream(escaped);
  llvm::printEscapedString(text, stream);
  return cat('"', escaped, '"');
}

std::string namesOf(ArrayRef<HloValue> names) {
  return joined(names, [](const HloValue &name) { return cat("%v", name.id); });
}

/// Empty for a setting that the text leaves out.
std::string valueOf(const HloAttribute &setting) {
  const Dims values = setting.values;
  switch (setting.kind) {
  case HloAttribute::Kind::Integer:
    return cat(values[0], " : i64");
  case HloAttribute::Kind::Integers:
    return cat("array<i64", values.empty() ? "" : ": ", numbers(values), ">");
  case HloAttribute::Kind::Pairs:
    return cat("dense<[",
               joined(llvm::seq(values.size() / 2),
                      [&](size_t i) { return list(values.slice(2 * i, 2)); }),
               "]> : tensor<", values.size() / 2, "x2xi64>");
  case HloAttribute::Kind::Flag:
    return values[0] ? "true" : "";
  case HloAttribute::Kind::Word: {
    const StringRef word = wordsOf(setting.code)[values[0]];
    const StringRef kind = setting.name == "compare_type" ? "comparison_type" : setting.name;
    return word == "NOTYPE" ? "" : cat("#stablehlo<", kind, " ", word, ">");
  }
  case HloAttribute::Kind::Other:
    return cat(setting.attribute);
  default:
    return "";
  }
}

/// "[b, 0, 1, f]". The spatial axes are in order, and the two roles are the letters of `roles`.
std::string layoutOf(const Op &op, StringRef side, StringRef first, StringRef roles) {
  const Dims spatial = op.setting(cat(side, "_spatial_dimensions")).values;
  const int64_t leading = op.setting(cat(side, "_", first, "_dimension")).values[0];
  return cat("[",
             joined(iota(0, op.results[0].rank()),
                    [&](int64_t axis) {
                      return llvm::is_contained(spatial, axis) ? cat(axis - spatial[0])
                                                               : cat(roles[axis != leading]);
                    }),
             "]");
}

/// VHLO has an attribute for each dimension number; the text has one for them all.
std::string attributesOf(const Op &op) {
  const bool isConvolution = op.name == "convolution";
  const StringRef group = op.name == "dot_general"      ? "dot"
                          : op.name.ends_with("gather") ? "gather"
                          : op.name == "scatter"        ? "scatter"
                                                        : "";
  SmallVector<std::string> all;
  SmallVector<std::string> grouped;
  for (const HloAttribute &setting : op.settings) {
    const std::string value = valueOf(setting);
    if (value.empty() || setting.name.starts_with("known_") ||
        (isConvolution && setting.name.contains("_dimension")))
      continue;
    if (group.empty() || setting.name == "slice_sizes")
      all.push_back(cat(setting.name, " = ", value));
    else if (setting.kind == HloAttribute::Kind::Integer)
      grouped.push_back(cat(setting.name, " = ", setting.values[0]));
    else if (!setting.values.empty())
      grouped.push_back(cat(setting.name, " = ", list(setting.values)));
  }
  if (!group.empty())
    all.push_back(cat(group == "gather" ? "" : cat(group, "_"), "dimension_numbers = #stablehlo.",
                      group, "<", llvm::join(grouped, ", "), ">"));
  if (isConvolution)
    all.push_back(cat("dimension_numbers = #stablehlo.conv<", layoutOf(op, "input", "batch", "bf"),
                      "x", layoutOf(op, "kernel", "output_feature", "oi"), "->",
                      layoutOf(op, "output", "batch", "bf"), ">"));
  return all.empty() ? "" : cat(" {", llvm::join(all, ", "), "}");
}

class Printer {
public:
  Printer(MLIRContext *context, Stream &out) : context(context), out(out) {}

  void print(const Function &function) {
    const HloValues &results = function.body.ops.back().operands;
    auto labelled = [](StringRef port, const PortLabels &labels) {
      return cat(
          port, " {",
          joined(labels,
                 [](const auto &label) { return cat(label.first, " = ", literal(label.second)); }),
          "}");
    };
    SmallVector<std::string> inputs;
    SmallVector<std::string> outputs;
    for (auto [argument, labels] : llvm::zip(function.body.arguments, function.inputs))
      inputs.push_back(labelled(typed(argument), labels));
    for (auto [result, labels] : llvm::zip(results, function.outputs))
      outputs.push_back(labelled(typesOf(result), labels));
    const bool isPlain =
        llvm::all_of(function.name, [](char c) { return llvm::isAlpha(c) || c == '_'; });
    out.write(cat("  func.func ", function.isPublic ? "public" : "private", " @",
                  isPlain ? function.name : literal(function.name), "(", llvm::join(inputs, ", "),
                  ") -> (", llvm::join(outputs, ", "), ") {\n"));
    printOps(function.body, "func");
    out.write("\n");
  }

private:
  [[nodiscard]] std::string typesOf(ArrayRef<HloValue> names) const {
    return joined(names, [&](const HloValue &name) { return cat(name.type(context)); });
  }
  [[nodiscard]] std::string typed(ArrayRef<HloValue> names) const {
    return names.empty() ? "" : cat(namesOf(names), " : ", typesOf(names));
  }

  void printOps(const Block &block, StringRef returnDialect) {
    for (const Op &op : llvm::drop_end(block.ops))
      op.value ? printConstant(op) : print(op);
    out.write(cat("    ", returnDialect, ".return ", typed(block.ops.back().operands), "\n  }"));
  }

  void print(const Op &op) {
    out.write(cat("    ", namesOf(op.results), " = \"stablehlo.", op.name, "\"(",
                  namesOf(op.operands), ")"));
    for (const Block &region : op.regions) {
      out.write(cat(&region == op.regions.data() ? " (" : ", ", "{\n  ^bb0(",
                    joined(region.arguments, [&](const HloValue &name) { return typed(name); }),
                    "):\n"));
      printOps(region, "stablehlo");
    }
    out.write(cat(op.regions.empty() ? "" : ")", attributesOf(op), " : (", typesOf(op.operands),
                  ") -> (", typesOf(op.results), ")",
                  op.layer.empty() ? "" : cat(" loc(", literal(op.layer), ")"), "\n"));
  }

  void printConstant(const Op &op) {
    constexpr size_t kBlock = 1 << 19;
    const bool isQuantized = op.results[0].quantized != nullptr;
    out.write(cat("    ", namesOf(op.results), " = ",
                  isQuantized ? "\"stablehlo.constant\"() {value = " : "stablehlo.constant ",
                  "dense<"));
    const auto [type, elements] = literalOf(op);
    if (elements.size() > 0 && elements.dtype() == DType::Bool) {
      out.write(*elements.data<bool>() ? "true" : "false");
    } else if (elements.size() > 0) {
      out.write("\"0x");
      for (StringRef rest = elements.raw(); !rest.empty(); rest = rest.substr(kBlock))
        out.write(llvm::toHex(rest.take_front(kBlock)));
      out.write("\"");
    }
    releasePages(elements.raw());
    out.write(cat("> : ", type, isQuantized ? cat("} : () -> ", typesOf(op.results)) : "", "\n"));
  }

  MLIRContext *context;
  Stream &out;
};

} // namespace

void writeText(const Program &program, const AtomicFile &file) {
  Stream out(file);
  out.write(cat("// StableHLO, written by Tensorlathe.\nmodule attributes ",
                moduleAttributesOf(program), " {\n"));
  for (const Function &function : program.functions)
    Printer(program.context, out).print(function);
  out.write("}\n");
  out.flush();
}

} // namespace lathe::hlo
