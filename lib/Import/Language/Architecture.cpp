// Each architecture is what it changes in Llama. The default of each key is that of transformers.
#include "Import/Language/Architecture.h"

#include "Support/Text.h"

namespace lathe::lm {
namespace {

constexpr int64_t kMostBlocks = 1024;
constexpr int64_t kUsualWindow = 4096;

Unary activationOf(Settings &config, StringRef key, StringRef usual) {
  static const std::map<std::string, Unary> known{{"silu", Unary::Swish},
                                                  {"swish", Unary::Swish},
                                                  {"relu", Unary::Relu},
                                                  {"gelu", Unary::Gelu},
                                                  {"gelu_new", Unary::GeluTanh},
                                                  {"gelu_fast", Unary::GeluTanh},
                                                  {"gelu_pytorch_tanh", Unary::GeluTanh}};
  const std::string name = config.text(key, usual);
  LATHE_REQUIRE(known.contains(name), "the ", quote(key), " ", quote(name), " is not supported");
  return known.at(name);
}

void setBlocks(Architecture &a, int64_t count) {
  LATHE_REQUIRE(count > 0 && count <= kMostBlocks && a.headSize > 0 && a.keyHeads > 0 &&
                    a.heads % a.keyHeads == 0,
                "it cannot have ", count, " blocks of ", a.heads, " heads of size ", a.headSize,
                ", with ", a.keyHeads, " for keys");
  a.windows.assign(count, 0);
  a.scoreScales.assign(count, 1 / std::sqrt(a.headSize));
}

/// A null turns it off, and is not the same as no value.
double optionalNumber(Settings &config, StringRef key, double usual) {
  return config.number(key, config.isNull(key) ? 0 : usual);
}

void setWindows(Architecture &a, Settings &config, int64_t usual,
                function_ref<bool(int64_t)> slides) {
  const int64_t window =
      config.count("sliding_window", config.isNull("sliding_window") ? 0 : usual);
  for (auto [i, own] : llvm::enumerate(a.windows))
    own = slides(static_cast<int64_t>(i)) ? window : 0;
}

/// Where the config lists each block's kind, that goes before the rule.
void setListedWindows(Architecture &a, Settings &config, function_ref<bool(int64_t)> slides) {
  const std::vector<std::string> kinds = config.texts("layer_types");
  LATHE_REQUIRE(kinds.empty() || kinds.size() == a.windows.size(),
                "'layer_types' must name each block");
  for (const std::string &kind : kinds)
    LATHE_REQUIRE(kind == "full_attention" || kind == "sliding_attention", "the 'layer_types' ",
                  quote(kind), " is not supported");
  setWindows(a, config, kUsualWindow, [&](int64_t i) {
    return kinds.empty() ? slides(i) : kinds[i] == "sliding_attention";
  });
}

Settings ropeOf(Settings &config) {
  const bool isOld = config.find("rope_scaling") != nullptr;
  config.find("rope_parameters");
  return config.inner(isOld ? "rope_scaling" : "rope_parameters");
}

void setRotary(Architecture &a, Settings &config) {
  a.rotaries.fill(
      rotaryOf(ropeOf(config), config, config.number("rope_theta", 1e4), a.headSize, a.mostTokens));
}

/// What differs among the architectures when a config leaves it out; 0 follows from the heads.
struct Usual {
  int64_t mostTokens, keyHeads = 0, headSize = 0, vocabulary = 32000;
  double epsilon = 1e-6;
};

Architecture likeLlama(Settings &config, Usual usual) {
  Architecture a{config.count("vocab_size", usual.vocabulary), config.count("hidden_size"),
                 config.count("intermediate_size"), config.count("num_attention_heads")};
  a.keyHeads = config.count("num_key_value_heads",
                            usual.keyHeads && !config.isNull("num_key_value_heads") ? usual.keyHeads
                                                                                    : a.heads);
  a.headSize = config.count("head_dim", usual.headSize ? usual.headSize
                                                       : a.width / std::max<int64_t>(a.heads, 1));
  a.mostTokens = config.count("max_position_embeddings", usual.mostTokens);
  a.activation = activationOf(config, "hidden_act", "silu");
  a.epsilon = config.number("rms_norm_eps", usual.epsilon);
  a.hasTiedHead = config.flag("tie_word_embeddings", false);
  a.projectionsHaveBias = a.outputHasBias = config.flag("attention_bias", false);
  a.mlpHasBias = config.flag("mlp_bias", false);
  setBlocks(a, config.count("num_hidden_layers"));
  return a;
}

Architecture llama(Settings &config) {
  Architecture a = likeLlama(config, {2048});
  setRotary(a, config);
  return a;
}

Architecture mistral(Settings &config) {
  Architecture a = likeLlama(config, {131072, 8});
  setRotary(a, config);
  setWindows(a, config, kUsualWindow, [](int64_t) { return true; });
  return a;
}

Architecture qwen(Settings &config, int64_t headSize) {
  Architecture a = likeLlama(config, {32768, 32, headSize, 151936});
  setRotary(a, config);
  const int64_t first = config.count("max_window_layers", 28);
  setListedWindows(a, config, [&](int64_t i) { return i >= first; });
  if (!config.flag("use_sliding_window", false))
    llvm::fill(a.windows, 0);
  return a;
}

Architecture qwen2(Settings &config) {
  Architecture a = qwen(config, 0);
  a.projectionsHaveBias = true;
  return a;
}

void normalizeHeads(Architecture &a) {
  a.modules.queryNorm = "self_attn.q_norm";
  a.modules.keyNorm = "self_attn.k_norm";
}

Architecture qwen3(Settings &config) {
  Architecture a = qwen(config, 128);
  normalizeHeads(a);
  return a;
}

Architecture gemma(Settings &config, Usual usual, int64_t period) {
  Architecture a = likeLlama(config, usual);
  a.activation = activationOf(config, "hidden_activation", "gelu_pytorch_tanh");
  a.hasTiedHead = config.flag("tie_word_embeddings", true);
  a.gainOffset = 1;
  a.embeddingScale = std::sqrt(a.width);
  llvm::fill(a.scoreScales, 1 / std::sqrt(config.number("query_pre_attn_scalar", 256)));
  a.modules.afterAttention = "post_attention_layernorm";
  a.modules.beforeMlp = "pre_feedforward_layernorm";
  a.modules.afterMlp = "post_feedforward_layernorm";
  setListedWindows(a, config,
                   [&](int64_t i) { return (i + 1) % std::max<int64_t>(period, 1) != 0; });
  return a;
}

Architecture gemma2(Settings &config) {
  Architecture a = gemma(config, {8192, 4, 256, 256000}, 2);
  setRotary(a, config);
  a.scoreCap = optionalNumber(config, "attn_logit_softcapping", 50);
  a.logitCap = optionalNumber(config, "final_logit_softcapping", 30);
  config.find("sliding_window_size");
  return a;
}

Architecture gemma3(Settings &config) {
  Architecture a =
      gemma(config, {131072, 4, 256, 262208},
            config.count("sliding_window_pattern", config.count("_sliding_window_pattern", 6)));
  normalizeHeads(a);
  Settings byKind = config.inner("rope_parameters");
  a.rotaries = {rotaryOf(config.find("rope_scaling") ? config.inner("rope_scaling")
                                                     : byKind.inner("full_attention"),
                         config, config.number("rope_theta", 1e6), a.headSize, a.mostTokens),
                rotaryOf(byKind.inner("sliding_attention"), config,
                         config.number("rope_local_base_freq", 1e4), a.headSize, a.mostTokens)};
  LATHE_REQUIRE(byKind.unread().empty(), "the rope's ", quoteAll(byKind.unread()),
                " is not understood");
  a.logitCap = optionalNumber(config, "final_logit_softcapping", 0);
  return a;
}

Architecture phi3(Settings &config) {
  Architecture a = likeLlama(config, {4096, 0, 0, 32064, 1e-5});
  setRotary(a, config);
  setWindows(a, config, 0, [](int64_t) { return true; });
  a.modules.projections = {"self_attn.qkv_proj"};
  a.modules.up = {"mlp.gate_up_proj"};
  return a;
}

Architecture gpt2(Settings &config) {
  Architecture a{config.count("vocab_size", 50257), config.count("n_embd", 768)};
  a.mlpWidth = config.count("n_inner", 4 * a.width);
  a.heads = a.keyHeads = config.count("n_head", 12);
  a.headSize = a.width / std::max<int64_t>(a.heads, 1);
  a.mostTokens = config.count("n_positions", 1024);
  a.activation = activationOf(config, "activation_function", "gelu_new");
  a.epsilon = config.number("layer_norm_epsilon", 1e-5);
  a.hasTiedHead = config.flag("tie_word_embeddings", true);
  a.isGated = false;
  a.centres = a.areWeightsTransposed = a.projectionsHaveBias = a.outputHasBias = a.mlpHasBias =
      true;
  setBlocks(a, config.count("n_layer", 12));
  if (!config.flag("scale_attn_weights", true))
    llvm::fill(a.scoreScales, 1);
  if (config.flag("scale_attn_by_inverse_layer_idx", false))
    for (auto [i, scale] : llvm::enumerate(a.scoreScales))
      scale /= static_cast<double>(i + 1);
  // In float32 it changes nothing.
  config.find("reorder_and_upcast_attn");
  a.modules = {.root = "transformer.",
               .embedding = "wte",
               .blocks = "h",
               .lastNorm = "ln_f",
               .positions = "wpe",
               .projections = {"attn.c_attn"},
               .output = "attn.c_proj",
               .up = {"mlp.c_fc"},
               .down = "mlp.c_proj",
               .beforeAttention = "ln_1",
               .beforeMlp = "ln_2"};
  return a;
}

/// Configs also hold notes of every tool that touched them, so an unknown key is harmless unless it
/// names a part of the computation.
bool mayChangeResults(StringRef key) {
  auto mentions = [&](ArrayRef<StringRef> words) {
    return llvm::any_of(words, [&](StringRef word) { return key.contains(word); });
  };
  return !key.starts_with("_") && !key.starts_with("summary_") && !key.starts_with("output_") &&
         !mentions({"drop", "_implementation", "initializer", "token_id", "length", "beam"}) &&
         mentions({"rope",    "rotary", "attn",   "attention", "norm", "window",     "expert",
                   "scal",    "bias",   "mlp",    "layer",     "head", "embed",      "logit",
                   "cap",     "_act",   "resid",  "position",  "clip", "multiplier", "qk",
                   "quantiz", "alibi",  "causal", "hidden",    "moe",  "sparse",     "lora"});
}

} // namespace

Architecture architectureOf(Settings &config) {
  static const std::map<std::string, Architecture (*)(Settings &)> known{
      {"llama", llama},   {"mistral", mistral},    {"qwen2", qwen2}, {"qwen3", qwen3},
      {"gemma2", gemma2}, {"gemma3_text", gemma3}, {"phi3", phi3},   {"gpt2", gpt2}};
  const std::string type = config.text("model_type", "");
  LATHE_REQUIRE(known.contains(type), "the architecture ", quote(type), " is not among ",
                quoteAll(llvm::to_vector(llvm::make_first_range(known))),
                "; export it as a .pt2 or ONNX file");
  for (const std::string &name : config.texts("architectures"))
    LATHE_REQUIRE(name.ends_with("ForCausalLM") || name.ends_with("LMHeadModel"),
                  "the architecture ", quote(name),
                  " writes no text; export it as a .pt2 or ONNX file");
  LATHE_REQUIRE(!config.find("quantization_config"),
                "it has a 'quantization_config'; convert the model's float weights");
  const Architecture architecture = known.at(type)(config);
  const auto unknown = llvm::filter_to_vector(config.unread(), mayChangeResults);
  LATHE_REQUIRE(unknown.empty(), "it sets ", quoteAll(unknown),
                ", which may change the results, and is not understood for ", quote(type));
  return architecture;
}

} // namespace lathe::lm
