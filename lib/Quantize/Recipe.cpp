#include "Quantize/Recipe.h"

#include "Quantize/VersionedJson.h"
#include "Support/Text.h"

namespace lathe::quant {
namespace {

namespace json = llvm::json;

constexpr llvm::StringLiteral kFormat = "lathe-recipe";
constexpr int64_t kVersion = 1;
constexpr std::array kIoTypes{DType::F32, DType::I8, DType::U8, DType::I16};

constexpr auto kMethods = std::to_array<std::pair<const char *, bool Methods::*>>(
    {{"clip_ranges", &Methods::clipRanges},
     {"equalize", &Methods::equalize},
     {"correct_bias", &Methods::correctBias},
     {"compensate_rounding", &Methods::compensateRounding}});

/// Reads an object's fields. One that nobody asks for is an error, as it is likely a slip.
class Fields {
public:
  explicit Fields(const json::Object *object, StringRef what) : object(object) {
    LATHE_REQUIRE(object, what, " must be an object");
  }

  const json::Value *find(StringRef key) {
    known.push_back(key.str());
    return object->get(key);
  }
  void read(StringRef key, bool &flag) {
    if (const json::Value *value = find(key)) {
      LATHE_REQUIRE(value->getAsBoolean(), quote(key), " must be true or false");
      flag = *value->getAsBoolean();
    }
  }
  void read(StringRef key, int64_t &count) {
    if (const json::Value *value = find(key)) {
      count = value->getAsInteger().value_or(-1);
      LATHE_REQUIRE(count >= 0, quote(key), " must be a whole number from 0 up");
    }
  }
  std::optional<size_t> choice(StringRef key, ArrayRef<std::string> names) {
    const json::Value *value = find(key);
    if (!value)
      return std::nullopt;
    const auto *found = llvm::find(names, value->getAsString().value_or(""));
    LATHE_REQUIRE(found != names.end(), quote(key), " must be one of ", quoteAll(names), ", not ",
                  quote(value->getAsString().value_or(cat(*value))));
    return found - names.begin();
  }
  Mode mode() {
    const std::optional<size_t> index = choice("mode", modeNames());
    LATHE_REQUIRE(index, "'mode' is missing");
    return static_cast<Mode>(*index);
  }
  void finish() const {
    for (const auto &entry : *object)
      LATHE_REQUIRE(llvm::is_contained(known, entry.first.str()), "there is no field ",
                    quote(entry.first), "; there are ", quoteAll(known));
  }

private:
  const json::Object *object;
  std::vector<std::string> known;
};

Rule parseRule(const json::Value &value) {
  Fields fields(value.getAsObject(), "it");
  const json::Value *layer = fields.find("layer");
  LATHE_REQUIRE(layer && layer->getAsString(), "'layer' must be a layer's name");
  Rule rule{layer->getAsString()->str(), fields.mode()};
  fields.finish();
  return rule;
}

bool fits(StringRef pattern, StringRef rest) {
  if (!pattern.contains('*'))
    return rest == pattern;
  SmallVector<StringRef> parts;
  pattern.split(parts, '*');
  if (!rest.consume_front(parts.front()) || !rest.consume_back(parts.back()))
    return false;
  for (const StringRef part : ArrayRef(parts).drop_front().drop_back()) {
    const size_t place = rest.find(part);
    if (place == StringRef::npos)
      return false;
    rest = rest.drop_front(place + part.size());
  }
  return true;
}

} // namespace

std::vector<std::string> modeNames() {
  return {"float",   "fp16",         "weight-int8", "weight-int4",
          "dynamic", "dynamic-int4", "int8",        "int16x8"};
}

std::string nameOf(Mode mode) { return modeNames()[static_cast<size_t>(mode)]; }

std::optional<DType> storageOf(Mode mode) {
  if (mode != Mode::Int8 && mode != Mode::Int16x8)
    return std::nullopt;
  return mode == Mode::Int8 ? DType::I8 : DType::I16;
}

bool hasFourBits(Mode mode) { return mode == Mode::WeightInt4 || mode == Mode::DynamicInt4; }

std::vector<std::string> ioTypeNames() { return {"float", "int8", "uint8", "int16"}; }

DType ioTypeAt(size_t index) { return kIoTypes[index]; }

bool Rule::matches(StringRef name) const { return fits(layer, asJsonText(name)); }

Mode Recipe::modeOf(StringRef layer) const {
  const std::string name = asJsonText(layer);
  for (const Rule &rule : llvm::reverse(rules))
    if (fits(rule.layer, name))
      return rule.mode;
  return mode;
}

Recipe Recipe::with(ArrayRef<Rule> more) const {
  std::map<std::string, Mode> modes;
  for (const Rule &rule : more)
    modes[asJsonText(rule.layer)] = rule.mode;
  Recipe longer = *this;
  for (const auto &[layer, wanted] : modes)
    longer.rules.push_back({layer, wanted});
  return longer;
}

bool Recipe::uses(Mode wanted) const {
  return mode == wanted || llvm::any_of(rules, [&](const Rule &r) { return r.mode == wanted; });
}

bool Recipe::hasIntegerActivations() const { return uses(Mode::Int8) || uses(Mode::Int16x8); }

bool Recipe::hasHybridLayers() const {
  return uses(Mode::Fp16) || uses(Mode::WeightInt8) || usesFourBits() || uses(Mode::Dynamic);
}

std::string toJson(const Recipe &recipe) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  json::OStream out(stream, 2);
  out.object([&] {
    out.attribute("format", kFormat);
    out.attribute("version", kVersion);
    out.attribute("mode", nameOf(recipe.mode));
    out.attribute("min_elements", recipe.minElements);
    out.attribute("block_size", recipe.blockSize);
    auto writeType = [&](StringRef key, DType type) {
      out.attribute(key, ioTypeNames()[llvm::find(kIoTypes, type) - kIoTypes.begin()]);
    };
    writeType(recipe.inputType == recipe.outputType ? "io_type" : "input_type", recipe.inputType);
    if (recipe.inputType != recipe.outputType)
      writeType("output_type", recipe.outputType);
    out.attribute("integer_only", recipe.integerOnly);
    out.attribute("hold_out_every", recipe.holdOutEvery);
    out.attributeObject("methods", [&] {
      for (const auto &[key, member] : kMethods)
        out.attribute(key, recipe.methods.*member);
    });
    out.attributeArray("rules", [&] {
      for (const Rule &rule : recipe.rules)
        out.rawValue(cat("{\"layer\": ", json::Value(asJsonText(rule.layer)), ", \"mode\": \"",
                         nameOf(rule.mode), "\"}"));
    });
  });
  return text + "\n";
}

Recipe parseRecipe(StringRef text) {
  const json::Object object = parseStored(text, kFormat, kVersion);
  Fields fields(&object, "it");
  Recipe recipe{fields.mode()};
  fields.read("min_elements", recipe.minElements);
  fields.read("block_size", recipe.blockSize);
  const size_t ioType = fields.choice("io_type", ioTypeNames()).value_or(0);
  recipe.inputType = ioTypeAt(fields.choice("input_type", ioTypeNames()).value_or(ioType));
  recipe.outputType = ioTypeAt(fields.choice("output_type", ioTypeNames()).value_or(ioType));
  fields.read("integer_only", recipe.integerOnly);
  fields.read("hold_out_every", recipe.holdOutEvery);
  LATHE_REQUIRE(recipe.holdOutEvery != 1, "'hold_out_every' of 1 would leave nothing to calibrate");
  if (const json::Value *value = fields.find("methods")) {
    Fields methods(value->getAsObject(), "'methods'");
    for (const auto &[key, member] : kMethods)
      methods.read(key, recipe.methods.*member);
    methods.finish();
  }
  if (const json::Value *rules = fields.find("rules")) {
    LATHE_REQUIRE(rules->getAsArray(), "'rules' must be a list");
    for (const json::Value &rule : *rules->getAsArray())
      recipe.rules.push_back(
          within(cat("rule ", recipe.rules.size() + 1), [&] { return parseRule(rule); }));
  }
  fields.finish();
  return recipe;
}

} // namespace lathe::quant
