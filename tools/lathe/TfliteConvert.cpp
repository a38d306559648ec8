#include "lathe/TfliteConvert.h"

#include "llvm/ADT/StringExtras.h"

namespace lathe::cli {
namespace {

using Names = std::initializer_list<StringRef>;

const Names kSources{"--saved_model_dir", "--graph_def_file", "--keras_model_file"};
const std::map<StringRef, StringRef> kRenamed{{"--output_file", "--output"},
                                              {"--input_arrays", "--inputs"},
                                              {"--output_arrays", "--outputs"},
                                              {"--saved_model_tag_set", "--tags"},
                                              {"--saved_model_signature_key", "--signature"}};
const Names kOtherValues{"--input_shapes", "--inference_type", "--inference_input_type",
                         "--output_format", "--target_ops"};
/// The last three choose among TensorFlow's converters, which means nothing here.
const Names kSwitches{"--allow_custom_ops",          "--post_training_quantize",
                      "--quantize_weights",          "--quantize_to_float16",
                      "--enable_v1_converter",       "--experimental_new_converter",
                      "--experimental_new_quantizer"};
const Names kIgnoredValues{"--mean_values",
                           "--std_dev_values",
                           "--default_ranges_min",
                           "--default_ranges_max",
                           "--change_concat_input_ranges",
                           "--custom_opdefs",
                           "--experimental_select_user_tf_ops",
                           "--dump_graphviz_dir",
                           "--conversion_summary_dir"};
const Names kIgnoredSwitches{"--drop_control_dependency", "--reorder_across_fake_quant",
                             "--dump_graphviz_video"};

std::optional<bool> truthOf(StringRef word) {
  const std::string lower = word.lower();
  if (llvm::is_contained(Names{"true", "false", "1", "0"}, StringRef(lower)))
    return lower == "true" || lower == "1";
  return std::nullopt;
}

class Translation {
public:
  Translation(const Words &words, Listener &listener) {
    for (size_t i = 0; i < words.size(); ++i) {
      const StringRef name = StringRef(words[i]).split('=').first;
      std::optional<std::string> value;
      if (name.size() < words[i].size())
        value = words[i].substr(name.size() + 1);
      if (llvm::is_contained(kSwitches, name) || llvm::is_contained(kIgnoredSwitches, name)) {
        if (!value && i + 1 < words.size() && truthOf(words[i + 1]))
          value = words[++i];
        if (value && !truthOf(*value))
          misuse(cat(name, " takes true or false, not ", quote(*value)));
        if (!value || *truthOf(*value))
          given[name];
      } else if (kRenamed.contains(name) || llvm::is_contained(kSources, name) ||
                 llvm::is_contained(kOtherValues, name) ||
                 llvm::is_contained(kIgnoredValues, name)) {
        if (!value && i + 1 == words.size())
          misuse(cat(name, " needs a value"));
        given[name] = value ? *value : words[++i];
      } else if (i > 0 || words[i] != "convert") {
        result.push_back(words[i]);
      }
    }
    for (const auto &[name, value] : given) {
      if (kRenamed.contains(name))
        add(kRenamed.at(name), value);
      if (llvm::is_contained(kIgnoredValues, name) || llvm::is_contained(kIgnoredSwitches, name))
        listener.warning(cat(name, " is not honoured, and has no effect"));
    }
    addShapes();
    addQuantization();
    addFallback();
    addSource();
  }

  Words result{"convert"};

private:
  void add(StringRef flag, StringRef value) { result.push_back(cat(flag, "=", value)); }

  [[nodiscard]] StringRef valueOf(StringRef name, StringRef otherwise = "") const {
    return given.contains(name) ? StringRef(given.at(name)) : otherwise;
  }

  void addSource() {
    if (!valueOf("--output_format", "TFLITE").equals_insensitive("TFLITE"))
      misuse("--output_format takes only TFLITE; for a picture of the graph, give --report");
    if (llvm::is_contained(result, "--help") || llvm::is_contained(result, "-h"))
      return;
    const auto sources =
        llvm::filter_to_vector(kSources, [&](StringRef name) { return given.contains(name); });
    if (sources.size() != 1)
      misuse("give one of --saved_model_dir, --graph_def_file and --keras_model_file");
    if (!given.contains("--output_file"))
      misuse("give --output_file");
    result.insert(result.end(), {"--", given.at(sources[0])});
  }

  void addShapes() {
    if (!given.contains("--input_shapes"))
      return;
    SmallVector<StringRef> names;
    SmallVector<StringRef> shapes;
    valueOf("--input_arrays").split(names, ',', -1, false);
    valueOf("--input_shapes").split(shapes, ':');
    if (names.size() != shapes.size())
      misuse(cat("--input_shapes has ", counted(shapes.size(), "shape"), " for the ",
                 counted(names.size(), "name"), " of --input_arrays"));
    for (auto [name, shape] : llvm::zip(names, shapes))
      add("--input-shape", cat(name, "=", shape));
  }

  [[nodiscard]] StringRef typeOf(StringRef name, StringRef otherwise) const {
    StringRef type = valueOf(name, otherwise);
    type.consume_front_insensitive("QUANTIZED_");
    for (const StringRef known : {"float", "int8", "uint8"})
      if (type.equals_insensitive(known))
        return known;
    misuse(cat(name, " takes FLOAT, INT8 or UINT8, not ", quote(valueOf(name))));
  }

  void addQuantization() {
    const StringRef type = typeOf("--inference_type", "float");
    const StringRef inputType = typeOf("--inference_input_type", type);
    if (type != "float" || inputType != "float") {
      add("--quantize", "int8");
      add("--input-type", inputType);
      add("--output-type", type);
    } else if (given.contains("--quantize_to_float16")) {
      add("--quantize", "fp16");
    } else if (given.contains("--post_training_quantize") || given.contains("--quantize_weights")) {
      add("--quantize", "dynamic");
    }
  }

  void addFallback() {
    for (const StringRef set : llvm::split(valueOf("--target_ops", "TFLITE_BUILTINS"), ',')) {
      if (set == "SELECT_TF_OPS")
        result.emplace_back("--allow-flex");
      else if (set != "TFLITE_BUILTINS")
        misuse(cat("--target_ops takes TFLITE_BUILTINS and SELECT_TF_OPS, not ", quote(set),
                   "; to quantize, give --quantize"));
    }
    if (given.contains("--allow_custom_ops") && !llvm::is_contained(result, "--allow-flex"))
      result.emplace_back("--allow-custom-ops");
  }

  std::map<StringRef, std::string> given;
};

} // namespace

bool speaksTfliteConvert(const Words &words) {
  return llvm::any_of(words, [](StringRef word) {
    const StringRef name = word.split('=').first;
    return name == "--output_file" || llvm::is_contained(kSources, name);
  });
}

Words fromTfliteConvert(const Words &words, Listener &listener) {
  return Translation(words, listener).result;
}

} // namespace lathe::cli
