#include "lathe/c.h"

#include "API/ModelState.h"
#include "lathe/Convert.h"
#include "lathe/Session.h"

#include <deque>

namespace v1 = lathe::v1;

struct LatheError : v1::Error {};
struct LatheTensor : v1::Tensor {};
struct LatheHandle : v1::TensorHandle {};
struct LatheReport : v1::ConvertReport {};

struct LatheProfile : v1::Profile {
  std::string trace;
};

struct LatheModel {
  v1::Model model;
  std::deque<std::vector<LathePort>> ports;
  std::vector<LatheSignature> signatures;
};

struct LatheSession {
  v1::Model model;
  v1::Session session;
};

namespace {

using lathe::cat;
using lathe::misuse;

/// Runs `work`, which may throw a public error too.
template <typename Work>
LatheError *attempt(Work &&work) {
  try {
    work();
    return nullptr;
  } catch (const v1::Error &error) {
    return new LatheError{error};
  } catch (...) {
    return new LatheError{lathe::api::currentError()};
  }
}

template <typename T>
T take(v1::Result<T> result) {
  if (!result)
    throw result.error();
  if constexpr (!std::is_void_v<T>)
    return *std::move(result);
}

template <typename T>
T *given(T *pointer, const char *what) {
  if (!pointer)
    misuse(cat(what, " is a null pointer"));
  return pointer;
}

template <typename T>
std::span<T> listOf(T *items, size_t count, const char *what) {
  return {count == 0 ? items : given(items, what), count};
}

/// Stores a new object that `make` fills.
template <typename Object, typename Make>
LatheError *create(Object **result, Make &&make) {
  return attempt([&] {
    given(result, "the place for the result");
    *result = new Object{make()};
  });
}

v1::Shape shapeOf(const int64_t *sizes, size_t rank) {
  const std::span list = listOf(sizes, rank, "the shape");
  return {list.begin(), list.end()};
}

v1::Options optionsOf(const LatheOption *options, size_t count) {
  v1::Options result;
  for (const auto &[name, value] : listOf(options, count, "the options"))
    result.push_back({given(name, "an option's name"), value ? value : ""});
  return result;
}

/// Reuses the memory of the signature's name, so that a run allocates nothing.
const v1::RunOptions &runOptionsOf(const LatheRunOptions *options) {
  const LatheRunOptions defaults{sizeof(LatheRunOptions)};
  const LatheRunOptions &from = options ? *options : defaults;
  if (from.size != sizeof(LatheRunOptions))
    misuse("set the size of LatheRunOptions to sizeof(LatheRunOptions)");
  if (!(from.timeout_seconds >= 0))
    misuse("timeout_seconds must not be negative");
  thread_local v1::RunOptions result;
  result.signature = from.signature ? from.signature : "";
  result.threads = from.threads;
  result.profile = from.profile;
  result.deadline.reset();
  constexpr double kForever = 1e9;
  if (from.timeout_seconds > 0 && from.timeout_seconds < kForever)
    result.deadline = std::chrono::steady_clock::now() +
                      std::chrono::nanoseconds(std::llround(from.timeout_seconds * 1e9));
  return result;
}

LatheModel describe(const v1::Model &model) {
  LatheModel result{model};
  auto list = [&](const std::vector<v1::Port> &ports) {
    std::vector<LathePort> &described = result.ports.emplace_back();
    for (const auto &[name, dtype, shape] : ports)
      described.push_back({name.c_str(), static_cast<LatheDType>(dtype),
                           shape ? std::ssize(*shape) : -1, shape ? shape->data() : nullptr});
    return described.data();
  };
  for (const auto &[key, inputs, outputs] : model.signatures())
    result.signatures.push_back(
        {key.c_str(), list(inputs), inputs.size(), list(outputs), outputs.size()});
  return result;
}

} // namespace

extern "C" {

LatheErrorCode lathe_error_code(const LatheError *error) {
  return static_cast<LatheErrorCode>(error->code);
}
const char *lathe_error_message(const LatheError *error) { return error->message.c_str(); }
void lathe_error_free(LatheError *error) { delete error; }

LatheError *lathe_tensor_zeros(LatheDType dtype, const int64_t *shape, size_t rank,
                               LatheTensor **tensor) {
  return create(tensor, [&] {
    return take(v1::Tensor::zeros(static_cast<v1::DType>(dtype), shapeOf(shape, rank)));
  });
}

LatheError *lathe_tensor_borrow(LatheDType dtype, const int64_t *shape, size_t rank, void *data,
                                size_t byte_count, void (*deleter)(void *), void *context,
                                LatheTensor **tensor) {
  return create(tensor, [&] {
    return take(v1::Tensor::borrow(static_cast<v1::DType>(dtype), shapeOf(shape, rank), data,
                                   byte_count, [=] { deleter ? deleter(context) : void(); }));
  });
}

LatheError *lathe_tensor_of_strings(const int64_t *shape, size_t rank, const char *const *strings,
                                    const size_t *lengths, size_t count, LatheTensor **tensor) {
  return create(tensor, [&] {
    std::vector<std::string> copies;
    for (auto [text, length] :
         llvm::zip(listOf(strings, count, "the strings"), listOf(lengths, count, "the lengths")))
      copies.emplace_back(std::string_view(listOf(text, length, "a string").data(), length));
    return take(v1::Tensor::ofStrings(shapeOf(shape, rank), std::move(copies)));
  });
}

LatheDType lathe_tensor_dtype(const LatheTensor *tensor) {
  return static_cast<LatheDType>(tensor->dtype());
}
size_t lathe_tensor_rank(const LatheTensor *tensor) { return tensor->shape().size(); }
const int64_t *lathe_tensor_shape(const LatheTensor *tensor) { return tensor->shape().data(); }
size_t lathe_tensor_element_count(const LatheTensor *tensor) { return tensor->elementCount(); }
size_t lathe_tensor_byte_count(const LatheTensor *tensor) { return tensor->byteCount(); }
void *lathe_tensor_data(const LatheTensor *tensor) { return tensor->data(); }

const char *lathe_tensor_string(const LatheTensor *tensor, size_t index, size_t *length) {
  if (index >= tensor->strings().size())
    return nullptr;
  *length = tensor->strings()[index].size();
  return *length == 0 ? "" : tensor->strings()[index].data();
}
void lathe_tensor_free(LatheTensor *tensor) { delete tensor; }

LatheError *lathe_handle_of_tensor(const LatheTensor *tensor, LatheHandle **handle) {
  return create(handle, [&] { return v1::TensorHandle(*given(tensor, "the tensor")); });
}
int lathe_handle_is_ready(const LatheHandle *handle) { return handle->isReady(); }
LatheError *lathe_handle_resolve(const LatheHandle *handle, LatheTensor **tensor) {
  return create(tensor, [&] { return take(given(handle, "the handle")->resolve()); });
}
void lathe_handle_free(LatheHandle *handle) { delete handle; }

LatheError *lathe_model_load(const char *path, const LatheOption *options, size_t option_count,
                             LatheModel **model) {
  return create(model, [&] {
    return describe(
        take(v1::Model::load(given(path, "the path"), optionsOf(options, option_count))));
  });
}
const LatheSignature *lathe_model_signatures(const LatheModel *model, size_t *count) {
  *count = model->signatures.size();
  return model->signatures.data();
}
void lathe_model_free(LatheModel *model) { delete model; }

LatheError *lathe_session_create(const LatheModel *model, const LatheOption *options,
                                 size_t option_count, LatheSession **session) {
  return create(session, [&] {
    return LatheSession{given(model, "the model")->model,
                        take(v1::Session::create(model->model, optionsOf(options, option_count)))};
  });
}

LatheError *lathe_session_run(LatheSession *session, LatheTensor *const *inputs, size_t input_count,
                              LatheTensor **outputs, size_t output_count,
                              const LatheRunOptions *options) {
  return attempt([&] {
    llvm::SmallVector<v1::Tensor, 64> tensors;
    for (const LatheTensor *input : listOf(inputs, input_count, "the inputs"))
      tensors.push_back(*given(input, "an input"));
    for (const LatheTensor *output : listOf(outputs, output_count, "the outputs"))
      tensors.push_back(output ? *output : LatheTensor());
    const std::span results = std::span(tensors).subspan(input_count);
    take(given(session, "the session")
             ->session.runInto({tensors.data(), input_count}, results, runOptionsOf(options)));
    for (size_t i = 0; i < output_count; ++i)
      *(outputs[i] = outputs[i] ? outputs[i] : new LatheTensor) = {results[i]};
  });
}

LatheError *lathe_session_fetch(LatheSession *session, const char *const *feeds,
                                LatheTensor *const *inputs, size_t feed_count,
                                const char *const *fetches, LatheTensor **outputs,
                                size_t fetch_count, const LatheRunOptions *options) {
  return attempt([&] {
    v1::NamedTensors fed;
    for (auto [name, input] : llvm::zip(listOf(feeds, feed_count, "the feeds"),
                                        listOf(inputs, feed_count, "the inputs")))
      if (!fed.emplace(given(name, "a feed"), *given(input, "an input")).second)
        misuse(cat(lathe::quote(name), " is fed twice"));
    std::vector<std::string> names;
    for (const char *name : listOf(fetches, fetch_count, "the fetches"))
      names.emplace_back(given(name, "a fetch"));
    const std::span places = listOf(outputs, fetch_count, "the outputs");
    const v1::NamedTensors results =
        take(given(session, "the session")->session.fetch(fed, names, runOptionsOf(options)));
    for (auto [place, name] : llvm::zip(places, names))
      place = new LatheTensor{results.at(name)};
  });
}

LatheError *lathe_session_run_async(LatheSession *session, LatheHandle *const *inputs,
                                    size_t input_count, LatheHandle **outputs, size_t output_count,
                                    const LatheRunOptions *options) {
  return attempt([&] {
    const v1::RunOptions &run = runOptionsOf(options);
    const std::vector<v1::Signature> &all = given(session, "the session")->model.signatures();
    const v1::Signature &signature = all[lathe::api::findSignature(all, run.signature)];
    lathe::api::checkCounts(signature, input_count, output_count);
    v1::NamedHandles named;
    for (auto [port, input] :
         llvm::zip(signature.inputs, listOf(inputs, input_count, "the inputs")))
      named.emplace(port.name, static_cast<const v1::TensorHandle &>(*given(input, "an input")));
    const std::span places = listOf(outputs, output_count, "the outputs");
    const v1::NamedHandles results = take(session->session.runAsync(named, run));
    for (auto [place, port] : llvm::zip(places, signature.outputs))
      place = new LatheHandle{results.at(port.name)};
  });
}
void lathe_session_free(LatheSession *session) { delete session; }

LatheError *lathe_profile_create(LatheProfile **profile) {
  return create(profile, [] { return v1::Profile(); });
}
LatheError *lathe_profile_chrome_trace(LatheProfile *profile, const char **json) {
  return attempt([&] {
    profile->trace = given(profile, "the profile")->chromeTrace();
    *given(json, "the place for the result") = profile->trace.c_str();
  });
}
void lathe_profile_free(LatheProfile *profile) { delete profile; }

LatheError *lathe_convert(const char *model, const char *output, const LatheOption *options,
                          size_t option_count, LatheReport **report) {
  return create(report, [&] {
    return take(v1::convert(given(model, "the model"), given(output, "the output"),
                            optionsOf(options, option_count)));
  });
}
int lathe_report_verified(const LatheReport *report) { return report->verified; }
const char *lathe_report_json(const LatheReport *report) { return report->json.c_str(); }
void lathe_report_free(LatheReport *report) { delete report; }

} // extern "C"
