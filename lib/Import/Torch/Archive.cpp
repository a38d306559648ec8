#include "Import/Torch/Archive.h"

#include "Import/Layers/Axes.h"
#include "Support/Nesting.h"
#include "Support/Zip.h"

namespace lathe::torch {
namespace {

constexpr const char *kHowToExport =
    "    program = torch.export.export(model.eval(), example_inputs)\n"
    "    torch.export.save(program, \"model.pt2\")";

/// The start of a file that torch.save wrote before it used ZIP.
constexpr llvm::StringLiteral kOldPickle =
    "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

[[noreturn]] void refusePickle(bool isScript) {
  if (isScript)
    fail("it is a TorchScript file. Make a .pt2 of the module that it came from:\n", kHowToExport);
  fail("it is a pickle from torch.save, such as a state_dict, which holds no graph. Load it into "
       "its module, and make a .pt2 of that:\n",
       kHowToExport);
}

template <typename T>
T expected(const std::optional<T> &value, StringRef kind) {
  LATHE_REQUIRE(value, "its JSON is damaged: a value is not ", kind);
  return *value;
}

/// The number, and whether it holds for every input.
std::pair<int64_t, bool> symbolicInt(Json size) {
  // Any size above 1 will do for one that depends on data.
  constexpr int64_t kUnknown = 2;
  const auto [kind, value] = size.alternative();
  if (kind == "as_int")
    return {value.integer(), true};
  const std::optional<Json> hint = value.find("hint");
  return {hint ? hint->alternative().second.integer() : kUnknown, false};
}

} // namespace

std::optional<Json> Json::find(StringRef key) const {
  const llvm::json::Value *found = value->getAsObject() ? value->getAsObject()->get(key) : nullptr;
  return found && found->kind() != llvm::json::Value::Null ? std::optional(Json(*found))
                                                           : std::nullopt;
}

Json Json::operator[](StringRef key) const {
  if (const std::optional<Json> found = find(key))
    return *found;
  fail("its JSON is damaged: ", quote(key), " is missing");
}

std::pair<StringRef, Json> Json::alternative() const {
  const llvm::json::Object *object = value->getAsObject();
  LATHE_REQUIRE(object && object->size() == 1,
                "its JSON is damaged: a value is not an object of one key");
  return {object->begin()->first, Json(object->begin()->second)};
}

std::vector<Json> Json::items() const {
  LATHE_REQUIRE(value->getAsArray(), "its JSON is damaged: a value is not a list");
  return {value->getAsArray()->begin(), value->getAsArray()->end()};
}

StringRef Json::text() const { return expected(value->getAsString(), "a text"); }
int64_t Json::integer() const { return expected(value->getAsInteger(), "an integer"); }
bool Json::flag() const { return expected(value->getAsBoolean(), "true or false"); }

double Json::real() const {
  // JSON has no infinity and no NaN, so they are spelled out.
  return isText() ? std::strtod(text().str().c_str(), nullptr)
                  : expected(value->getAsNumber(), "a number");
}

llvm::json::Value parseJson(StringRef text) {
  constexpr size_t kDeepest = 256;
  requireShallow(text, kDeepest);
  llvm::Expected<llvm::json::Value> parsed = llvm::json::parse(text);
  if (!parsed)
    fail("its JSON is damaged: ", llvm::toString(parsed.takeError()));
  return std::move(*parsed);
}

std::optional<DType> findScalarType(int64_t number) {
  using enum DType;
  static const std::map<int64_t, DType> known{
      {1, U8},   {2, I8},    {3, I16},   {4, I32},   {5, I64},  {6, F16},  {7, F32}, {8, F64},
      {10, C64}, {11, C128}, {12, Bool}, {13, BF16}, {28, U16}, {34, U32}, {35, U64}};
  const auto found = known.find(number);
  return found == known.end() ? std::nullopt : std::optional(found->second);
}

TensorMeta::TensorMeta(Json meta) : offset(symbolicInt(meta["storage_offset"]).first) {
  constexpr int64_t kStrided = 7;
  if (meta["layout"].integer() == kStrided)
    dtype = findScalarType(meta["dtype"].integer());
  for (const Json size : meta["sizes"].items()) {
    const auto [example, isFixed] = symbolicInt(size);
    LATHE_REQUIRE(example >= 0 && shape.size() < kMaxRank, "a tensor's shape is damaged");
    shape.push_back(isFixed ? example : kDynamic);
    exampleSizes.push_back(example);
  }
  for (const Json stride : meta["strides"].items())
    strides.push_back(symbolicInt(stride).first);
  strides.resize(shape.size());
}

SmallVector<std::pair<int64_t, int64_t>> TensorMeta::runs() const {
  SmallVector<std::pair<int64_t, int64_t>> found;
  for (const auto [size, stride] : llvm::zip(exampleSizes, strides)) {
    if (size == 1)
      continue;
    if (!found.empty() && found.back().second == multiplyDims(size, stride))
      found.back() = {multiplyDims(found.back().first, size), stride};
    else
      found.emplace_back(size, stride);
  }
  return found;
}

Value stridedView(nn::Builder &b, Value storage, Dims shape, Dims strides, int64_t offset) {
  using namespace nn;
  LATHE_REQUIRE(isStatic(shape) && shape.size() == strides.size(),
                "its sizes and strides must be known");
  if (elementCount(shape) == 0)
    return b.reshape(b.slice(storage, 0, 0, 0), b.ints(shape));
  int64_t last = offset;
  Shape distinct(shape);
  for (auto [size, stride] : llvm::zip(distinct, strides)) {
    LATHE_REQUIRE(stride >= 0, "a stride is negative");
    size = stride == 0 ? 1 : size;
    last = addDims(last, multiplyDims(size - 1, stride));
  }
  LATHE_REQUIRE(offset >= 0 && last < dimOf(storage, 0), "it reaches outside its storage");
  Shape order = iota(0, std::ssize(shape));
  llvm::sort(order, [&](int64_t i, int64_t j) {
    return std::pair(strides[j], i) < std::pair(strides[i], j);
  });
  const Shape stored = permute(distinct, order);
  const bool isDense =
      llvm::all_of(llvm::zip(stored, stridesOf(stored), permute(strides, order)), [](auto axis) {
        return std::get<0>(axis) == 1 || std::get<1>(axis) == std::get<2>(axis);
      });
  Value view;
  if (isDense) {
    view = b.transpose(b.reshape(b.slice(storage, 0, offset, last + 1 - offset), stored),
                       inversePermutation(order));
  } else {
    Expr positions(b, b.index(offset));
    for (const auto [size, stride] : llvm::zip(distinct, strides))
      positions = positions.expand(-1) + upTo(b, b.index(size)) * static_cast<double>(stride);
    view = b.gather(storage, positions);
  }
  return distinct == shape ? view : b.broadcastTo(view, b.ints(shape));
}

bool isTorchFile(StringRef file) {
  if (!file.starts_with("PK\3\4"))
    return file.starts_with(kOldPickle);
  // The directory is at the end, and has a line for each weight.
  const StringRef ends[] = {file.take_front(1 << 10), file.take_back(1 << 16)};
  return llvm::any_of(ends, [](StringRef part) {
    return part.contains("/archive_format") || part.contains("/data/weights/") ||
           part.contains("/data.pkl") || part.contains("/.data/serialization_id") ||
           part.contains("serialized_exported_program.json");
  });
}

Archive::Archive(const Bytes &file) {
  if (file.view.starts_with(kOldPickle))
    refusePickle(false);
  for (ZipMember &found : readZip(file)) {
    LATHE_REQUIRE(
        found.name != "serialized_exported_program.json" &&
            !found.name.ends_with("/data/weights/model.pt"),
        "its weights are pickled, as PyTorch before 2.9 wrote them; export it with a later one");
    members[StringRef(found.name).split('/').second.str()] = std::move(found.content);
  }
  if (!members.contains("archive_format"))
    refusePickle(members.contains("constants.pkl"));
  LATHE_REQUIRE(!members.contains("byteorder") || member("byteorder").view == "little",
                "it is big-endian");
  std::vector<std::string> programs;
  for (const auto &[name, content] : members)
    if (StringRef stem = name; stem.consume_front("models/") && stem.consume_back(".json"))
      programs.push_back(stem.str());
  LATHE_REQUIRE(programs.size() == 1, "it holds ", counted(programs.size(), "exported program"),
                "; save just one with torch.export.save");
  model = parseJson(member(cat("models/", programs[0], ".json")).view);
  weights = parseJson(member(cat("data/weights/", programs[0], "_weights_config.json")).view);
  constants = parseJson(member(cat("data/constants/", programs[0], "_constants_config.json")).view);
  constexpr int64_t kSchema = 8;
  const int64_t schema = program()["schema_version"]["major"].integer();
  LATHE_REQUIRE(schema == kSchema, "its schema has the version ", schema, ", and only ", kSchema,
                " is known");
}

const Bytes &Archive::member(const std::string &name) const {
  const auto found = members.find(name);
  LATHE_REQUIRE(found != members.end(), "its member ", quote(name), " is missing");
  return found->second;
}

std::pair<StringRef, Json> Archive::entryOf(StringRef name) const {
  if (const std::optional<Json> weight = Json(weights)["config"].find(name))
    return {"data/weights/", *weight};
  return {"data/constants/", Json(constants)["config"][name]};
}

std::string Archive::storageOf(StringRef name) const {
  const auto [folder, entry] = entryOf(name);
  return cat(folder, entry["path_name"].text());
}

std::string Archive::identityOf(StringRef name) const {
  const std::optional<Json> described = entryOf(name).second.find("tensor_meta");
  if (!described)
    return storageOf(name);
  const TensorMeta meta(*described);
  return cat(storageOf(name), show(meta.shape), show(meta.strides), meta.offset, " ",
             (*described)["dtype"].integer());
}

Value Archive::tensor(nn::Builder &b, StringRef name) const {
  const Json entry = entryOf(name).second;
  LATHE_REQUIRE(!entry["use_pickle"].flag(),
                "it is pickled, as a subclass of Tensor is, and a pickle is never read");
  const TensorMeta meta(entry["tensor_meta"]);
  LATHE_REQUIRE(meta.dtype && isStatic(meta.shape), "its dtype or its layout is not supported");
  const Bytes &bytes = member(storageOf(name));
  const auto width = static_cast<int64_t>(sizeOf(*meta.dtype));
  const int64_t count = elementCount(meta.shape);
  auto constant = [&](Dims shape, int64_t first) {
    const StringRef part =
        bytes.view.substr(multiplyDims(first, width), multiplyDims(elementCount(shape), width));
    LATHE_REQUIRE(part.size() == elementCount(shape) * width, "its data is cut short");
    return b.constant(nn::toAttribute(nn::typeOf(b.ops.getContext(), {*meta.dtype, Shape(shape)}),
                                      bytes.share(part)));
  };
  if (count <= 1 || meta.runs() == SmallVector<std::pair<int64_t, int64_t>>{{count, 1}})
    return constant(meta.shape, meta.offset);
  return stridedView(b, constant(std::ssize(bytes.view) / width, 0), meta.shape, meta.strides,
                     meta.offset);
}

} // namespace lathe::torch
