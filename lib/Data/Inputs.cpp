#include "Data/Inputs.h"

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
