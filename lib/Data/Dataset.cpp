#include "Data/Dataset.h"

#include "Data/Folder.h"
#include "Data/Inputs.h"
#include "Data/Sounds.h"
#include "Data/Tables.h"

namespace lathe {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

bool isArrayFile(StringRef path) {
  return llvm::is_contained({"npy", "npz"}, StringRef(path.rsplit('.').second.lower()));
}

/// Moves the files of a kind out of `files`.
Paths take(Paths &files, bool (*isOfKind)(StringRef)) {
  auto isTaken = [&](const fs::path &file) { return isOfKind(file.native()); };
  Paths found;
  llvm::copy_if(files, std::back_inserter(found), isTaken);
  std::erase_if(files, isTaken);
  return found;
}

class Gatherer {
public:
  Gatherer(Dataset &dataset, ArrayRef<FuncOp> functions, const ImageOptions &options)
      : dataset(dataset), functions(functions), options(options) {}

  void addFile(const std::string &path) {
    if (isImageFile(path))
      return addImages({path});
    if (isSoundFile(path))
      return addSounds({path});
    if (isTableFile(path))
      return addTable(path);
    addArrays(dataset, quote(path), functions,
              [arrays = std::make_shared<Arrays>(openArrays(path))] { return arrays; });
  }

  void addFolder(const std::string &path) {
    const Folder folder(path);
    Paths others = folder.files;
    const Paths arrays = take(others, isArrayFile);
    const Paths images = take(others, isImageFile);
    // What stands beside images is about them, and so are tables beside anything.
    const Paths sounds = images.empty() ? take(others, isSoundFile) : Paths();
    const Paths tables = others.size() == folder.files.size() ? take(others, isTableFile) : Paths();
    LATHE_REQUIRE(others.size() < folder.files.size(), quote(path),
                  " holds no samples: no .npy, .npz or .csv files, images or recordings");
    llvm::append_range(others, folder.skipped);
    if (!others.empty())
      warn(cat("skipped in ", quote(path), ", as no samples: ", namesOf(others, path)));
    findClasses(folder, images.empty() ? sounds : images);
    addImages(images);
    addSounds(sounds);
    for (const fs::path &table : tables)
      addTable(table);
    addArrayFiles(path, arrays);
  }

private:
  void warn(const std::string &message) const {
    mlir::emitWarning(mlir::UnknownLoc::get(functions[0]->getContext()), message);
  }

  static std::string namesOf(const Paths &files, const fs::path &folder) {
    return quoteAll(
        llvm::map_to_vector(
            files, [&](const fs::path &p) { return p.lexically_relative(folder).string(); }),
        4);
  }

  void findClasses(const Folder &folder, const Paths &samples) {
    Shape widths;
    for (FuncOp function : functions)
      for (const Type type : function.getResultTypes())
        if (auto ranked = dyn_cast<mlir::RankedTensorType>(type); ranked && ranked.getRank() > 0)
          widths.push_back(ranked.getShape().back());
    classes.emplace(folder, samples, widths);
    Paths strays;
    llvm::copy_if(samples, std::back_inserter(strays),
                  [&](const fs::path &p) { return !classes->empty() && !classes->of(p); });
    if (!strays.empty())
      warn(cat(
          "in ", quote(folder.root.native()),
          ", beside the classes' folders and so without a label: ", namesOf(strays, folder.root)));
    if (!classes->unused.empty())
      warn(cat("in ", quote(folder.root.native()),
               ", counted as classes though they hold no samples: ", quoteAll(classes->unused, 4)));
  }

  [[nodiscard]] SmallVector<FuncOp> takingOneInput(StringRef what) const {
    const auto served =
        llvm::filter_to_vector(functions, [](FuncOp f) { return f.getNumArguments() == 1; });
    LATHE_REQUIRE(!served.empty(), what, " suit only a model with one input; this one has ",
                  quoteAll(nn::namesOf(nn::inputsOf(functions[0]))));
    return {served.begin(), served.end()};
  }

  void addSample(FuncOp function, const fs::path &file, const std::string &name,
                 std::function<Tensor()> read) {
    const std::optional<int64_t> label = classes ? classes->of(file) : std::nullopt;
    dataset[function.getName().str()].emplace_back([=, read = std::move(read)] {
      Sample sample = sampleOf(function, name, [&]() -> NamedTensors { return {{"", read()}}; });
      if (label)
        sample.labels = Tensor::ofInts(DType::I64, 1, *label);
      return sample;
    });
  }

  void addImages(const Paths &files) {
    for (FuncOp function : files.empty() ? SmallVector<FuncOp>() : takingOneInput("images")) {
      const Spec input = nn::specOf(function.getArgument(0));
      if (options.mean.empty() && options.deviation.empty() && isFloat(input.dtype))
        warn("images are given to the model as pixels from 0 to 255; if it takes others, give "
             "--image-mean and --image-std");
      for (const fs::path &file : files)
        addSample(function, file, quote(file.native()),
                  [file, input, options = options] { return readImage(file, input, options); });
    }
  }

  void addSounds(const Paths &files) {
    for (FuncOp function : files.empty() ? SmallVector<FuncOp>() : takingOneInput("recordings")) {
      int64_t rate = 0;
      for (const fs::path &file : files) {
        const std::string name = quote(file.native());
        const auto recording = within(name, [&] {
          return std::make_shared<Recording>(file, nn::specOf(function.getArgument(0)));
        });
        LATHE_REQUIRE(rate == 0 || rate == recording->rate(), name, " has ", recording->rate(),
                      " frames a second, and ", quote(files[0].native()), " has ", rate,
                      "; resample all to the model's rate");
        rate = recording->rate();
        for (int64_t i = 0; i < recording->pieces(); ++i)
          addSample(function, file,
                    recording->pieces() == 1 ? name : cat("piece ", i, " of ", name),
                    [recording, i] { return recording->piece(i); });
      }
    }
  }

  /// It serves each signature whose inputs it holds.
  void addTable(const std::string &path) {
    std::vector<Error> refusals;
    for (FuncOp function : functions) {
      try {
        addArrays(dataset, quote(path), function,
                  [arrays = std::make_shared<Arrays>(readTable(path, nn::inputsOf(function)))] {
                    return arrays;
                  });
      } catch (const Error &error) {
        refusals.push_back(error);
      }
    }
    if (refusals.size() == functions.size())
      throw Error(refusals[0]);
  }

  /// Whether the files are ids.npy, mask.npy and so on: an .npz, unpacked.
  [[nodiscard]] bool areNamedForInputs(const Paths &files) const {
    NamedTensors names;
    for (const fs::path &file : files)
      if (file.extension() == ".npy")
        names.push_back({file.stem(), Tensor::zeros(DType::F32, {})});
    return names.size() == files.size() &&
           llvm::any_of(functions, [&](FuncOp f) { return offersInputs(f, names); });
  }

  void addArrayFiles(const std::string &folder, const Paths &files) {
    if (!files.empty() && areNamedForInputs(files)) {
      auto arrays = std::make_shared<Arrays>();
      for (const fs::path &file : files) {
        llvm::append_range(*arrays, openArrays(file));
        if (!arrays->empty())
          arrays->back().name = file.stem();
      }
      return addArrays(dataset, quote(folder), functions, [arrays] { return arrays; });
    }
    // One file is open at a time.
    auto current = std::make_shared<std::pair<fs::path, std::shared_ptr<const Arrays>>>();
    for (const fs::path &file : files)
      addArrays(dataset, quote(file.native()), functions, [current, file] {
        if (current->first != file)
          *current = {file, std::make_shared<Arrays>(openArrays(file))};
        return current->second;
      });
  }

  Dataset &dataset;
  ArrayRef<FuncOp> functions;
  const ImageOptions &options;
  std::optional<Classes> classes;
};

bool haveSameInputs(const Sample &a, const Sample &b) {
  return a.signature == b.signature &&
         llvm::all_of_zip(a.inputs, b.inputs, [](const Tensor &x, const Tensor &y) {
           return x.dtype() != DType::String && x.raw() == y.raw();
         });
}

} // namespace

void addSamples(Dataset &dataset, const std::string &path, ArrayRef<FuncOp> functions,
                const ImageOptions &images) {
  Gatherer gatherer(dataset, functions, images);
  std::error_code ignored;
  fs::is_directory(path, ignored) ? gatherer.addFolder(path) : gatherer.addFile(path);
}

void requireVariety(const Dataset &dataset) {
  std::string alike;
  for (const auto &[signature, samples] : dataset) {
    const Sample first = samples[0]();
    if (first.inputs.empty())
      continue;
    const bool isBlank = llvm::all_of(first.inputs, std::mem_fn(&Tensor::isSplat)) &&
                         llvm::any_of(first.inputs, [](const Tensor &x) { return x.size() > 1; });
    if ((samples.size() == 1 && !isBlank) ||
        !llvm::all_of(samples, [&](const auto &load) { return haveSameInputs(first, load()); }))
      return;
    alike = samples.size() == 1
                ? cat("the only calibration sample, ", first.name, ", is one value throughout")
                : cat("all ", samples.size(), " calibration samples are the same as ", first.name);
  }
  LATHE_REQUIRE(alike.empty(), alike,
                ", which tells nothing of the ranges in use; give real inputs");
}

Samples flatten(const Dataset &dataset, size_t most) {
  Samples all;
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
    Samples kept;
    for (auto [i, sample] : llvm::enumerate(samples))
      ((samples.size() - 1 - i) % every == 0 ? held[signature] : kept).push_back(sample);
    samples = std::move(kept);
  }
  return held;
}

} // namespace lathe
