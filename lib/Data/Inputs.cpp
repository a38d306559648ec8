#include "Data/Inputs.h"

#include "Support/Flags.h"
#include "Support/Suggest.h"
#include "Tensor/Numpy.h"

namespace lathe {
namespace {

Tensor adapt(const Tensor &given, DType dtype) {
  if (given.dtype() == dtype || !isNumeric(given.dtype()) || !isNumeric(dtype))
    return given;
  const Tensor converted = given.cast(dtype);
  const bool onlyRounds =
      (isFloat(dtype) && isFloat(given.dtype())) || (isComplex(dtype) && isComplex(given.dtype()));
  const bool isExact = converted.toDoubles() == given.toDoubles() &&
                       converted.cast(given.dtype()).raw() == given.raw();
  return onlyRounds || isExact ? converted : given;
}

} // namespace

std::optional<size_t> findInput(const NamedTensors &arrays, StringRef name, size_t inputCount) {
  for (const StringRef wanted : {name, StringRef(""), StringRef("arr_0")})
    for (auto [place, array] : llvm::enumerate(arrays))
      if (array.name == wanted && (wanted == name || inputCount == 1))
        return place;
  return std::nullopt;
}

NamedTensors readInputs(const std::string &path, ArrayRef<FuncOp> functions) {
  const std::vector<StoredArray> stored = openArrays(path);
  NamedTensors arrays;
  for (const StoredArray &array : stored)
    arrays.push_back({array.name, array.problem.empty() ? array.part(0, array.shape) : Tensor()});
  for (FuncOp function : functions)
    for (const nn::Port &port : nn::inputsOf(function))
      if (const auto place = findInput(arrays, port.name, function.getNumArguments()))
        within("cannot read " + quote(path), [&] { stored[*place].requireReadable(); });
  return arrays;
}

FuncOp functionFor(const GivenArrays &given, ArrayRef<FuncOp> functions) {
  const StringRef key =
      given.signature.empty() ? StringRef(nn::kDefaultSignature) : given.signature;
  for (FuncOp function : functions)
    if (function.getName() == key)
      return function;
  return functions[0];
}

std::optional<GivenArrays> nextNamed(SampleSource &source, ArrayRef<FuncOp> functions) {
  std::optional<GivenArrays> given = source.next();
  if (!given)
    return given;
  const auto keys = nn::signatureKeysOf(functions[0]->getParentOfType<ModuleOp>());
  if (!given->signature.empty() && !llvm::is_contained(keys, given->signature))
    misuse(
        cat(given->name, " is for ", quote(given->signature), "; the model has ", quoteAll(keys)));
  if (!given->isItem || given->arrays.empty() || !given->arrays[0].name.empty())
    return given;
  std::vector<std::string> names = nn::namesOf(nn::inputsOf(functionFor(*given, functions)));
  if (std::ranges::is_permutation(names, source.inputOrder))
    names = source.inputOrder;
  if (names.size() != given->arrays.size())
    misuse(cat(given->name, " has ", counted(given->arrays.size(), "array"), " for the inputs ",
               quoteAll(names)));
  for (auto [array, name] : llvm::zip(given->arrays, names))
    array.name = name;
  return given;
}

std::vector<GivenArrays> readRuns(const SampleInputs &data, ArrayRef<FuncOp> functions) {
  std::vector<GivenArrays> runs;
  for (const std::string &path : data.paths)
    runs.push_back({quote(path), readInputs(path, functions)});
  while (std::optional<GivenArrays> given =
             data.source ? nextNamed(*data.source, functions) : std::nullopt) {
    for (auto &[name, tensor] : given->arrays)
      if (tensor.dtype() != DType::String)
        tensor = Tensor::over(tensor.dtype(), tensor.shape(), Bytes::own(tensor.raw().str()));
    runs.push_back(std::move(*given));
  }
  return runs;
}

bool offersInputs(FuncOp function, const NamedTensors &arrays) {
  return llvm::all_of(nn::inputsOf(function), [&](const nn::Port &port) {
    return findInput(arrays, port.name, function.getNumArguments()).has_value();
  });
}

void requireInputs(FuncOp function, const NamedTensors &arrays) {
  for (const nn::Port &port : nn::inputsOf(function)) {
    if (findInput(arrays, port.name, function.getNumArguments()))
      continue;
    const auto names = llvm::map_to_vector(arrays, [](const NamedTensor &a) { return a.name; });
    std::string advice =
        llvm::is_contained(names, "arr_0")
            ? cat("; their order is open to doubt, so name them, as in np.savez(file, ", port.name,
                  "=...)")
            : "";
    for (const std::string &name : names)
      if (const std::string meant = suggestion(name, port.name); !meant.empty())
        advice = meant;
    fail("there is no array for the input ", quote(port.name), "; the data has ", quoteAll(names),
         advice);
  }
}

Tensors bindInputs(FuncOp function, const NamedTensors &arrays) {
  requireInputs(function, arrays);
  Tensors inputs;
  for (const nn::Port &port : nn::inputsOf(function)) {
    const Tensor &given = arrays[*findInput(arrays, port.name, function.getNumArguments())].tensor;
    const Spec wanted = nn::specOf(port.type);
    inputs.push_back(adapt(given, wanted.dtype));
    LATHE_REQUIRE(inputs.back().spec().compatible(wanted), "the input ", quote(port.name),
                  " must be ", wanted, ", not ", given.spec());
  }
  return inputs;
}

FuncOp soleSignature(ModuleOp module) {
  const std::vector<std::string> keys = nn::signatureKeysOf(module);
  if (keys.size() != 1 && !llvm::is_contained(keys, nn::kDefaultSignature))
    throw Error(cat("choose one of the signatures ", quoteAll(keys), " with --signature"),
                Error::Kind::Usage);
  return nn::signatureOf(module, keys.size() == 1 ? keys[0] : nn::kDefaultSignature.str());
}

} // namespace lathe
