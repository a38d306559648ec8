// `lathe` with the fault that the variable FAULT names planted in it.
#include "Dialect/NN/IR/Ops.h"
#include "Kernels/UnaryKind.h"
#include "Target/LiteRT/Files/Wire_generated.h"
#include "lathe/Verb.h"

namespace {

using namespace lathe;

bool isPlantedLayer(Operation *op) { return nn::layerOf(op) == "second"; }

/// A rewrite that takes a tanh for a logistic.
void rewriteWrongly(ModuleOp module) {
  module.walk([](nn::UnaryOp op) {
    if (op.getKind() == Unary::Tanh)
      op.setKind(Unary::Logistic);
  });
}

void swapStrides(ModuleOp module) {
  module.walk([](Operation *op) {
    if (const Attribute height = op->getAttr("stride_h"); height && isPlantedLayer(op)) {
      op->setAttr("stride_h", op->getAttr("stride_w"));
      op->setAttr("stride_w", height);
    }
  });
}

/// Points the second layer's weights at the first layer's, which are as large.
void misplaceBuffer(const AtomicFile &file) {
  const Bytes bytes = mapFile(file.draftPath());
  const tfl::wire::Model &model = *tfl::wire::GetModel(bytes.view.data());
  const tfl::wire::SubGraph &graph = *model.subgraphs()->Get(0);
  auto weightsOf = [&](unsigned position) {
    const int tensor = graph.operators()->Get(position)->inputs()->Get(1);
    return model.buffers()->Get(graph.tensors()->Get(tensor)->buffer());
  };
  const auto *table = reinterpret_cast<const flatbuffers::Table *>(weightsOf(1));
  const uint8_t *field = table->GetAddressOf(tfl::wire::Buffer::VT_DATA);
  const uint32_t offset = reinterpret_cast<const uint8_t *>(weightsOf(0)->data()) - field;
  file.writeAt(field - bytes.view.bytes_begin(), {reinterpret_cast<const char *>(&offset), 4});
}

} // namespace

int main(int argc, char **argv) {
  const StringRef fault = std::getenv("FAULT");
  ConvertHooks hooks;
  hooks.afterPass = [fault](StringRef pass, ModuleOp module) {
    if (fault == "rewrite" && pass == "nn-optimize")
      rewriteWrongly(module);
    if (fault == "strides" && pass == "nn-to-tfl")
      swapStrides(module);
  };
  if (fault == "offset")
    hooks.afterWrite = misplaceBuffer;
  return cli::run(argc, argv, hooks);
}
