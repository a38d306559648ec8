// Micro keeps what lasts at the arena's end. Its start serves three things in turn: preparing each
// kernel, planning the tensors' places, and then the tensors themselves.
#include "Target/LiteRT/Micro/Arena.h"

#include "Import/Detection.h"
#include "Target/LiteRT/Micro/Kernels.h"
#include "Target/LiteRT/Micro/Placement.h"
#include "llvm/Support/Endian.h"

namespace lathe::tfl {
namespace {

// The sizes of Micro's own records. The first covers the allocator that records its use too.
constexpr int64_t kAllocators = 464;
constexpr int64_t kSubgraph = 16;
constexpr int64_t kTensor = 24;
constexpr int64_t kNode = 64;
constexpr int64_t kPort = 64 + 8 + 32;
constexpr int64_t kVariable = 40;
constexpr int64_t kScratchHandle = 8;
constexpr int64_t kScratchRequest = 16;
constexpr int64_t kSpareRequests = 12;
constexpr int64_t kLifetime = 32;
constexpr int64_t kPlannedBuffer = 40;
/// For aligning the arena's two ends, and the records of different alignments between them.
constexpr int64_t kSlack = 96;

/// A plan must save one part in so many, as it takes room in the file and keeps Vela from adding
/// its own.
constexpr int64_t kLeastGain = 20;

/// The offset of each tensor of all subgraphs, or -1 where Micro is to choose. May be empty.
using Plan = Shape;

void forEachOperator(const wire::Model &model, function_ref<void(const StoredOperator &)> visit) {
  for (const wire::SubGraph *subgraph : *model.subgraphs())
    for (size_t i = 0; i < countOf(subgraph->operators()); ++i)
      visit({model, *subgraph, *subgraph->operators()->Get(i)});
}

/// The bytes of each resource variable.
std::map<std::string, int64_t> variablesOf(const wire::Model &model) {
  std::map<std::string, int64_t> variables;
  llvm::DenseMap<const wire::Tensor *, std::string> names;
  forEachOperator(model, [&](const StoredOperator &op) {
    if (op.name() == "var_handle")
      variables.try_emplace(names[op.output(0)] =
                                cat(op.text("container"), "/", op.text("shared_name")));
    if (op.name() != "assign_variable")
      return;
    int64_t &bytes = variables[names.try_emplace(op.input(0), cat(variables.size())).first->second];
    bytes = std::max(bytes, bytesOf(op.input(1)));
  });
  return variables;
}

class Allocation {
public:
  Allocation(MLIRContext *context, const Bytes &file)
      : file(file), model(*wire::GetModel(file.view.data())) {
    for (const wire::SubGraph *subgraph : *model.subgraphs())
      for (size_t i = 0; i < countOf(subgraph->tensors()); ++i)
        addTensor(*subgraph->tensors()->Get(i));
    tensorCount = buffers.size();
    const auto variables = variablesOf(model);
    lasting = kAllocators + kSubgraph * model.subgraphs()->size() + kTensor * std::ssize(buffers) +
              (variables.empty() ? 0 : aligned(32 + kVariable * std::ssize(variables)));
    int64_t computed = 0;
    forEachOperator(model, [&](const StoredOperator &op) {
      const KernelMemory memory = memoryOf(context, op);
      isKnown &= op.row() || op.name() == nn::kDetection;
      // The next operator's options may have to start at a multiple of 8.
      lasting += kNode + static_cast<int64_t>(llvm::alignTo(memory.fixed, 8));
      computed += memory.computed;
      preparing = std::max(preparing, computed + memory.temporary);
      addScratch(op, memory.scratch);
    });
    for (const int64_t bytes : llvm::make_second_range(variables))
      variableBytes += aligned(bytes);
    preparing += lasting + variableBytes;
    lasting += computed + variableBytes + stateBytes + kScratchHandle * scratchCount();
    markLifetimes(0);
  }

  [[nodiscard]] Arena arenaWith(const Plan &plan) const {
    std::vector<Buffer> planned;
    std::vector<size_t> numbers;
    for (auto [i, buffer] : llvm::enumerate(buffers)) {
      if (buffer.bytes == 0)
        continue;
      numbers.push_back(i);
      planned.push_back(buffer);
      if (i < plan.size() && plan[i] >= 0)
        planned.back().offset = plan[i];
    }
    Arena arena{.tensorBytes = placeLargestFirst(planned), .hasOfflinePlan = !plan.empty()};
    const wire::SubGraph &main = *model.subgraphs()->Get(0);
    const auto ports = static_cast<int64_t>(countOf(main.inputs()) + countOf(main.outputs()));
    const int64_t requests = kScratchRequest * (scratchCount() + kSpareRequests);
    const int64_t planning = 8 * int64_t{model.subgraphs()->size()} +
                             kLifetime * std::ssize(buffers) + kPlannedBuffer * std::ssize(planned);
    arena.bytes = aligned(kSlack + std::max({requests + preparing, lasting + requests + planning,
                                             lasting + kPort * ports + arena.tensorBytes}));
    // Tensors that share their bytes count once.
    std::map<std::pair<int64_t, int64_t>, size_t> alive;
    const int64_t moment = peakOf(mergedBuffers(!plan.empty()).first).first;
    for (auto [buffer, number] : llvm::zip(planned, numbers))
      if (buffer.first <= moment && moment <= buffer.last)
        alive.try_emplace({-buffer.bytes, buffer.offset.value_or(0)}, number);
    for (const size_t number : llvm::make_second_range(alive))
      arena.peak.emplace_back(names[number], buffers[number].bytes);
    return arena;
  }

  [[nodiscard]] Plan storedPlan() const {
    for (size_t i = 0; i < countOf(model.metadata()); ++i) {
      if (textOf(model.metadata()->Get(i)->name()) != kOfflinePlan)
        continue;
      const StringRef bytes = bufferAt(file, model, model.metadata()->Get(i)->buffer()).view;
      Plan plan;
      for (size_t at = 12; at + 4 <= bytes.size() && plan.size() < tensorCount; at += 4)
        plan.push_back(static_cast<int32_t>(llvm::support::endian::read32le(bytes.data() + at)));
      return plan;
    }
    return {};
  }

  /// Kernels for a particular processor ask for other scratch buffers, so Micro places those.
  [[nodiscard]] Plan bestPlan() const {
    auto [merged, homes] = mergedBuffers(true);
    placeTightly(merged);
    Plan plan;
    for (const size_t i : llvm::seq(tensorCount))
      plan.push_back(buffers[i].bytes > 0 ? merged[homes[i]].offset.value_or(-1) : -1);
    return plan;
  }

  bool isKnown = true;

private:
  [[nodiscard]] int64_t scratchCount() const {
    return static_cast<int64_t>(buffers.size() - tensorCount);
  }

  void addTensor(const wire::Tensor &tensor) {
    const bool isComputed =
        !tensor.is_variable() && bufferAt(file, model, tensor.buffer()).view.empty();
    numbers[&tensor] = buffers.size();
    buffers.push_back({isComputed ? aligned(bytesOf(&tensor)) : 0});
    names.push_back(textOf(tensor.name()).str());
    stateBytes += tensor.is_variable() ? aligned(bytesOf(&tensor)) : 0;
  }

  void addScratch(const StoredOperator &op, Dims sizes) {
    for (const int64_t bytes : sizes) {
      scratch[&op.stored].push_back(buffers.size());
      buffers.push_back({aligned(bytes)});
      names.push_back(cat("scratch of ", op.output(0) ? textOf(op.output(0)->name()) : ""));
    }
  }

  void use(size_t number) {
    Buffer &buffer = buffers[number];
    buffer.first = buffer.first < 0 ? now : buffer.first;
    buffer.last = now;
  }

  void use(const wire::SubGraph &subgraph, const flatbuffers::Vector<int32_t> *tensors) {
    for (const int64_t tensor : intsOf(tensors))
      if (tensor >= 0)
        use(numbers.lookup(subgraph.tensors()->Get(tensor)));
  }

  /// A subgraph's operators run within the moments of the operator that calls it.
  void markLifetimes(int64_t index) {
    constexpr int64_t kMostMoments = 1 << 22;
    LATHE_REQUIRE(open.insert(index).second && now < kMostMoments,
                  "its subgraphs call each other without end");
    const wire::SubGraph &subgraph = *model.subgraphs()->Get(index);
    use(subgraph, subgraph.inputs());
    for (size_t i = 0; i < countOf(subgraph.operators()); ++i) {
      const StoredOperator op{model, subgraph, *subgraph.operators()->Get(i)};
      ++now;
      use(subgraph, op.stored.outputs());
      for (const Option &option : op.row() ? op.row()->options : ArrayRef<Option>())
        if (option.type == Option::Type::Subgraph) {
          ++now;
          markLifetimes(op.integer(option.name));
        }
      use(subgraph, op.stored.inputs());
      use(subgraph, op.stored.outputs());
      for (const size_t number : scratch.lookup(&op.stored))
        use(number);
      if (index == 0 && op.name() == "reshape" && op.input(0) && op.output(0))
        reshapes[numbers.lookup(op.output(0))] = numbers.lookup(op.input(0));
    }
    use(subgraph, subgraph.outputs());
    open.erase(index);
  }

  /// The buffers that have bytes, and the place of each among them. RESHAPE copies nothing if its
  /// result lies where its operand does, so these two may be `shared`.
  [[nodiscard]] std::pair<std::vector<Buffer>, std::vector<size_t>>
  mergedBuffers(bool shared) const {
    std::vector<Buffer> merged;
    std::vector<size_t> homes(buffers.size());
    auto sharesBytes = [&](size_t i) {
      return shared && reshapes.contains(i) &&
             buffers[i].bytes == buffers[reshapes.lookup(i)].bytes;
    };
    for (auto [i, buffer] : llvm::enumerate(buffers))
      if (buffer.bytes > 0 && !sharesBytes(i)) {
        homes[i] = merged.size();
        merged.push_back(buffer);
      }
    for (const auto &[result, operand] : reshapes)
      if (buffers[result].bytes > 0 && sharesBytes(result)) {
        Buffer &home = merged[homes[result] = homes[operand]];
        home.last = std::max(home.last, buffers[result].last);
      }
    return {merged, homes};
  }

  const Bytes &file;
  const wire::Model &model;
  /// The tensors of all subgraphs, of which constants and states have no bytes; then the scratch.
  std::vector<Buffer> buffers;
  std::vector<std::string> names;
  size_t tensorCount = 0;
  llvm::DenseMap<const wire::Tensor *, size_t> numbers;
  llvm::DenseMap<const wire::Operator *, SmallVector<size_t, 4>> scratch;
  /// Each RESHAPE's result and operand, in running order.
  llvm::MapVector<size_t, size_t> reshapes;
  int64_t lasting = 0, preparing = 0, variableBytes = 0, stateBytes = 0;
  int64_t now = 0;
  llvm::DenseSet<int64_t> open;
};

} // namespace

std::optional<Arena> arenaOf(MLIRContext *context, const Bytes &file) {
  const Allocation allocation(context, file);
  return allocation.isKnown ? std::optional(allocation.arenaWith(allocation.storedPlan()))
                            : std::nullopt;
}

std::string offlinePlanFor(MLIRContext *context, const Bytes &file) {
  // Micro once began again at the first offset for each subgraph, and such firmware is still built.
  if (wire::GetModel(file.view.data())->subgraphs()->size() > 1)
    return "";
  const Allocation allocation(context, file);
  Plan plan = allocation.bestPlan();
  const int64_t bytes = allocation.arenaWith(plan).bytes;
  const int64_t without = allocation.arenaWith({}).bytes;
  if (bytes > without - without / kLeastGain || bytes > INT32_MAX)
    return "";
  plan.append(kSpareTensors, -1);
  // The format's version, a subgraph that is not read, and the number of offsets.
  plan.insert(plan.begin(), {0, 0, std::ssize(plan)});
  return Tensor::ofInts(DType::I32, std::ssize(plan), plan).raw().str();
}

int64_t variableCountOf(const Bytes &file) {
  return std::ssize(variablesOf(*wire::GetModel(file.view.data())));
}

} // namespace lathe::tfl
