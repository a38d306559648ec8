#include "Target/LiteRT/Files/Signatures.h"

#include "Dialect/NN/IR/Module.h"

namespace lathe::tfl {
namespace {

StoredSignature::Ports
portsOf(const wire::SubGraph &source, Dims tensors,
        const flatbuffers::Vector<flatbuffers::Offset<wire::TensorMap>> *named) {
  StoredSignature::Ports ports;
  for (size_t i = 0; !named && i < tensors.size(); ++i)
    ports.emplace_back(textOf(element(source.tensors(), tensors[i], "tensor").name()), i);
  for (size_t i = 0; i < countOf(named); ++i) {
    const size_t position = llvm::find(tensors, named->Get(i)->tensor_index()) - tensors.begin();
    LATHE_REQUIRE(position < tensors.size(),
                  "a signature names a tensor that is no input or output");
    ports.emplace_back(textOf(named->Get(i)->name()), position);
  }
  llvm::sort(ports, [](const auto &a, const auto &b) {
    return std::tie(a.second, a.first) < std::tie(b.second, b.first);
  });
  return ports;
}

StoredSignature signatureOf(const wire::Model &model, const wire::SignatureDef *listed) {
  const uint32_t index = listed ? listed->subgraph_index() : 0;
  const wire::SubGraph &source = element(model.subgraphs(), index, "subgraph");
  const StringRef key = listed ? textOf(listed->signature_key()) : "";
  return {(key.empty() ? nn::kDefaultSignature : key).str(), index,
          portsOf(source, intsOf(source.inputs()), listed ? listed->inputs() : nullptr),
          portsOf(source, intsOf(source.outputs()), listed ? listed->outputs() : nullptr)};
}

} // namespace

std::vector<StoredSignature> storedSignaturesOf(const wire::Model &model) {
  if (countOf(model.signature_defs()) == 0)
    return {signatureOf(model, nullptr)};
  std::vector<StoredSignature> signatures;
  for (const wire::SignatureDef *listed : *model.signature_defs())
    signatures.push_back(signatureOf(model, listed));
  return signatures;
}

} // namespace lathe::tfl
