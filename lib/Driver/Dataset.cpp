#include "Driver/Dataset.h"

#include "Driver/Data.h"
#include "Tensor/Numpy.h"

namespace lathe {
namespace {

namespace fs = std::filesystem;
using Arrays = std::vector<StoredArray>;

constexpr llvm::StringLiteral kLabels = "labels";
constexpr llvm::StringLiteral kSignature = "lathe.signature";

/// How an array falls into samples.
struct Cut {
  int64_t count;
  Shape shape;
};

Cut cutFor(const nn::Port &port, const StoredArray &array) {
  const Spec wanted = nn::specOf(port.type);
  const Dims all = array.shape;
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
  for (const Cut &cut : cuts)
    if (wanted.compatible({wanted.dtype, cut.shape}))
      return cut;
  fail("the input ", quote(port.name), " is ", wanted,
       ", so its array needs one more axis in front, for the samples; it is ",
       Spec{array.dtype, array.shape});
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

quant::Sample bound(FuncOp function, const std::string &name, function_ref<NamedTensors()> read) {
  return within(name, [&] {
    const NamedTensors arrays = read();
    quant::Sample sample{function.getName().str(), bindInputs(function, arrays), {}, name};
    for (auto [tensor, port] : llvm::zip(sample.inputs, nn::inputsOf(function)))
      checkFinite(tensor, port.name);
    for (const auto &[key, tensor] : arrays)
      if (key == kLabels)
        sample.labels = tensor;
    return sample;
  });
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

/// `open` gives the same arrays each time.
void addArrays(Dataset &dataset, const std::string &path, ArrayRef<FuncOp> candidates,
               const std::function<std::shared_ptr<const Arrays>()> &open) {
  const std::shared_ptr<const Arrays> arrays = open();
  const auto functions = within(quote(path), [&] { return addressedBy(*arrays, candidates); });
  const NamedTensors names = namesOnly(*arrays);
  auto served = llvm::filter_to_vector(functions, [&](FuncOp f) { return offersInputs(f, names); });
  if (served.empty())
    within(quote(path), [&] { requireInputs(functions[0], names); });
  for (FuncOp function : served) {
    std::vector<std::pair<size_t, Cut>> cuts;
    for (const nn::Port &port : nn::inputsOf(function)) {
      const size_t place = llvm::find_if(*arrays,
                                         [&](const StoredArray &a) {
                                           return a.name == port.name || a.name.empty();
                                         }) -
                           arrays->begin();
      cuts.emplace_back(place, within(quote(path), [&] { return cutFor(port, (*arrays)[place]); }));
      LATHE_REQUIRE(cuts.back().second.count == cuts[0].second.count, quote(path), " has ",
                    counted(cuts[0].second.count, "sample"), " of ",
                    quote(names[cuts[0].first].name), " but ", cuts.back().second.count, " of ",
                    quote(port.name));
    }
    const int64_t count = cuts.empty() ? 1 : cuts[0].second.count;
    LATHE_REQUIRE(count > 0, quote(path), " holds no samples");
    LATHE_REQUIRE(
        cuts.empty() ||
            llvm::any_of(cuts, [](const auto &cut) { return elementCount(cut.second.shape) > 0; }),
        "the samples of ", quote(path), " are empty");
    for (auto [place, array] : llvm::enumerate(*arrays))
      if (array.name == kLabels && elementCount(array.shape) % count == 0)
        cuts.push_back({place, {count, {elementCount(array.shape) / count}}});
    for (int64_t i = 0; i < count; ++i)
      dataset[function.getName().str()].emplace_back([=] {
        return bound(
            function, count == 1 ? quote(path) : cat("sample ", i, " of ", quote(path)), [&] {
              const std::shared_ptr<const Arrays> all = open();
              LATHE_REQUIRE(all->size() == names.size(), "it changed while it was being read");
              NamedTensors sample;
              for (const auto &[place, cut] : cuts)
                sample.push_back({(*all)[place].name,
                                  (*all)[place].part(i * elementCount(cut.shape), cut.shape)});
              return sample;
            });
      });
  }
}

void addImages(Dataset &dataset, ArrayRef<fs::path> files, ArrayRef<FuncOp> functions,
               const ImageOptions &options) {
  const auto served =
      llvm::filter_to_vector(functions, [](FuncOp f) { return f.getNumArguments() == 1; });
  LATHE_REQUIRE(!served.empty(), "images suit only a model with one input; this one has ",
                quoteAll(nn::namesOf(nn::inputsOf(functions[0]))));
  if (options.mean.empty() && options.deviation.empty() &&
      isFloat(nn::dtypeOf(nn::inputsOf(served[0])[0].type)))
    mlir::emitWarning(mlir::UnknownLoc::get(served[0]->getContext()),
                      "images are given to the model as pixels from 0 to 255; if it takes others, "
                      "give --image-mean and --image-std");
  std::set<fs::path> folders;
  for (const fs::path &file : files)
    folders.insert(file.parent_path());
  for (const fs::path &file : files) {
    const int64_t label =
        folders.size() > 1 ? std::distance(folders.begin(), folders.find(file.parent_path())) : -1;
    for (FuncOp function : served)
      dataset[function.getName().str()].emplace_back([=] {
        quant::Sample sample = bound(function, quote(file.string()), [&]() -> NamedTensors {
          return {{"", readImage(file, nn::specOf(nn::inputsOf(function)[0].type), options)}};
        });
        if (label >= 0)
          sample.labels = Tensor::ofInts(DType::I64, 1, label);
        return sample;
      });
  }
}

std::vector<fs::path> filesUnder(const std::string &folder) {
  std::vector<fs::path> files;
  std::error_code problem;
  for (fs::recursive_directory_iterator entry(folder, problem), end; !problem && entry != end;
       entry.increment(problem)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.') || name == "__MACOSX")
      entry.disable_recursion_pending();
    else if (std::error_code ignored; !entry->is_directory(ignored))
      files.push_back(entry->path());
  }
  LATHE_REQUIRE(!problem, "cannot list ", quote(folder), ": ", problem.message());
  // A model with state sees them in order, so 2 comes before 10.
  llvm::sort(files, [](const fs::path &a, const fs::path &b) {
    return StringRef(a.native()).compare_numeric(b.native()) < 0;
  });
  return files;
}

/// Whether the files are ids.npy, mask.npy and so on: an .npz, unpacked.
bool areNamedForInputs(ArrayRef<fs::path> files, ArrayRef<FuncOp> functions) {
  NamedTensors names;
  for (const fs::path &file : files)
    if (file.extension() == ".npy")
      names.push_back({file.stem(), Tensor::zeros(DType::F32, {})});
  return names.size() == files.size() &&
         llvm::any_of(functions, [&](FuncOp f) { return offersInputs(f, names); });
}

void addFolder(Dataset &dataset, const std::string &folder, ArrayRef<FuncOp> functions,
               const ImageOptions &options) {
  std::vector<fs::path> arrayFiles;
  std::vector<fs::path> images;
  for (const fs::path &file : filesUnder(folder)) {
    if (llvm::is_contained({".npy", ".npz"},
                           StringRef(StringRef(file.extension().native()).lower())))
      arrayFiles.push_back(file);
    else if (isImageFile(file.native()))
      images.push_back(file);
  }
  LATHE_REQUIRE(!arrayFiles.empty() || !images.empty(), quote(folder),
                " holds no samples: no .npy, .npz, .png or .jpg files");
  if (!images.empty())
    addImages(dataset, images, functions, options);
  if (!arrayFiles.empty() && areNamedForInputs(arrayFiles, functions)) {
    auto arrays = std::make_shared<Arrays>();
    for (const fs::path &file : arrayFiles) {
      llvm::append_range(*arrays, openArrays(file));
      if (!arrays->empty())
        arrays->back().name = file.stem();
    }
    return addArrays(dataset, folder, functions, [arrays] { return arrays; });
  }
  // One file is open at a time.
  auto current = std::make_shared<std::pair<fs::path, std::shared_ptr<const Arrays>>>();
  for (const fs::path &file : arrayFiles)
    addArrays(dataset, file, functions, [current, file] {
      if (current->first != file)
        *current = {file, std::make_shared<Arrays>(openArrays(file))};
      return current->second;
    });
}

} // namespace

void addSamples(Dataset &dataset, const std::string &path, ArrayRef<FuncOp> functions,
                const ImageOptions &images) {
  if (std::error_code ignored; fs::is_directory(path, ignored))
    return addFolder(dataset, path, functions, images);
  if (isImageFile(path))
    return addImages(dataset, {fs::path(path)}, functions, images);
  addArrays(dataset, path, functions,
            [arrays = std::make_shared<Arrays>(openArrays(path))] { return arrays; });
}

quant::Samples flatten(const Dataset &dataset, size_t most) {
  quant::Samples all;
  for (const auto &[signature, samples] : dataset)
    llvm::append_range(all, ArrayRef(samples).take_front(most));
  return all;
}

Dataset holdOut(Dataset &dataset, int64_t every) {
  Dataset held;
  for (auto &[signature, samples] : dataset) {
    LATHE_REQUIRE(
        samples.size() > 1,
        "a budget is judged on samples that do not calibrate; give more than one, or give --eval");
    quant::Samples kept;
    for (auto [i, sample] : llvm::enumerate(samples))
      ((samples.size() - 1 - i) % every == 0 ? held[signature] : kept).push_back(sample);
    samples = std::move(kept);
  }
  return held;
}

} // namespace lathe
