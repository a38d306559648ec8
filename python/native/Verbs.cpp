// convert, verify and inspect, on the same functions as the command line's.
#include "API/Bridge.h"
#include "Native.h"
#include "Pipeline/Inspect.h"
#include "Pipeline/Options.h"
#include "Support/Parallel.h"

namespace lathe::python {
namespace {

/// An option's name, an iterator of RawArrays, and SampleSource::inputOrder.
using RawSources = std::vector<std::tuple<nb::bytes, nb::object, std::vector<nb::bytes>>>;
using RawArrays = std::tuple<nb::bytes, std::vector<RawTensor>, nb::bytes, bool>;

class IteratorSource : public SampleSource {
public:
  /// The caller keeps it alive.
  explicit IteratorSource(nb::handle iterator) : iterator(iterator) {}

  std::optional<GivenArrays> next() override {
    const nb::gil_scoped_acquire acquire;
    const nb::object item = nb::steal(PyIter_Next(iterator.ptr()));
    if (PyErr_Occurred())
      throw Interrupted();
    if (!item.is_valid())
      return std::nullopt;
    const auto [name, tensors, signature, isItem] = nb::cast<RawArrays>(item);
    GivenArrays given{textOf(name), {}, textOf(signature), isItem};
    for (const auto &[key, dtype, shape, elements] : tensors)
      given.arrays.push_back(
          {textOf(key), api::fromPublic(borrow(static_cast<v1::DType>(dtype), shape, elements))});
    return given;
  }

private:
  nb::handle iterator;
};

void attach(const RawSources &sources, StringRef option, SampleInputs &inputs) {
  for (const auto &[name, iterator, order] : sources)
    if (textOf(name) == option) {
      inputs.source = std::make_shared<IteratorSource>(iterator);
      llvm::transform(order, std::back_inserter(inputs.source->inputOrder), textOf);
    }
}

InputFile fileOf(const RawModel &model) {
  return model.second ? InputFile(Bytes::own(textOf(*model.second)))
                      : InputFile(textOf(model.first));
}

/// Sets the flags, and gives the JSON of `work`, which runs without the GIL.
nb::bytes runWith(Flags flags, const RawOptions &raw, function_ref<json::Object()> work) {
  return bytesOf(detached([&, options = optionsOf(raw)] {
    return api::guarded([&] {
      unsigned threads = 0;
      flags.push_back(countFlag("--threads", "", [&](int64_t n) { threads = n; }, 1, kMaxThreads));
      std::set<std::string> seen;
      for (const auto &[key, value] : options) {
        const Flag &flag = findFlag(flags, key);
        if (!seen.insert(key).second && !flag.repeats)
          misuse(cat(key, " takes only one value"));
        flag.take(value);
      }
      const ThreadLimit limit(threads);
      return cat(json::Value(work()));
    });
  }));
}

nb::bytes convertModel(const RawModel &model, const nb::bytes &output, const RawOptions &options,
                       const RawSources &sources) {
  const auto start = std::chrono::steady_clock::now();
  ConvertOptions job{.model = fileOf(model), .output = textOf(output)};
  attach(sources, "calibration", job.quantization.calibration);
  attach(sources, "eval", job.quantization.eval);
  attach(sources, "data", job.verification.data);
  job.progress = [](StringRef) {
    if (isInterrupted())
      throw Interrupted();
  };
  return runWith(flagsOf(job), options, [&] {
    // Within the conversion, so that a warning that is turned into an error undoes the work.
    const ConvertReport report = convert(
        job, [](const ConvertReport &made) { llvm::for_each(condense(made.warnings), warn); });
    return reportAsJson(
        report, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  });
}

nb::bytes verifyModel(const RawModel &model, const RawModel &other, const RawOptions &options,
                      const RawSources &sources) {
  VerifyOptions how;
  nn::Selection selection;
  attach(sources, "data", how.data);
  Flags flags = flagsOf(how);
  llvm::append_range(flags, flagsOf(selection));
  return runWith(flags, options, [&, first = fileOf(model), second = fileOf(other)] {
    return verdictAsJson(verifyModels(first, second, selection, how, [](ArrayRef<std::string> all) {
      llvm::for_each(all, warn);
    }));
  });
}

nb::bytes inspectModel(const RawModel &model, const RawOptions &options) {
  nn::Selection selection;
  return runWith(flagsOf(selection), options,
                 [&, file = fileOf(model)] { return Inspection(file, selection).asObject(); });
}

} // namespace

void bindVerbs(nb::module_ &module) {
  nb::set flags;
  flags.add("--threads");
  ConvertOptions job;
  for (const Flag &flag : flagsOf(job))
    if (!flag.valueName.empty())
      flags.add(flag.name.c_str());
  module.attr("flags_with_values") = flags;
  module.def("convert", convertModel);
  module.def("verify", verifyModel);
  module.def("inspect", inspectModel);
}

} // namespace lathe::python
