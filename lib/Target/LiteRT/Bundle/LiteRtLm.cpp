#include "Target/LiteRT/Bundle/LiteRtLm.h"

#include "Support/Child.h"
#include "Support/Parallel.h"
#include "Support/Text.h"
#include "Target/LiteRT/Bundle/Bundle.h"
#include "Target/LiteRT/Files/Wire.h"
#include "Target/LiteRT/Runtime/Library.h"
#include "llvm/Support/JSON.h"

#include <dlfcn.h>
#include <fcntl.h>

namespace lathe::tfl {
namespace {

namespace json = llvm::json;

constexpr std::chrono::seconds kTimeLimit(300);
constexpr int64_t kStubContext = 64;

/// Nothing is ever released, so this is for a child process alone.
class Engine {
public:
  Engine(const std::string &path, const std::string &bundle)
      : library(dlopen(path.c_str(), RTLD_NOW)) {
    LATHE_REQUIRE(library, dlerror());
    void *settings = call<void *>("engine_settings_create_from_raw_file_descriptor",
                                  open(bundle.c_str(), O_RDONLY), "cpu", nullptr, nullptr);
    LATHE_REQUIRE(settings, "it does not open the bundle");
    call<void>("engine_settings_set_cache_dir", settings, ":nocache");
    call<void>("engine_settings_set_num_threads", settings, static_cast<int>(threadCount()));
    engine = call<void *>("engine_create", settings);
    LATHE_REQUIRE(engine, "it does not load the bundle");
  }

  ArrayRef<int> tokenize(const std::string &text) {
    void *tokens = call<void *>("engine_tokenize", engine, text.c_str());
    LATHE_REQUIRE(tokens, "the tokenizer fails");
    return {call<const int *>("tokenize_result_get_tokens", tokens),
            call<size_t>("tokenize_result_get_num_tokens", tokens)};
  }

  std::string render(const std::string &text) {
    const char *rendered = call<const char *>("conversation_render_message_to_string",
                                              conversation(), message(text).c_str());
    LATHE_REQUIRE(rendered && StringRef(rendered).contains(StringRef(text).trim()),
                  "the chat template does not show a message");
    return rendered;
  }

  /// Two turns, as a template must leave the first as it was.
  void chat() {
    void *own = conversation();
    for (const char *text : {"Hi", "Go on"})
      LATHE_REQUIRE(
          call<void *>("conversation_send_message", own, message(text).c_str(), "{}", nullptr),
          "it does not answer a message");
  }

private:
  template <typename Result, typename... Arguments>
  Result call(StringRef name, Arguments... arguments) {
    void *function = dlsym(library, cat("litert_lm_", name).c_str());
    LATHE_REQUIRE(function, "it has no litert_lm_", name);
    // From version 1 of its API on, a function returns a status, and its result through a pointer.
    if constexpr (!std::is_void_v<Result>)
      if (Result result{}; dlsym(library, "litert_lm_get_api_version"))
        return reinterpret_cast<int (*)(Arguments..., Result *)>(function)(arguments..., &result) ==
                       0
                   ? result
                   : Result();
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
  }

  void *conversation() {
    void *session = call<void *>("session_config_create");
    call<void>("session_config_set_max_output_tokens", session, 2);
    void *config = call<void *>("conversation_config_create");
    call<void>("conversation_config_set_session_config", config, session);
    void *made = call<void *>("conversation_create", engine, config);
    LATHE_REQUIRE(made, "it does not start a conversation");
    return made;
  }

  static std::string message(const std::string &text) {
    return cat(json::Value(
        json::Object{{"role", "user"},
                     {"content", json::Array{json::Object{{"type", "text"}, {"text", text}}}}}));
  }

  void *library;
  void *engine = nullptr;
};

/// Tokenizers are reached only through an engine, so it gets a model without operators.
std::string stubModel() {
  constexpr int8_t kFloat = 0;
  constexpr int8_t kInt = 2;
  constexpr int32_t kContext = kStubContext;
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<wire::SubGraph>> graphs;
  std::vector<flatbuffers::Offset<wire::SignatureDef>> signatures;
  for (const auto &[key, length] : {std::pair("prefill_2", 2), {"decode", 1}}) {
    std::vector<flatbuffers::Offset<wire::Tensor>> tensors;
    std::array<std::vector<int32_t>, 2> ports;
    std::array<std::vector<flatbuffers::Offset<wire::TensorMap>>, 2> named;
    auto add = [&](bool isOutput, const char *name, int8_t type,
                   const std::vector<int32_t> &shape) {
      ports[isOutput].push_back(static_cast<int32_t>(tensors.size()));
      named[isOutput].push_back(wire::CreateTensorMapDirect(builder, name, tensors.size()));
      tensors.push_back(wire::CreateTensorDirect(builder, &shape, type, 0, name));
    };
    add(false, "tokens", kInt, {1, length});
    add(false, "input_pos", kInt, {length});
    add(false, "mask", kFloat, {1, 1, length, kContext});
    for (const bool isOutput : {false, true}) {
      add(isOutput, "kv_cache_k_0", kFloat, {1, 1, kContext, 2});
      add(isOutput, "kv_cache_v_0", kFloat, {1, 1, 2, kContext});
    }
    if (length == 1)
      add(true, "logits", kFloat, {1, 1, 2});
    signatures.push_back(
        wire::CreateSignatureDefDirect(builder, &named[0], &named[1], key, graphs.size()));
    const std::vector<flatbuffers::Offset<wire::Operator>> none;
    graphs.push_back(wire::CreateSubGraphDirect(builder, &tensors, &ports[0], &ports[1], &none));
  }
  const std::vector buffers{wire::CreateBuffer(builder)};
  wire::FinishModelBuffer(builder,
                          wire::CreateModelDirect(builder, 3, nullptr, &graphs, nullptr, &buffers,
                                                  nullptr, nullptr, &signatures));
  return {reinterpret_cast<char *>(builder.GetBufferPointer()), builder.GetSize()};
}

/// With the runtime's own last complaint.
std::string failureOf(const ChildResult &child) {
  std::string complaint;
  for (const StringRef line : llvm::split(child.log, '\n'))
    if (line.starts_with("E"))
      complaint = "\n  it says " +
                  quote((line.contains("] ") ? line.split("] ").second : line).take_front(400));
  return child.failure.empty() ? "" : cat("LiteRT-LM fails: ", child.failure, complaint);
}

} // namespace

std::optional<LiteRtLm> LiteRtLm::find() {
  const std::string library = findLibrary("litert_lm", "liblitert-lm.so");
  return library.empty() ? std::nullopt : std::optional(LiteRtLm{library});
}

std::vector<Shape> LiteRtLm::tokenize(const Chat &chat, ArrayRef<std::string> texts,
                                      size_t prompts) const {
  Chat small = chat;
  small.contextLength = kStubContext;
  const AtomicFile stub((std::filesystem::temp_directory_path() / "tokenizer.litertlm").native());
  writeBundle(stub, sectionsOf(small), [&](uint64_t offset) { stub.writeAt(offset, stubModel()); });
  const ChildResult child = runInChild(
      [&](Send send) {
        Engine engine(library, stub.draftPath());
        for (auto [i, text] : llvm::enumerate(texts)) {
          for (const int token : engine.tokenize(i < prompts ? engine.render(text) : text))
            send(cat(token, " "));
          send("\n");
        }
      },
      kTimeLimit);
  LATHE_REQUIRE(child.failure.empty(), failureOf(child));
  std::vector<Shape> tokens;
  for (const StringRef line : llvm::split(StringRef(child.sent).drop_back(), '\n')) {
    Shape &own = tokens.emplace_back();
    for (int64_t token = 0; const StringRef word : llvm::split(line, ' '))
      if (llvm::to_integer(word, token))
        own.push_back(token);
  }
  return tokens;
}

std::string LiteRtLm::tryOut(const std::string &path) const {
  return failureOf(runInChild([&](Send) { Engine(library, path).chat(); }, kTimeLimit));
}

} // namespace lathe::tfl
