#include "Import/Language/Safetensors.h"

#include "Dialect/NN/IR/Constants.h"
#include "Import/Language/Settings.h"
#include "llvm/Support/Endian.h"

namespace lathe::lm {

namespace fs = std::filesystem;

Checkpoint::Checkpoint(MLIRContext *context, const fs::path &folder) : context(context) {
  std::error_code ignored;
  std::set<std::string> files;
  if (const fs::path index = folder / "model.safetensors.index.json";
      !fs::exists(folder / "model.safetensors", ignored) && fs::exists(index, ignored)) {
    const llvm::json::Object shards = readJson(index);
    LATHE_REQUIRE(shards.getObject("weight_map"), "the index of its shards has no 'weight_map'");
    for (const auto &[tensor, file] : *shards.getObject("weight_map"))
      files.insert(file.getAsString().value_or("").str());
  } else {
    LATHE_REQUIRE(
        fs::exists(folder / "model.safetensors", ignored),
        "the folder holds no model.safetensors. A pickle such as pytorch_model.bin is never "
        "read: load it with transformers, and call save_pretrained");
    files.insert("model.safetensors");
  }
  for (const std::string &file : files) {
    LATHE_REQUIRE(fs::path(file).filename() == file, "the shard ", quote(file),
                  " is outside the model's folder");
    within(quote(file), [&] { addFile(folder / file); });
  }
}

void Checkpoint::addFile(const fs::path &path) {
  const Bytes file = mapFile(path);
  bytes += file.view.size();
  LATHE_REQUIRE(!file.view.starts_with("version https://git-lfs"),
                "it is a Git LFS pointer; run 'git lfs pull'");
  const StringRef rest = file.view.substr(8);
  const uint64_t length = rest.empty() ? 1 : llvm::support::endian::read64le(file.view.data());
  LATHE_REQUIRE(length <= rest.size(), "it is cut short, or is no safetensors file");
  const StringRef data = rest.drop_front(length);
  for (const auto &[name, value] : parseObject(rest.take_front(length))) {
    if (name == "__metadata__")
      continue;
    Settings fields(value.getAsObject() ? *value.getAsObject() : llvm::json::Object());
    const std::vector<double> ends = fields.numbers("data_offsets");
    LATHE_REQUIRE(ends.size() == 2 && ends[0] >= 0 && ends[0] <= ends[1] &&
                      ends[1] <= static_cast<double>(data.size()),
                  "it is cut short at the tensor ", quote(name));
    Entry &entry = tensors[name.str()] = {
        .dtype = fields.text("dtype", ""),
        .content =
            file.share(data.slice(static_cast<size_t>(ends[0]), static_cast<size_t>(ends[1])))};
    for (const double size : fields.numbers("shape"))
      entry.shape.push_back(static_cast<int64_t>(std::clamp(size, 0.0, 1e15)));
  }
}

Value Checkpoint::read(nn::Builder &b, const std::string &name, Dims shape) {
  static const std::map<std::string, DType> dtypes{
      {"F32", DType::F32}, {"F16", DType::F16}, {"BF16", DType::BF16}};
  LATHE_REQUIRE(has(name), "the tensor ", quote(name), " is missing");
  Entry &entry = tensors[name];
  LATHE_REQUIRE(entry.shape == shape, "the tensor ", quote(name), " is ", show(entry.shape),
                ", but the config makes it ", show(shape));
  LATHE_REQUIRE(dtypes.contains(entry.dtype), "the tensor ", quote(name), " has the dtype ",
                quote(entry.dtype), "; convert the model's float weights");
  if (!entry.elements)
    entry.elements = within(cat("the tensor ", quote(name)), [&] {
      return nn::toAttribute(nn::typeOf(context, {dtypes.at(entry.dtype), entry.shape}),
                             entry.content);
    });
  return b.cast(b.constant(entry.elements), DType::F32);
}

std::vector<std::string> Checkpoint::unread() const {
  std::vector<std::string> names;
  for (const auto &[name, entry] : tensors)
    if (!entry.elements)
      names.push_back(name);
  return names;
}

} // namespace lathe::lm
