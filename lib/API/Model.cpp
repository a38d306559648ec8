#include "API/ModelState.h"
#include "Dialect/NN/IR/Module.h"
#include "Pipeline/Options.h"
#include "Support/Suggest.h"

#include <filesystem>

namespace lathe::api {
namespace {

std::vector<v1::Port> describePorts(ArrayRef<nn::Port> ports) {
  std::vector<v1::Port> described;
  for (const auto &[name, type] : ports) {
    const Spec spec = nn::specOf(type);
    LATHE_REQUIRE(isData(spec.dtype), quote(name), " is a ", spec.dtype,
                  ", which cannot be passed in or out");
    v1::Port &port = described.emplace_back(v1::Port{name, static_cast<v1::DType>(spec.dtype)});
    if (spec.shape)
      llvm::replace(port.shape.emplace(spec.shape->begin(), spec.shape->end()), kDynamic,
                    int64_t{-1});
  }
  return described;
}

} // namespace

size_t findSignature(const std::vector<v1::Signature> &signatures, StringRef key) {
  if (key.empty() && signatures.size() == 1)
    return 0;
  for (size_t i = 0; i < signatures.size(); ++i)
    if (signatures[i].key == (key.empty() ? StringRef(nn::kDefaultSignature) : key))
      return i;
  const auto keys = llvm::map_to_vector(signatures, [](const v1::Signature &s) { return s.key; });
  misuse(key.empty() ? "choose one of the signatures " + quoteAll(keys)
                     : cat("there is no signature ", quote(key), "; the model has ", quoteAll(keys),
                           suggestion(key, keys)));
}

void checkCounts(const v1::Signature &signature, size_t inputs, size_t outputs) {
  if (inputs != signature.inputs.size() || outputs != signature.outputs.size())
    misuse(cat(quote(signature.key), " has ", counted(signature.inputs.size(), "input"), " and ",
               counted(signature.outputs.size(), "output"), ", not ", inputs, " and ", outputs));
}

ModelState::Loaded::Loaded(const InputFile &source, const nn::Selection &selection, bool freezes)
    : served(source, selection, freezes), functions(nn::signaturesOf(served.program.module())) {
  for (FuncOp function : functions)
    signatures.push_back({function.getName().str(), describePorts(nn::inputsOf(function)),
                          describePorts(nn::outputsOf(function))});
}

Entry ModelState::Loaded::entry(size_t index) {
  return {&served.program, functions[index], &signatures[index]};
}

ModelState::ModelState(const InputFile &source, nn::Selection selection)
    : selection(std::move(selection)), whole(source, this->selection, true),
      origin(source.isInMemory() ? source : std::filesystem::absolute(source.path).string()) {
  for (std::string &library : this->selection.opLibraries)
    library = std::filesystem::absolute(library);
}

Entry ModelState::entry(StringRef key) { return whole.entry(findSignature(whole.signatures, key)); }

Entry ModelState::cut(const Entry &of, Names feeds, Names fetches) {
  nn::Selection part = selection;
  part.signatures = {of.signature->key};
  part.inputs = std::move(feeds);
  part.outputs = std::move(fetches);
  part.inputShapes.clear();
  for (const auto &[name, shape] : selection.inputShapes)
    if (llvm::is_contained(part.inputs, name))
      part.inputShapes[name] = shape;
  const std::lock_guard guard(cutsLock);
  // A variable that the part only reads may be written by the rest of the model.
  return cuts
      .try_emplace({of.signature->key, part.inputs, part.outputs}, origin, part,
                   !whole.served.program.hasVariables())
      .first->second.entry(0);
}

} // namespace lathe::api

namespace lathe::v1 {

static std::shared_ptr<api::ModelState> stateOf(const InputFile &source, const Options &options) {
  nn::Selection selection;
  api::setFlags(flagsOf(selection), options);
  return std::make_shared<api::ModelState>(source, std::move(selection));
}

Result<Model> Model::load(const std::string &path, const Options &options) {
  return api::guarded([&] {
    Model model;
    model.state = stateOf(path, options);
    return model;
  });
}

Result<Model> Model::fromBytes(std::string content, const Options &options) {
  return api::guarded([&] {
    Model model;
    model.state = stateOf(InputFile(Bytes::own(std::move(content))), options);
    return model;
  });
}

const std::vector<Signature> &Model::signatures() const { return state->signatures(); }

} // namespace lathe::v1
