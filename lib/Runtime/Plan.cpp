#include "Runtime/Plan.h"

#include "Support/Interrupt.h"
#include "Support/Text.h"

#include <numeric>

namespace lathe::nn {
namespace {

using Clock = std::chrono::steady_clock;

const std::shared_ptr<const void> &lender() {
  static const std::shared_ptr<const void> token = std::make_shared<int>();
  return token;
}

} // namespace

Tensor borrowed(const Spec &spec, const char *data) {
  const size_t bytes = elementCount(spec.dims()) * sizeOf(spec.dtype);
  return Tensor::over(spec.dtype, spec.dims(), {{data, bytes}, lender()});
}

bool isBorrowed(const Tensor &tensor) { return tensor.bytes().owner == lender(); }

Tensor detached(const Tensor &tensor) {
  if (tensor.dtype() != DType::String)
    return Tensor::over(tensor.dtype(), tensor.shape(), {tensor.raw()});
  const auto strings = tensor.values<std::string_view>();
  return Tensor::ofStrings(tensor.shape(), {strings.begin(), strings.end()});
}

void Plan::layOut() {
  // In the order of first use, each into the lowest gap. Memory that was just used is then used
  // again, while it is still in the cache.
  std::vector<Buffer *> order;
  for (Buffer &buffer : buffers)
    if (buffer.first <= buffer.last)
      order.push_back(&buffer);
  std::ranges::stable_sort(order, {}, &Buffer::first);
  std::vector<const Buffer *> live;
  for (Buffer *buffer : order) {
    std::erase_if(live, [&](const Buffer *other) { return other->last < buffer->first; });
    auto next = live.begin();
    for (; next != live.end() && (*next)->offset < buffer->offset + buffer->bytes; ++next)
      buffer->offset = (*next)->offset + kernels::aligned((*next)->bytes);
    LATHE_REQUIRE(buffer->bytes < (size_t{1} << 48), "a tensor needs ", byteSize(buffer->bytes),
                  ", more memory than there is");
    if (buffer->bytes > 0)
      live.insert(next, buffer);
    arenaBytes = std::max(arenaBytes, buffer->offset + buffer->bytes);
  }
  for (size_t i = 0; i < places.size(); ++i)
    if (places[i].kind == Place::Kind::Input)
      inputPlaces.push_back(i);
  results.resize(outputs.size());
}

void Plan::settle(const Resident &resident, const char *memory) {
  if (std::exchange(buffers[resident.buffer].outside, const_cast<char *>(memory)) != memory)
    boundArena.reset();
}

void Plan::bind(char *arena) {
  auto addressOf = [&](const Place &place) {
    char *base = const_cast<char *>(place.fixed);
    if (place.kind == Place::Kind::Buffer) {
      const Buffer &buffer = buffers[place.index];
      base = buffer.outside ? buffer.outside : arena + buffer.offset;
    }
    return base ? base + place.offset : nullptr;
  };
  addresses.resize(places.size());
  llvm::transform(places, addresses.begin(), addressOf);
  for (auto [result, output] : llvm::zip(results, outputs))
    if (!output.box && output.spec.dtype != DType::Bool)
      result = borrowed(output.spec, addressOf(output.place));
  boundArena = arena;
}

bool Plan::run(char *arena, ArrayRef<const Tensor *> arguments, const RunControl &control) {
  if (arena != boundArena)
    bind(arena);
  for (const size_t i : inputPlaces)
    addresses[i] = const_cast<char *>(arguments[places[i].index]->data<char>()) + places[i].offset;
  for (auto [box, argument] : llvm::zip(argumentBoxes, arguments))
    if (box)
      *box = *argument;

  const bool isTimed = control.deadline || control.events;
  const Clock::time_point start = isTimed ? Clock::now() : Clock::time_point();
  size_t next = 0;
  try {
    while (next < steps.size()) {
      const Step &step = steps[next];
      const kernels::Addresses at(addresses.data() + step.firstPlace);
      const Clock::time_point before = isTimed ? Clock::now() : start;
      if (control.deadline && before > *control.deadline)
        return false;
      if (!step.task) {
        pollInterrupt();
        next = step.isConditional && *at.get<bool>(0) ? next + 1 : step.target;
        continue;
      }
      step.task.run(at);
      if (const auto time = control.events ? Clock::now() - before : Clock::duration();
          control.events)
        control.events->push_back({step.layer, step.op, before - start, time});
      ++next;
    }
  } catch (const Error &error) {
    if (control.deadline && Clock::now() > *control.deadline)
      return false;
    throw Error(cat(steps[next].op, " in ", quote(steps[next].layer), ": ", error.what()));
  }
  for (auto [result, output] : llvm::zip(results, outputs)) {
    if (output.box)
      result = *output.box;
    // Bools are looked at when a tensor is made of them, so that must wait until they are written.
    else if (output.spec.dtype == DType::Bool)
      result =
          borrowed(output.spec, arena + buffers[output.place.index].offset + output.place.offset);
  }
  return true;
}

} // namespace lathe::nn
