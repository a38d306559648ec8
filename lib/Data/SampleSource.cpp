#include "Data/Dataset.h"
#include "Data/Inputs.h"

namespace lathe {
namespace {

bool fitsAsItIs(const GivenArrays &given, FuncOp function) {
  return llvm::all_of(nn::inputsOf(function), [&](const nn::Port &port) {
    const auto place = findInput(given.arrays, port.name, function.getNumArguments());
    const Spec wanted = nn::specOf(port.type);
    return !place || wanted.compatible({wanted.dtype, given.arrays[*place].tensor.shape()});
  });
}

/// Arrays whose numbers lie at these places of the spool.
struct Waiting {
  std::string name;
  std::shared_ptr<Arrays> arrays = std::make_shared<Arrays>();
  std::map<size_t, std::pair<uint64_t, size_t>> places;
  uint64_t start = 0;
};

Waiting keep(const GivenArrays &given, FuncOp function, Spool &spool) {
  Waiting waiting{.name = given.name, .start = spool.size()};
  // Others may be several samples, or lack their batch axis.
  const Shape front(given.isItem && fitsAsItIs(given, function), 1);
  for (const auto &[name, tensor] : given.arrays) {
    StoredArray array{name, tensor.dtype(), concatDims({front, tensor.shape()})};
    if (tensor.dtype() == DType::String) {
      array.strings = tensor;
    } else if (given.isItem) {
      waiting.places[waiting.arrays->size()] = {spool.size(), tensor.raw().size()};
      spool.append(tensor.raw());
    } else {
      array.numbers = tensor.bytes();
    }
    waiting.arrays->push_back(std::move(array));
  }
  if (!given.signature.empty())
    waiting.arrays->push_back(
        {kSignature.str(), DType::String, {}, {}, Tensor::ofStrings({}, {given.signature})});
  return waiting;
}

} // namespace

void addSamples(Dataset &dataset, SampleSource &source, ArrayRef<FuncOp> functions) {
  Spool spool;
  std::vector<Waiting> all;
  while (const std::optional<GivenArrays> given = nextNamed(source, functions))
    all.push_back(keep(*given, functionFor(*given, functions), spool));
  const Bytes spooled = mapFile(spool.path());
  for (const Waiting &waiting : all) {
    for (const auto &[index, place] : waiting.places)
      (*waiting.arrays)[index].numbers =
          spooled.share(spooled.view.substr(place.first, place.second));
    addArrays(dataset, waiting.name, functions,
              [arrays = waiting.arrays, spooled, start = waiting.start] {
                releasePages(spooled.view.take_front(start));
                return arrays;
              });
  }
}

} // namespace lathe
