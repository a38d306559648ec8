#include "StableHLO/Export/Text.h"

#include "llvm/ADT/StringExtras.h"

namespace lathe::hlo {
namespace {

constexpr size_t kBlock = 1 << 20;

template <typename Range, typename Show>
std::string joined(const Range &range, Show show) {
  return llvm::join(llvm::map_range(range, show), ", ");
}

std::string namesOf(ArrayRef<Name> names) {
  return joined(names, [](const Name &name) { return name.text; });
}

std::string numbers(Dims values) {
  return joined(values, [](int64_t value) { return std::to_string(value); });
}

} // namespace

std::string array(Dims values) {
  return cat("array<i64", values.empty() ? "" : ": ", numbers(values), ">");
}

std::string list(Dims values) { return cat("[", numbers(values), "]"); }

std::string literal(StringRef text) {
  std::string escaped;
  llvm::raw_string_ostream stream(escaped);
  llvm::printEscapedString(text, stream);
  return cat('"', escaped, '"');
}

void Text::write(StringRef more) {
  buffer += more;
  if (buffer.size() > kBlock)
    flush();
}

void Text::flush() {
  file.writeAt(offset, buffer);
  offset += buffer.size();
  buffer.clear();
}

void Text::writeLocation() { write(layer.empty() ? "\n" : cat(" loc(", literal(layer), ")\n")); }

std::string Text::typedList(ArrayRef<Name> names) const {
  if (names.empty())
    return "";
  return cat(namesOf(names), " : ",
             joined(names, [&](const Name &name) { return typeOf(name.spec); }));
}

void Text::writeRegion(const Region &region) {
  const Names arguments =
      llvm::map_to_vector<3>(region.arguments, [&](const Spec &spec) { return fresh(spec); });
  write(cat("{\n  ^bb0(", joined(arguments, [&](const Name &name) { return typedList(name); }),
            "):\n"));
  const StringRef outer = layer;
  const Names results = region.build(arguments);
  layer = outer;
  write(cat("    stablehlo.return ", typedList(results), "\n  }"));
}

Names Text::op(StringRef name, ArrayRef<Name> operands, ArrayRef<Spec> results,
               StringRef attributes, ArrayRef<Region> regions) {
  ++counts[name.str()];
  const Names made = llvm::map_to_vector<3>(results, [&](const Spec &spec) { return fresh(spec); });
  write(cat("    ", namesOf(made), made.empty() ? "" : " = ", "\"stablehlo.", name, "\"(",
            namesOf(operands), ")"));
  for (const Region &region : regions) {
    write(&region == regions.begin() ? " (" : ", ");
    writeRegion(region);
  }
  write(cat(regions.empty() ? "" : ")", attributes.empty() ? "" : cat(" {", attributes, "}"),
            " : (", joined(operands, [&](const Name &operand) { return typeOf(operand.spec); }),
            ") -> (", joined(results, [&](const Spec &spec) { return typeOf(spec); }), ")"));
  writeLocation();
  return made;
}

Name Text::constant(const Tensor &tensor) {
  if (tensor.dtype() == DType::Bool && !tensor.isSplat() && tensor.size() > 0) {
    // Releases disagree on how bools are packed in hexadecimal.
    return one("convert", constant(tensor.cast(DType::U8)), tensor.spec());
  }
  Name made = fresh(tensor.spec());
  write(cat("    ", made.text, " = stablehlo.constant dense<"));
  const Tensor stored = tensor.isSplat() ? tensor.part(0, {}) : tensor;
  if (stored.size() > 0 && stored.dtype() == DType::Bool) {
    write(*stored.data<bool>() ? "true" : "false");
  } else if (stored.size() > 0) {
    write("\"0x");
    for (StringRef rest = stored.raw(); !rest.empty(); rest = rest.substr(kBlock))
      write(llvm::toHex(rest.take_front(kBlock)));
    write("\"");
  }
  write(cat("> : ", typeOf(made.spec), "\n"));
  return made;
}

Name Text::broadcast(const Name &x, Dims shape) {
  if (x.spec.dims() == shape)
    return x;
  const auto rank = static_cast<int64_t>(shape.size());
  return one("broadcast_in_dim", x, {x.spec.dtype, Shape(shape)},
             "broadcast_dimensions = " + array(iota(rank - x.spec.rank(), rank)));
}

Name Text::reshape(const Name &x, Dims shape) {
  return x.spec.dims() == shape ? x : one("reshape", x, {x.spec.dtype, Shape(shape)});
}

Name Text::slice(const Name &x, Dims starts, Dims sizes, Dims steps) {
  const Shape strides = steps.empty() ? Shape(sizes.size(), 1) : Shape(steps);
  Shape limits;
  for (auto [start, size, stride] : llvm::zip(starts, sizes, strides))
    limits.push_back(start + std::max<int64_t>(0, (size - 1) * stride + 1));
  return one("slice", x, {x.spec.dtype, Shape(sizes)},
             cat("start_indices = ", array(starts), ", limit_indices = ", array(limits),
                 ", strides = ", array(strides)));
}

Text::Region Text::combiner(StringRef name, DType dtype) {
  const Spec scalar{dtype, Shape()};
  return {{scalar, scalar},
          [this, name, scalar](const Names &pair) { return op(name, pair, scalar); }};
}

} // namespace lathe::hlo
