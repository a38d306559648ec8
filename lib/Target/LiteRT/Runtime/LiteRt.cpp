#include "Target/LiteRT/Runtime/LiteRt.h"

#include "Dialect/NN/IR/Module.h"
#include "Support/Child.h"
#include "Target/LiteRT/Files/Strings.h"
#include "Target/LiteRT/Files/Wire.h"
#include "Target/LiteRT/Runtime/Hosted.h"

namespace lathe::tfl {
namespace {

/// What the child sends: this, the layer, the variable, the shape and the elements, each padded.
struct Header {
  enum Kind : uint8_t { Output, CallEnded, Observed, Entered };

  Kind kind;
  DType dtype;
  std::array<uint64_t, 4> sizes;
};

constexpr size_t kAlignment = 16;

void sendRecord(Send send, Header::Kind kind, const Observation &record) {
  const Tensor &value = record.value;
  const Bytes elements = !value                           ? Bytes()
                         : value.dtype() == DType::String ? packStrings(value)
                                                          : value.bytes();
  const StringRef shape(reinterpret_cast<const char *>(value.shape().data()),
                        value.rank() * sizeof(int64_t));
  const Header header{
      kind,
      value.dtype(),
      {record.layer.size(), record.variable.size(), shape.size(), elements.view.size()}};
  std::string head;
  for (const StringRef part : {StringRef(reinterpret_cast<const char *>(&header), sizeof header),
                               StringRef(record.layer), StringRef(record.variable), shape})
    head.append(part).resize(llvm::alignTo(head.size(), kAlignment));
  send(head);
  send(elements.view);
  send(std::string(llvm::offsetToAlignment(elements.view.size(), llvm::Align(kAlignment)), 0));
}

/// A record that a crash cut short is left out.
RunResult receive(const Bytes &sent) {
  RunResult outcome;
  Tensors outputs;
  StringRef rest = sent.view;
  auto next = [&](size_t size) {
    return std::exchange(rest, rest.substr(llvm::alignTo(size, kAlignment))).take_front(size);
  };
  for (Header header{}; rest.size() >= sizeof header;) {
    std::memcpy(&header, next(sizeof header).data(), sizeof header);
    std::array<StringRef, 4> parts;
    for (auto [part, size] : llvm::zip(parts, header.sizes))
      if ((part = next(size)).size() != size)
        return outcome;
    if (header.kind == Header::Entered) {
      outcome.failedLayer = parts[0];
    } else if (header.kind == Header::CallEnded) {
      outcome.outputs.push_back(std::exchange(outputs, {}));
    } else {
      const Dims shape(reinterpret_cast<const int64_t *>(parts[2].data()),
                       parts[2].size() / sizeof(int64_t));
      const Tensor value = header.dtype == DType::String
                               ? unpackStrings(shape, parts[3])
                               : Tensor::over(header.dtype, shape, sent.share(parts[3]));
      if (header.kind == Header::Output)
        outputs.push_back(value);
      else
        outcome.trace.push_back({parts[0].str(), parts[1].str(), value, outcome.outputs.size()});
    }
  }
  return outcome;
}

/// LiteRT's own first words on a failure.
std::string complaintsIn(StringRef log) {
  std::vector<std::string> lines;
  for (StringRef line : llvm::split(log, '\n'))
    // Some lines begin with their place in its source.
    if (line.consume_front("ERROR: ") && lines.size() < 3)
      if (line = (line.starts_with("[") ? line.split(']').second : line).trim(); !line.empty())
        lines.push_back(quote(line));
  return lines.empty() ? "" : "\n  it says " + llvm::join(lines, "\n  and ");
}

Bytes identityModel() {
  flatbuffers::FlatBufferBuilder builder;
  const std::vector<int32_t> one{1};
  const std::vector<int32_t> first{0};
  const std::vector tensors{wire::CreateTensorDirect(builder, &one, 0, 0, "x")};
  const std::vector subgraphs{wire::CreateSubGraphDirect(builder, &tensors, &first, &first)};
  const std::vector buffers{wire::CreateBuffer(builder)};
  wire::FinishModelBuffer(
      builder, wire::CreateModelDirect(builder, 3, nullptr, &subgraphs, nullptr, &buffers));
  return Bytes::own({reinterpret_cast<char *>(builder.GetBufferPointer()), builder.GetSize()});
}

} // namespace

RunResult LiteRt::run(const Bytes &file, ArrayRef<Call> calls, bool traces,
                      std::chrono::seconds limit) const {
  ChildResult child = runInChild(
      [&](Send send) {
        size_t traced = 0;
        auto isWithinBounds = [&](size_t bytes) { return (traced += bytes + 256) < kTraceBytes; };
        auto observe = [&](const Observation &seen) {
          if (isWithinBounds(seen.value.raw().size()))
            sendRecord(send, Header::Observed, seen);
        };
        auto enter = [&](StringRef layer) {
          if (isWithinBounds(0))
            sendRecord(send, Header::Entered, {layer.str()});
        };
        auto finish = [&](ArrayRef<Tensor> outputs) {
          for (const Tensor &output : outputs)
            sendRecord(send, Header::Output, {.value = output});
          sendRecord(send, Header::CallEnded, {});
        };
        runHosted(*this, file, calls,
                  traces ? Hooks{observe, enter, finish} : Hooks{.finish = finish});
      },
      limit);
  RunResult outcome = receive(Bytes::own(std::move(child.sent)));
  if (child.failure.empty())
    outcome.failedLayer.clear();
  else
    outcome.failure = child.failure + complaintsIn(child.log);
  return outcome;
}

std::string LiteRt::defect() const {
  const Tensor input = Tensor::ofDoubles(DType::F32, 2, {1, 2});
  const RunResult outcome = run(identityModel(), Call{nn::kDefaultSignature.str(), {input}}, false,
                                std::chrono::seconds(30));
  if (!outcome.failure.empty())
    return outcome.failure;
  return outcome.outputs.size() == 1 && outcome.outputs[0][0].raw() == input.raw()
             ? ""
             : "it gives wrong results";
}

} // namespace lathe::tfl
