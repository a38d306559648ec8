#include "Data/Arrays.h"

#include "Data/Inputs.h"
#include "Kernels/Movement.h"

namespace lathe {
namespace {

/// How an array falls into samples.
struct Cut {
  int64_t count;
  Shape shape;
  /// The transpose that gives that shape; empty for none.
  Shape order;
};

/// The ways to take samples as they are stored.
std::vector<Cut> plainCuts(const Spec &wanted, Dims all) {
  std::vector<Cut> cuts;
  if (!all.empty()) {
    const Dims rest = all.drop_front();
    cuts.push_back({all[0], Shape(rest)});
    // Saved without the extra axis: as rows of the batch.
    const int64_t batch = wanted.shape && wanted.rank() > 0 ? wanted.dim(0) : 0;
    if (batch > 0 && all[0] % batch == 0)
      cuts.push_back({all[0] / batch, concatDims({batch, rest})});
    if (batch == kDynamic && !rest.empty())
      cuts.push_back({all[0], concatDims({int64_t{1}, rest})});
  }
  cuts.push_back({1, Shape(all)});
  cuts.push_back({1, concatDims({int64_t{1}, all})});
  return cuts;
}

/// The same samples with an axis for their one channel, or with their channels at the other end.
std::vector<Cut> variantsOf(const Cut &cut) {
  const auto rank = std::ssize(cut.shape);
  std::vector<Cut> cuts{{cut.count, concatDims({cut.shape, int64_t{1}})}};
  if (rank == 3)
    cuts.push_back({cut.count, {cut.shape[0], 1, cut.shape[1], cut.shape[2]}});
  if (rank == 4)
    for (const Shape &order : {Shape{0, 2, 3, 1}, Shape{0, 3, 1, 2}})
      if (const int64_t channels = cut.shape[order[1] == 2 ? 1 : 3]; channels <= 4)
        cuts.push_back({cut.count, permute(cut.shape, order), order});
  return cuts;
}

Cut cutFor(const nn::Port &port, const StoredArray &array) {
  const Spec wanted = nn::specOf(port.type);
  auto fits = [&](const Cut &cut) { return wanted.compatible({wanted.dtype, cut.shape}); };
  const std::vector<Cut> cuts = plainCuts(wanted, array.shape);
  if (const auto found = llvm::find_if(cuts, fits); found != cuts.end())
    return *found;
  const Spec given{array.dtype, array.shape};
  for (const Cut &cut : cuts) {
    const auto fitting = llvm::filter_to_vector(variantsOf(cut), fits);
    LATHE_REQUIRE(fitting.size() < 2 || fitting[0].order.empty(), "the input ", quote(port.name),
                  " is ", wanted, ", and its array ", given,
                  " could have its channels first or last; transpose it to the input's layout");
    if (!fitting.empty() && (fitting[0].order.empty() || !array.strings))
      return fitting[0];
  }
  fail("the input ", quote(port.name), " is ", wanted, ", and its array ", given,
       " holds no samples of that shape; stack them along a first axis");
}

void checkFinite(const Tensor &tensor, StringRef name) {
  if (!isFloat(tensor.dtype()))
    return;
  const Tensor floats = tensor.dtype() == DType::F64 ? tensor : tensor.cast(DType::F32);
  auto check = [&](auto values) {
    const auto *bad = llvm::find_if(values, [](auto x) { return !std::isfinite(x); });
    LATHE_REQUIRE(bad == values.end(), "the input ", quote(name), " holds ",
                  std::isnan(*bad) ? "NaN" : "an infinity", ", at element ", bad - values.begin());
  };
  floats.dtype() == DType::F64 ? check(floats.values<double>()) : check(floats.values<float>());
}

NamedTensors namesOnly(const Arrays &arrays) {
  NamedTensors names;
  for (const StoredArray &array : arrays)
    names.push_back({array.name, Tensor::zeros(DType::F32, {})});
  return names;
}

/// Signatures may have inputs of one name, so the arrays can say which they are for.
SmallVector<FuncOp> addressedBy(const Arrays &arrays, ArrayRef<FuncOp> functions) {
  const auto key = llvm::find_if(arrays, [](const StoredArray &a) { return a.name == kSignature; });
  if (key == arrays.end())
    return SmallVector<FuncOp>(functions);
  LATHE_REQUIRE(key->dtype == DType::String && elementCount(key->shape) == 1, quote(kSignature),
                " must be one string");
  FuncOp named = nn::signatureOf(functions[0]->getParentOfType<ModuleOp>(),
                                 key->strings.data<std::string_view>()[0]);
  return llvm::is_contained(functions, named) ? SmallVector<FuncOp>{named}
                                              : SmallVector<FuncOp>(functions);
}

std::vector<std::pair<size_t, Cut>> cutsFor(FuncOp function, const Arrays &arrays) {
  std::vector<std::pair<size_t, Cut>> cuts;
  const NamedTensors names = namesOnly(arrays);
  for (const nn::Port &port : nn::inputsOf(function)) {
    const size_t place = *findInput(names, port.name, function.getNumArguments());
    arrays[place].requireReadable();
    cuts.emplace_back(place, cutFor(port, arrays[place]));
    LATHE_REQUIRE(cuts.back().second.count == cuts[0].second.count, "it has ",
                  counted(cuts[0].second.count, "sample"), " of ", quote(names[cuts[0].first].name),
                  " but ", cuts.back().second.count, " of ", quote(port.name));
  }
  return cuts;
}

/// A copy, so that the file's pages need not stay in memory.
Tensor sampleAt(const StoredArray &array, const Cut &cut, int64_t index) {
  const int64_t size = elementCount(cut.shape);
  if (array.strings)
    return array.part(index * size, cut.shape);
  const Shape stored = permute(cut.shape, inversePermutation(cut.order));
  const Tensor part = array.part(index * size, cut.order.empty() ? cut.shape : stored);
  Tensor copy(part.dtype(), part.shape());
  llvm::copy(part.raw(), copy.mutableData<char>());
  constexpr size_t kStretch = 2 << 20;
  const size_t end = (index + 1) * part.raw().size();
  if (const size_t begin = end - part.raw().size(); begin / kStretch != end / kStretch)
    releasePages(array.numbers.view.take_front(end));
  return cut.order.empty() ? copy : kernels::transpose(copy, cut.order);
}

} // namespace

Sample sampleOf(FuncOp function, const std::string &name, function_ref<NamedTensors()> read) {
  return within(name, [&] {
    const NamedTensors arrays = read();
    Sample sample{function.getName().str(), bindInputs(function, arrays), {}, name};
    for (auto [tensor, port] : llvm::zip(sample.inputs, nn::inputsOf(function)))
      checkFinite(tensor, port.name);
    for (const auto &[key, tensor] : arrays)
      if (key == kLabels)
        sample.labels = tensor;
    return sample;
  });
}

void addArrays(Dataset &dataset, const std::string &name, ArrayRef<FuncOp> candidates,
               const std::function<std::shared_ptr<const Arrays>()> &open) {
  const std::shared_ptr<const Arrays> arrays = open();
  const auto functions = within(name, [&] { return addressedBy(*arrays, candidates); });
  const NamedTensors names = namesOnly(*arrays);
  auto served = llvm::filter_to_vector(functions, [&](FuncOp f) { return offersInputs(f, names); });
  if (served.empty())
    within(name, [&] { requireInputs(functions[0], names); });
  for (FuncOp function : served) {
    auto cuts = within(name, [&] { return cutsFor(function, *arrays); });
    const int64_t count = cuts.empty() ? 1 : cuts[0].second.count;
    LATHE_REQUIRE(count > 0, name, " holds no samples");
    LATHE_REQUIRE(
        cuts.empty() ||
            llvm::any_of(cuts, [](const auto &cut) { return elementCount(cut.second.shape) > 0; }),
        "the samples of ", name, " are empty");
    for (auto [place, array] : llvm::enumerate(*arrays))
      if (array.name == kLabels && array.problem.empty() && isNumeric(array.dtype) &&
          elementCount(array.shape) % count == 0)
        cuts.push_back({place, {count, {elementCount(array.shape) / count}}});
    for (int64_t i = 0; i < count; ++i)
      dataset[function.getName().str()].emplace_back([=] {
        return sampleOf(function, count == 1 ? name : cat("sample ", i, " of ", name), [&] {
          const std::shared_ptr<const Arrays> all = open();
          LATHE_REQUIRE(all->size() == names.size(), "it changed while it was being read");
          NamedTensors sample;
          for (const auto &[place, cut] : cuts)
            sample.push_back({(*all)[place].name, sampleAt((*all)[place], cut, i)});
          return sample;
        });
      });
  }
}

} // namespace lathe
