#include "Import/Language/Tokenizer.h"

#include "Support/Text.h"

namespace lathe::lm {
namespace {

namespace fs = std::filesystem;
namespace json = llvm::json;

/// LiteRT-LM gives a message's content as a list of parts, and templates expect a text.
constexpr llvm::StringLiteral kPlainMessages =
    "{%- set plain = namespace(messages=[]) -%}"
    "{%- for message in messages -%}"
    "{%- set content = namespace(text='') -%}"
    "{%- if message.content is string -%}{%- set content.text = message.content -%}"
    "{%- else -%}{%- for part in message.content or [] -%}"
    "{%- set content.text = content.text ~ (part.text or '') -%}"
    "{%- endfor -%}{%- endif -%}"
    "{%- set plain.messages = plain.messages + [dict(message, content=content.text)] -%}"
    "{%- endfor -%}"
    "{%- set messages = plain.messages -%}";
/// A model that was not trained to chat goes on from the text.
constexpr llvm::StringLiteral kNoChat =
    "{% for message in messages %}{{ message.content }}{% endfor %}";

bool isThere(const fs::path &path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

Settings settingsIn(const fs::path &path) {
  return Settings(isThere(path) ? readJson(path) : json::Object());
}

std::string templateOf(const fs::path &folder, Settings &tokenizer) {
  if (isThere(folder / "chat_template.jinja"))
    return asUtf8(mapFile(folder / "chat_template.jinja").view);
  const json::Value *listed = tokenizer.find("chat_template");
  if (!listed || !listed->getAsArray())
    return tokenizer.text("chat_template",
                          settingsIn(folder / "chat_template.json").text("chat_template", ""));
  for (const json::Value &entry : *listed->getAsArray())
    if (const json::Object *named = entry.getAsObject();
        named && named->getString("name") == "default")
      return named->getString("template").value_or("").str();
  fail("none of its chat templates is the 'default'");
}

/// Older files hold an object.
std::string specialToken(Settings &tokenizer, StringRef key) {
  const json::Value *value = tokenizer.find(key);
  return value && value->getAsObject() ? tokenizer.inner(key).text("content", "")
                                       : tokenizer.text(key, "");
}

/// Text is decoded a token at a time, so a decoder that trims the first space would drop them all.
bool keepSpaces(json::Value &decoder) {
  json::Object *own = decoder.getAsObject();
  if (!own)
    return false;
  bool changed = false;
  if (json::Array *steps = own->getArray("decoders"))
    for (json::Value &step : *steps)
      changed |= keepSpaces(step);
  if (own->getString("type") == "Strip")
    (*own)["start"] = 0;
  else if (own->getString("type") == "Metaspace")
    decoder = json::Object{
        {"type", "Replace"},
        {"pattern", json::Object{{"String", own->getString("replacement").value_or("").str()}}},
        {"content", " "}};
  else
    return changed;
  return true;
}

} // namespace

Chat chatIn(const fs::path &folder, Settings &config) {
  Chat chat;
  Settings described = settingsIn(folder / "tokenizer_config.json");
  std::map<std::string, int64_t> ids;
  bool addsStart = false;
  if (isThere(folder / "tokenizer.json")) {
    json::Object tokenizer = readJson(folder / "tokenizer.json");
    if (const json::Array *added = tokenizer.getArray("added_tokens"))
      for (const json::Value &token : *added)
        if (const json::Object *fields = token.getAsObject(); fields && fields->getInteger("id"))
          ids[fields->getString("content").value_or("").str()] = *fields->getInteger("id");
    const std::string start = specialToken(described, "bos_token");
    addsStart = !start.empty() &&
                StringRef(cat(tokenizer["post_processor"])).contains(cat(json::Value(start)));
    chat.tokenizer = keepSpaces(tokenizer["decoder"])
                         ? Bytes::own(cat(json::Value(std::move(tokenizer))))
                         : mapFile(folder / "tokenizer.json");
  } else if (isThere(folder / "tokenizer.model")) {
    chat.tokenizer = mapFile(folder / "tokenizer.model");
    chat.isSentencePiece = true;
    addsStart = described.flag("add_bos_token", true);
  }

  const std::string own = templateOf(folder, described);
  const std::string start = specialToken(described, "bos_token");
  const std::string end = specialToken(described, "eos_token");
  // The runtime puts the start token first, so the template must not.
  chat.promptTemplate = cat("{%- set bos_token = '' -%}{%- set eos_token = ", json::Value(end),
                            " -%}", kPlainMessages, "{{- '' }}", own.empty() ? kNoChat.str() : own);
  if (own.empty() ? addsStart : StringRef(own).contains("bos_token")) {
    if (ids.contains(start))
      chat.startToken = ids[start];
    else if (config.find("bos_token_id"))
      chat.startToken = config.count("bos_token_id");
  }

  Settings generation = settingsIn(folder / "generation_config.json");
  std::set<int64_t> stops;
  for (Settings *settings : {&generation, &config})
    for (const double id : settings->numbers("eos_token_id"))
      stops.insert(static_cast<int64_t>(std::clamp<double>(id, 0, INT32_MAX)));
  if (ids.contains(end))
    stops.insert(ids[end]);
  chat.stopTokens.assign(stops.begin(), stops.end());
  if (generation.flag("do_sample", false))
    chat.sampling = {generation.count("top_k", 50), generation.number("top_p", 1),
                     generation.number("temperature", 1)};
  return chat;
}

} // namespace lathe::lm
