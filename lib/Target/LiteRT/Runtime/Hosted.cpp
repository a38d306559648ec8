#include "Target/LiteRT/Runtime/Hosted.h"

#include "Import/Detection.h"
#include "Support/Text.h"
#include "Target/LiteRT/Files/Strings.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Runtime/Abi.h"
#include "Target/LiteRT/Runtime/Taps.h"

#include <dlfcn.h>

namespace lathe::tfl {
namespace {

using Handle = void *;

constexpr int kCpu = 1;
/// XNNPACK reads this far past the end of a tensor.
constexpr int64_t kSlack = 128;

std::optional<DType> dtypeOf(const abi::Tensor &tensor) {
  using enum DType;
  static const std::map<int, DType> dtypes{
      {1, F32}, {2, I32},  {3, U8},   {4, I64},   {5, String}, {6, Bool}, {7, I16},  {8, C64},
      {9, I8},  {10, F16}, {11, F64}, {12, C128}, {13, U64},   {16, U32}, {17, U16}, {19, BF16}};
  const auto found = dtypes.find(tensor.type);
  return found == dtypes.end() ? std::nullopt : std::optional(found->second);
}

/// No tensor if it holds no plain values.
Tensor viewOf(const abi::Tensor &tensor) {
  const std::optional<DType> dtype = dtypeOf(tensor);
  if (!dtype || !tensor.dims)
    return {};
  const Shape shape(tensor.dims->begin(), tensor.dims->end());
  if (elementCount(shape) == 0)
    return dtype == DType::String ? Tensor::ofStrings(shape, {}) : Tensor::zeros(*dtype, shape);
  if (!tensor.data)
    return {};
  const StringRef bytes(tensor.data, tensor.bytes);
  if (dtype == DType::String)
    return unpackStrings(shape, bytes);
  return Tensor::over(
      *dtype, shape,
      {bytes.take_front(elementCount(shape) * sizeOf(*dtype)), std::make_shared<char>()});
}

abi::Ints *newInts(Dims values) {
  auto *ints = static_cast<abi::Ints *>(std::calloc(values.size() + 1, sizeof(int)));
  ints->size = static_cast<int>(values.size());
  llvm::copy(values, ints->begin());
  return ints;
}

/// Gives the tensor memory of its own, as LiteRT's is not there until a run begins.
void provide(abi::Tensor &tensor, StringRef content) {
  tensor.allocation = dtypeOf(tensor) == DType::String ? abi::kDynamicMemory : abi::kCustomMemory;
  tensor.bytes = content.size();
  tensor.data = static_cast<char *>(
      std::aligned_alloc(kSlack, llvm::alignTo(content.size(), kSlack) + kSlack));
  LATHE_REQUIRE(tensor.data, "it is out of memory");
  llvm::copy(content, tensor.data);
}

class Host {
public:
  Host(const LiteRt &liteRt, const Bytes &file, const Hooks &hooks)
      : hooks(hooks), stored(*wire::GetModel(file.view.data())),
        signatures(storedSignaturesOf(stored)), tapped(addTaps(file, bool(hooks.observe))),
        contexts(tapped.inner.size()), library(dlopen(liteRt.library.c_str(), RTLD_NOW)) {
    LATHE_REQUIRE(library, dlerror());
    current = this;
    Handle environment = nullptr;
    Handle model = nullptr;
    Handle options = nullptr;
    step = "it does not start";
    call("LiteRtCreateEnvironment", 0, nullptr, &environment);
    addAccelerator(environment);
    call("LiteRtCreateOptions", &options);
    call("LiteRtSetOptionsHardwareAccelerators", options, kCpu);
    if (!liteRt.usesXnnpack) {
      Handle cpu = nullptr;
      call(
          "LiteRtCreateOpaqueOptions", "xnnpack", "kernel_mode = \"builtin\"\n", +[](void *) {},
          &cpu);
      call("LiteRtAddOpaqueOptions", options, cpu);
    }
    step = "it does not load the file";
    call("LiteRtCreateModelFromBuffer", environment, tapped.file.view.data(),
         tapped.file.view.size(), &model);
    call("LiteRtCreateCompiledModel", environment, model, options, &compiled);
    step = "it does not run the file";
  }

  void run(const Call &one) {
    running = &*llvm::find_if(signatures, [&](const auto &s) { return s.key == one.signature; });
    const size_t index = running - signatures.data();
    abi::Context *context = contexts[running->subgraph];
    LATHE_REQUIRE(context, "it does not show its tensors to delegates");
    const Shape places = intsOf(stored.subgraphs()->Get(running->subgraph)->inputs());
    auto tensorOf = [&](const auto &port) -> abi::Tensor & {
      return context->tensors[places[port.second]];
    };
    if (!llvm::equal(running->inputs, one.inputs, [&](const auto &port, const Tensor &input) {
          return llvm::equal(*tensorOf(port).dims, input.shape());
        })) {
      // Only this makes LiteRT prepare again, but it takes no empty shape: so it gets a stand-in.
      std::array<int, 13> ones{};
      ones.fill(1);
      call("LiteRtCompiledModelResizeInputTensorNonStrict", compiled, index, size_t{0}, ones.data(),
           ones.size());
    }
    for (auto [port, input] : llvm::zip(running->inputs, one.inputs))
      feed(*context, tensorOf(port), input);
    std::vector<Handle> noBuffers(places.size() + 1);
    call("LiteRtRunCompiledModel", compiled, index, places.size(), noBuffers.data(), size_t{0},
         noBuffers.data());
  }

private:
  template <typename... Arguments>
  void call(const char *name, Arguments... arguments) const {
    void *function = dlsym(library, name);
    LATHE_REQUIRE(function, "it has no ", name);
    LATHE_REQUIRE(reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0, step);
  }

  /// One that takes no operator, and comes after XNNPACK. Its delegate is shown each subgraph.
  void addAccelerator(Handle environment) const {
    static abi::Delegate delegate{.prepare = adopt, .flags = abi::Delegate::kAllowsDynamicTensors};
    Handle accelerator = nullptr;
    call("LiteRtCreateAccelerator", &accelerator);
    call(
        "LiteRtSetAcceleratorGetName", accelerator, +[](Handle, const char **name) {
          *name = kTap.data();
          return 0;
        });
    call(
        "LiteRtSetAcceleratorGetVersion", accelerator, +[](Handle, std::array<int, 3> *version) {
          *version = {1, 0, 0};
          return 0;
        });
    call(
        "LiteRtSetAcceleratorGetHardwareSupport", accelerator, +[](Handle, int *hardware) {
          *hardware = kCpu;
          return 0;
        });
    call(
        "LiteRtSetDelegateFunction", accelerator,
        +[](Handle, Handle, Handle, Handle, Handle *wrapper) {
          current->call("LiteRtWrapDelegate", &delegate, +[](void *) {}, wrapper);
          return 0;
        });
    call("LiteRtRegisterAccelerator", environment, accelerator, nullptr, nullptr);
  }

  static uint32_t subgraphOf(const abi::Node &tap) {
    uint32_t index = 0;
    std::memcpy(&index, tap.customOptions, sizeof index);
    return index;
  }

  static int adopt(abi::Context *context, abi::Delegate *) {
    abi::Ints *plan = nullptr;
    if (context->getPlan(context, &plan) != 0)
      return 1;
    const bool wrapsAll =
        current->hooks.enter || llvm::any_of(*current->stored.subgraphs(), hasState);
    for (const int index : *plan) {
      abi::Node *node = nullptr;
      abi::Kernel *kernel = nullptr;
      if (context->getNode(context, index, &node, &kernel) != 0)
        return 1;
      const StringRef custom = kernel->builtinCode == kCustomCode ? kernel->customName : "";
      if (custom == kTap) {
        if (!std::exchange(current->contexts[subgraphOf(*node)], context))
          restoreState(*context, *current->stored.subgraphs()->Get(subgraphOf(*node)));
        kernel->prepare = [](abi::Context *, abi::Node *) { return 0; };
        kernel->invoke = [](abi::Context *own, abi::Node *tap) {
          return current->take(*own, *tap);
        };
      } else if ((wrapsAll || custom == nn::kDetection) && kernel->prepare && !kernel->external &&
                 kernel->invoke != wrapped<&abi::Kernel::invoke>) {
        current->kernels[node->inputs] = *kernel;
        kernel->prepare = wrapped<&abi::Kernel::prepare>;
        kernel->invoke = wrapped<&abi::Kernel::invoke>;
      }
    }
    return 0;
  }

  static void restoreState(abi::Context &context, const wire::SubGraph &source) {
    for (size_t i = 0; i < countOf(source.tensors()); ++i) {
      abi::Tensor &tensor = context.tensors[i];
      if (!source.tensors()->Get(i)->is_variable())
        continue;
      tensor.isVariable = true;
      provide(tensor, std::string(tensor.bytes, dtypeOf(tensor) == DType::I8
                                                    ? static_cast<char>(tensor.zeroPoint)
                                                    : '\0'));
    }
    for (size_t i = 0; i < countOf(source.operators()); ++i) {
      abi::Node *node = nullptr;
      abi::Kernel *kernel = nullptr;
      if (const Shape places = intsOf(source.operators()->Get(i)->intermediates());
          !places.empty() && context.getNode(&context, static_cast<int>(i), &node, &kernel) == 0)
        node->intermediates = newInts(places);
    }
  }

  template <abi::Step abi::Kernel::*Which>
  static int wrapped(abi::Context *context, abi::Node *node) {
    const abi::Kernel &kernel = current->kernels[node->inputs];
    for (const int output : *node->outputs) {
      const abi::Tensor &tensor = context->tensors[output];
      if (current->hooks.enter && tensor.name && output == *node->outputs->begin())
        current->hooks.enter(layerOfTensor(tensor.name));
      // It leaves the rows past its count as they were, and they mean nothing.
      if (Which == &abi::Kernel::invoke && kernel.builtinCode == kCustomCode &&
          kernel.customName == nn::kDetection)
        std::fill_n(tensor.data, tensor.bytes, 0);
    }
    const int status = (kernel.*Which)(context, node);
    // An LSTM asks the arena for its state, which the arena was never told of.
    for (const int input : *node->inputs)
      if (input >= 0 && context->tensors[input].isVariable)
        context->tensors[input].allocation = abi::kCustomMemory;
    return status;
  }

  int take(const abi::Context &context, const abi::Node &tap) const {
    const uint32_t subgraph = subgraphOf(tap);
    const int *places = tap.inputs->begin();
    for (const auto &[index, variable] : tapped.inner[subgraph])
      if (const Tensor value = viewOf(context.tensors[*places++]))
        hooks.observe(
            {layerOfTensor(textOf(stored.subgraphs()->Get(subgraph)->tensors()->Get(index)->name()))
                 .str(),
             variable, value});
    if (subgraph != running->subgraph)
      return 0;
    Tensors outputs;
    for (const size_t position : llvm::make_second_range(running->outputs))
      if (!outputs.emplace_back(viewOf(context.tensors[places[position]])))
        return 1;
    hooks.finish(outputs);
    return 0;
  }

  void feed(abi::Context &context, abi::Tensor &tensor, const Tensor &input) const {
    if (!llvm::equal(*tensor.dims, input.shape()))
      LATHE_REQUIRE(context.resize(&context, &tensor, newInts(input.shape())) == 0, step);
    provide(tensor, (input.dtype() == DType::String ? packStrings(input) : input.bytes()).view);
  }

  /// LiteRT's callbacks carry no pointer of ours.
  static inline Host *current = nullptr;

  const Hooks &hooks;
  const wire::Model &stored;
  const std::vector<StoredSignature> signatures;
  const Tapped tapped;
  std::vector<abi::Context *> contexts;
  /// The kernels that are wrapped, by their node's list of inputs, which never moves.
  std::map<const abi::Ints *, abi::Kernel> kernels;
  Handle library;
  Handle compiled = nullptr;
  const StoredSignature *running = nullptr;
  /// What it means if LiteRT reports a failure now.
  const char *step = "";
};

} // namespace

void runHosted(const LiteRt &liteRt, const Bytes &file, ArrayRef<Call> calls, const Hooks &hooks) {
  Host host(liteRt, file, hooks);
  for (const Call &call : calls)
    host.run(call);
}

} // namespace lathe::tfl
