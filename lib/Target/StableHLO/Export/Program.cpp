#include "Target/StableHLO/Export/Program.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"

namespace lathe::hlo {
namespace {

/// No op that is written has an effect.
void keepNeeded(Block &block, llvm::DenseSet<int64_t> &needed) {
  auto isUnused = [&](const Op &op) {
    return op.name != "return" && llvm::none_of(op.results, [&](const HloValue &name) {
             return needed.contains(name.id);
           });
  };
  for (Op &op : llvm::reverse(block.ops)) {
    if (isUnused(op))
      continue;
    for (const HloValue &operand : op.operands)
      needed.insert(operand.id);
    for (Block &region : op.regions)
      keepNeeded(region, needed);
  }
  llvm::erase_if(block.ops, isUnused);
}

void count(const Block &block, std::map<std::string, int64_t> &counts) {
  for (const Op &op : block.ops) {
    if (!op.value && op.name != "return")
      ++counts[op.name.str()];
    for (const Block &region : op.regions)
      count(region, counts);
  }
}

} // namespace

HloAttribute HloAttribute::word(StringRef name, AttributeCode code, StringRef word) {
  const ArrayRef<StringRef> words = wordsOf(code);
  return {name, Kind::Word, {llvm::find(words, word) - words.begin()}, code};
}

const HloAttribute &Op::setting(StringRef key) const {
  const auto found =
      llvm::find_if(settings, [&](const HloAttribute &one) { return one.name == key; });
  LATHE_CHECK(found != settings.end(), "", name, " lacks ", key);
  return *found;
}

Literal literalOf(const Op &constant) {
  const HloType &form = constant.results[0];
  Tensor elements = constant.value();
  if (elements.isSplat())
    elements = elements.part(0, {});
  Type element = nn::typeOf(constant.context, form.spec.dtype);
  if (auto quantized = dyn_cast_or_null<mlir::quant::QuantizedType>(form.quantized);
      quantized && quantized.getStorageTypeIntegralWidth() == 4) {
    element = mlir::IntegerType::get(constant.context, 4,
                                     quantized.isSigned() ? mlir::IntegerType::Signless
                                                          : mlir::IntegerType::Unsigned);
    Tensor nibbles(DType::U8, elements.shape());
    llvm::transform(elements.values<uint8_t>(), nibbles.mutableData<uint8_t>(),
                    [](uint8_t byte) { return byte & 0xf; });
    elements = nibbles;
  }
  return {mlir::RankedTensorType::get(form.dims(), element), elements};
}

std::string moduleAttributesOf(const Program &program) {
  return cat("{", program.isPolymorphic ? "jax.uses_shape_polymorphism = true, " : "",
             "mhlo.num_replicas = 1 : i32}");
}

void eraseUnusedOps(Block &block) {
  llvm::DenseSet<int64_t> needed;
  keepNeeded(block, needed);
}

std::map<std::string, int64_t> countOps(const Program &program) {
  std::map<std::string, int64_t> counts;
  for (const Function &function : program.functions)
    count(function.body, counts);
  return counts;
}

void Stream::write(StringRef more) {
  constexpr size_t kBlock = 1 << 20;
  if (buffer.size() + more.size() <= kBlock) {
    buffer += more;
    return;
  }
  flush();
  file.writeAt(offset, more);
  offset += more.size();
}

void Stream::flush() {
  file.writeAt(offset, buffer);
  offset += buffer.size();
  buffer.clear();
}

} // namespace lathe::hlo
