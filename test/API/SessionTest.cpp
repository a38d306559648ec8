// The C++ API as a user sees it. The `tsan` preset runs these under ThreadSanitizer.
#include "lathe/Session.h"

#include "lathe/Convert.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <gtest/gtest.h>
#include <thread>

namespace {

std::atomic<int64_t> allocations = 0;

} // namespace

#if __has_feature(thread_sanitizer) || __has_feature(address_sanitizer)
// A sanitizer has an allocator of its own, which calls this.
extern "C" void __sanitizer_malloc_hook(const volatile void *, size_t) { ++allocations; }
#else
// Every allocation of the process, the library's and `new`'s too, goes through these.
extern "C" {
void *__libc_malloc(size_t);
void *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
void *malloc(size_t size) { return ++allocations, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return ++allocations, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return ++allocations, __libc_realloc(old, size); }
void *aligned_alloc(size_t to, size_t size) { return ++allocations, __libc_memalign(to, size); }
}
#endif

namespace lathe {
namespace {

const std::string kDigits = LATHE_SOURCE "/examples/digits/saved_model";
const Options kServing{{"signature", "serving_default"}};

/// `add` gives x plus all earlier x, and `halve` gives |x| / 2^n by a loop.
constexpr const char *kCounter = R"(
module attributes {nn.version = 1 : i64} {
  func.func @init() attributes {nn.initializer} {
    %zero = nn.constant dense<0.0> : tensor<2xf32>
    nn.assign_variable %zero {variable = "total"} : (tensor<2xf32>) -> ()
    return
  }
  func.func @add(%x: tensor<2xf32> {nn.name = "x"}) -> (tensor<2xf32> {nn.name = "y"}) {
    %old = nn.read_variable {variable = "total"} : () -> tensor<2xf32> loc("old")
    %y = nn.binary %old, %x {kind = "add"} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    nn.assign_variable %y {variable = "total"} : (tensor<2xf32>) -> ()
    return %y : tensor<2xf32>
  }
  func.func @halve(%x: tensor<?xf32> {nn.name = "x"}, %n: tensor<i64> {nn.name = "n"})
      -> (tensor<?xf32> {nn.name = "y"}) {
    %zero = nn.constant dense<0> : tensor<i64>
    %one = nn.constant dense<1> : tensor<i64>
    %half = nn.constant dense<0.5> : tensor<f32>
    %r:2 = nn.while(%n, %x) {
    ^bb0(%i: tensor<i64>, %v: tensor<?xf32>):
      %more = nn.binary %i, %zero {kind = "greater"} : (tensor<i64>, tensor<i64>) -> tensor<i1>
      nn.yield %more : (tensor<i1>) -> ()
    } do {
    ^bb0(%i: tensor<i64>, %v: tensor<?xf32>):
      %next = nn.binary %i, %one {kind = "sub"} : (tensor<i64>, tensor<i64>) -> tensor<i64>
      %a = nn.unary %v {kind = "abs"} : (tensor<?xf32>) -> tensor<?xf32>
      %w = nn.binary %a, %half {kind = "mul"} : (tensor<?xf32>, tensor<f32>) -> tensor<?xf32>
      nn.yield %next, %w : (tensor<i64>, tensor<?xf32>) -> ()
    } : (tensor<i64>, tensor<?xf32>) -> (tensor<i64>, tensor<?xf32>)
    return %r#1 : tensor<?xf32>
  }
}
)";

template <typename T>
T take(Result<T> result) {
  if (!result)
    throw std::runtime_error(result.error().message);
  if constexpr (!std::is_void_v<T>)
    return *std::move(result);
}

template <typename T>
void expectError(const Result<T> &result, ErrorCode code, const char *part) {
  ASSERT_FALSE(result);
  EXPECT_EQ(result.error().code, code);
  EXPECT_NE(result.error().message.find(part), std::string::npos) << result.error().message;
}

using Floats = std::vector<float>;

Tensor tensorOf(const Floats &values) {
  return take(Tensor::copy(DType::Float32, {std::ssize(values)}, values.data(), 4 * values.size()));
}

Tensor count(int64_t n) { return take(Tensor::copy(DType::Int64, {}, &n, sizeof n)); }

Floats valuesOf(const Tensor &tensor) {
  const auto *first = static_cast<const float *>(tensor.data());
  return {first, first + tensor.elementCount()};
}

/// An input for `port`, with `size` for each dynamic size.
Tensor waves(const Port &port, int64_t size) {
  Shape shape = *port.shape;
  std::ranges::replace(shape, -1, size);
  Tensor tensor = take(Tensor::zeros(DType::Float32, shape));
  for (size_t i = 0; i < tensor.elementCount(); ++i)
    static_cast<float *>(tensor.data())[i] = std::abs(std::sin(static_cast<float>(i + size)));
  return tensor;
}

class Sessions : public testing::Test {
protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "latheXXXXXX";
    ASSERT_TRUE(mkdtemp(pattern.data()));
    folder = pattern;
    setenv("LATHE_CACHE_DIR", folder.c_str(), 1);
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  Model counter() {
    std::ofstream(folder / "counter.mlir") << kCounter;
    return take(Model::load(folder / "counter.mlir"));
  }

  /// A float model, and the same in int8.
  std::vector<Model> digits() {
    const Model model = take(Model::load(kDigits, kServing));
    const Port &port = model.signatures()[0].inputs[0];
    Port samples = port;
    std::ranges::replace(*samples.shape, -1, 1);
    std::string header = "{'descr':'<f4','fortran_order':False,'shape':(4,";
    for (const int64_t size : *samples.shape)
      header += std::to_string(size) + ",";
    header += ")}\n";
    samples.shape->insert(samples.shape->begin(), 4);
    const Tensor data = waves(samples, 1);
    std::ofstream(folder / "samples.npy")
        << std::string("\x93NUMPY\x01\x00", 8) << static_cast<char>(header.size()) << '\0' << header
        << std::string_view(static_cast<const char *>(data.data()), data.byteCount());
    take(convert(kDigits, folder / "int8.tflite",
                 {kServing[0],
                  {"quantize", "int8"},
                  {"calibration", folder / "samples.npy"},
                  {"no-verify", ""}}));
    return {model, take(Model::load(folder / "int8.tflite"))};
  }

  std::filesystem::path folder;
};

TEST(Tensors, BorrowAndCallTheDeleterOnce) {
  Floats memory{1, 2, 3};
  int deleted = 0;
  auto borrow = [&](void *data, size_t bytes) {
    return Tensor::borrow(DType::Float32, {2}, data, bytes, [&] { ++deleted; });
  };
  expectError(borrow(memory.data(), 12), ErrorCode::Input, "needs 8 bytes");
  expectError(borrow(reinterpret_cast<char *>(memory.data()) + 1, 8), ErrorCode::Input, "aligned");
  Tensor first = take(borrow(memory.data(), 8));
  Tensor second = std::exchange(first, {});
  EXPECT_EQ(second.data(), memory.data());
  EXPECT_EQ(deleted, 0);
  second = {};
  EXPECT_EQ(deleted, 1);
  expectError(Tensor::zeros(DType::Int8, {-2}), ErrorCode::Input, "negative");
  expectError(Tensor::zeros(DType::Int8, {1LL << 50}), ErrorCode::Input, "memory");
  EXPECT_EQ(take(Tensor::ofStrings({2}, {"a", std::string(2, '\0')})).strings()[1].size(), 2);
}

TEST_F(Sessions, NameWhatIsWrong) {
  expectError(Model::load(folder / "absent"), ErrorCode::Input, "absent");
  expectError(Model::load(kDigits, {{"colour", "red"}}), ErrorCode::Usage, "colour");
  Session session = take(Session::create(counter()));
  const Tensor x = tensorOf({1, 2});
  expectError(session.run({{"x", x}}), ErrorCode::Usage, "'add' and 'halve'");
  expectError(session.run({}, {"add"}), ErrorCode::Usage, "'x' is missing");
  expectError(session.run({{"x", x}, {"z", x}}, {"add"}), ErrorCode::Usage, "no input 'z'");
  expectError(session.run({{"x", {}}}, {"add"}), ErrorCode::Usage, "no tensor");
  expectError(session.run({{"x", tensorOf({1})}}, {"add"}), ErrorCode::Input, "must be float32[2]");
  expectError(session.fetch({{"x", x}}, {"nowhere"}, {"add"}), ErrorCode::Input, "'nowhere'");
}

TEST_F(Sessions, EachKeepsItsOwnVariables) {
  const Model model = counter();
  Session first = take(Session::create(model));
  Session second = take(Session::create(model));
  const NamedTensors inputs{{"x", tensorOf({1, 2})}};
  const Tensor earliest = take(first.run(inputs, {"add"}))["y"];
  EXPECT_EQ(valuesOf(take(first.run(inputs, {"add"}))["y"]), Floats({2, 4}));
  EXPECT_EQ(valuesOf(take(second.run(inputs, {"add"}))["y"]), Floats({1, 2}));
  EXPECT_EQ(valuesOf(take(first.fetch(inputs, {"old"}, {"add"}))["old"]), Floats({2, 4}));
  EXPECT_EQ(valuesOf(earliest), Floats({1, 2}));
}

TEST_F(Sessions, StopAtTheDeadlineAndGoOn) {
  Session session = take(Session::create(counter()));
  const auto soon = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
  expectError(session.run({{"x", tensorOf({8})}, {"n", count(INT64_MAX)}}, {"halve", 0, soon}),
              ErrorCode::Deadline, "deadline");
  Profile profile;
  auto outputs =
      take(session.run({{"x", tensorOf({8})}, {"n", count(3)}}, {"halve", 0, {}, &profile}));
  EXPECT_EQ(valuesOf(outputs["y"]), Floats({1}));
  EXPECT_EQ(std::ranges::count(profile.events, "sub", &Profile::Event::op), 3);
  EXPECT_NE(profile.chromeTrace().find("traceEvents"), std::string::npos);
}

TEST_F(Sessions, PassPendingResultsOn) {
  const Model model = counter();
  Session adder = take(Session::create(model));
  Session halver = take(Session::create(model));
  TensorHandle x = tensorOf({4, 8});
  for (int i = 0; i < 3; ++i) {
    x = take(adder.runAsync({{"x", x}}, {"add"})).at("y");
    x = take(halver.runAsync({{"x", x}, {"n", count(1)}}, {"halve"})).at("y");
  }
  EXPECT_EQ(valuesOf(take(adder.run({{"x", tensorOf({0, 0})}}, {"add"}))["y"]), Floats({9, 18}));
  EXPECT_EQ(valuesOf(take(x.resolve())), Floats({4.5, 9}));
  EXPECT_TRUE(x.isReady());
  const TensorHandle bad = take(adder.runAsync({{"x", tensorOf({1})}}, {"add"})).at("y");
  expectError(take(halver.runAsync({{"x", bad}, {"n", count(1)}}, {"halve"})).at("y").resolve(),
              ErrorCode::Input, "must be float32[2]");
}

TEST_F(Sessions, AllocateNothingInASteadyState) {
  auto check = [](const Model &model, const std::vector<Tensor> &inputs, const char *key) {
    Session session = take(Session::create(model));
    std::vector<Tensor> outputs(1);
    const RunOptions options{key, 1};
    const int64_t atStart = allocations;
    for (int i = 0; i < 2; ++i)
      take(session.runInto(inputs, outputs, options));
    const int64_t warm = allocations;
    for (int i = 0; i < 5; ++i)
      take(session.runInto(inputs, outputs, options));
    EXPECT_EQ(allocations - warm, 0) << key;
    EXPECT_GT(warm, atStart);
  };
  for (const Model &model : digits())
    check(model, {waves(model.signatures()[0].inputs[0], 40)}, "serving_default");
  check(counter(), {tensorOf({1, 2})}, "add");
  check(counter(), {tensorOf(Floats(100, 1)), count(9)}, "halve");
}

TEST_F(Sessions, RunAtTheSameTime) {
  std::vector<Model> models = digits();
  std::vector<Model> fresh{take(Model::load(kDigits, kServing)),
                           take(Model::load(folder / "int8.tflite"))};
  const Model loop = counter();
  for (size_t m = 0; m < models.size(); ++m) {
    const Signature &signature = models[m].signatures()[0];
    auto run = [&](Session &session, int64_t batch, unsigned threads) {
      const NamedTensors inputs{{signature.inputs[0].name, waves(signature.inputs[0], batch)}};
      return valuesOf(take(session.run(inputs, {"", threads})).begin()->second);
    };
    Session alone = take(Session::create(models[m]));
    const std::vector<Floats> wanted{run(alone, 1, 1), run(alone, 31, 1), run(alone, 61, 1)};
    Session shared = take(Session::create(fresh[m]));
    std::vector<std::jthread> threads;
    for (unsigned t = 0; t < 4; ++t)
      threads.emplace_back([&, t] {
        Session own = take(Session::create(fresh[m]));
        Session looping = take(Session::create(loop));
        for (unsigned i = t; i < t + 6; ++i) {
          EXPECT_EQ(run(i % 2 ? own : shared, 1 + i % 3 * 30, 1 + t), wanted[i % 3]);
          const NamedTensors inputs{{"x", tensorOf(Floats(1 + 40000 * (i % 2), 4))},
                                    {"n", count(2)}};
          EXPECT_EQ(valuesOf(take(looping.run(inputs, {"halve"}))["y"]).back(), 1);
        }
      });
  }
}

} // namespace
} // namespace lathe
