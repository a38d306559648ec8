#include "Target/LiteRT/Files/Description.h"

#include "Dialect/NN/IR/DeclaredRange.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Target/LiteRT/Files/Description_generated.h"
#include "Target/LiteRT/Files/Wire.h"

namespace lathe::tfl {
namespace {

using Ports = flatbuffers::Vector<flatbuffers::Offset<description::Port>>;

/// A copy that is aligned and may be changed.
class Draft {
public:
  explicit Draft(StringRef text) : bytes(text.begin(), text.end()) {
    flatbuffers::Verifier verifier(bytes.data(), bytes.size());
    if (!description::VerifyModelBuffer(verifier))
      return;
    if (const auto *graphs = description::GetModel(bytes.data())->graphs(); countOf(graphs) > 0)
      std::tie(inputs, outputs) = std::pair(graphs->Get(0)->inputs(), graphs->Get(0)->outputs());
  }

  [[nodiscard]] std::string text() const { return {bytes.begin(), bytes.end()}; }

  /// Null if they are not described.
  const Ports *inputs = nullptr, *outputs = nullptr;

private:
  std::vector<uint8_t> bytes;
};

/// For each channel of an image, the numbers that the pixels 0 and 255 become. Empty for any other
/// input.
SmallVector<Interval> pixelRangesOf(const description::Port &port) {
  SmallVector<Interval> ranges;
  if (!port.content() || port.content()->kind_type() != description::Kind::Image)
    return ranges;
  for (size_t i = 0; i < countOf(port.steps()); ++i)
    if (const auto *step = port.steps()->Get(i)->processing_as_Normalization();
        step && step->mean() && step->deviation())
      for (auto [mean, deviation] : llvm::zip(*step->mean(), *step->deviation()))
        ranges.push_back({-mean / deviation, (UINT8_MAX - mean) / deviation});
  return ranges;
}

/// The libraries copy pixels into a uint8 input as they are.
bool takesPixels(const kernels::Quantization &numbers, Interval range) {
  auto levelOf = [&](float x) {
    return x / numbers.scale() + static_cast<float>(numbers.zeroPoint());
  };
  return std::abs(levelOf(range.low)) < 0.51 && std::abs(levelOf(range.high) - UINT8_MAX) < 0.51;
}

/// Bounds are given in the stored numbers.
void convertBounds(const description::Port &port, Type type) {
  const kernels::Quantization numbers = nn::quantizationOf(type);
  for (const auto *bounds : {port.bounds() ? port.bounds()->lowest() : nullptr,
                             port.bounds() ? port.bounds()->highest() : nullptr})
    for (size_t i = 0; i < countOf(bounds); ++i) {
      const double level = std::floor(bounds->Get(i) / numbers.scale() + 0.499) +
                           static_cast<double>(numbers.zeroPoint());
      const_cast<flatbuffers::Vector<float> *>(bounds)->Mutate(
          i, static_cast<float>(std::clamp(level, static_cast<double>(numbers.low),
                                           static_cast<double>(numbers.high))));
    }
}

} // namespace

void declarePixelRanges(StringRef description, FuncOp signature) {
  const Draft draft(description);
  for (size_t i = 0; i < std::min<size_t>(countOf(draft.inputs), signature.getNumArguments()); ++i)
    if (const SmallVector<Interval> ranges = pixelRangesOf(*draft.inputs->Get(i));
        !ranges.empty() && llvm::all_equal(ranges) && std::isfinite(ranges[0].high - ranges[0].low))
      nn::declareRange(signature, i, ranges[0]);
}

std::string withoutPorts(StringRef description, bool dropsInputs, bool dropsOutputs) {
  const Draft draft(description);
  // A vector begins with its length.
  for (const Ports *ports :
       {dropsInputs ? draft.inputs : nullptr, dropsOutputs ? draft.outputs : nullptr})
    if (ports)
      flatbuffers::WriteScalar<flatbuffers::uoffset_t>(const_cast<Ports *>(ports), 0);
  return draft.text();
}

std::string describingPortsOf(FuncOp signature, mlir::FunctionType source, StringRef description) {
  const Draft draft(description);
  auto correct = [](const Ports *described, ArrayRef<nn::Port> ports, mlir::TypeRange before,
                    bool areInputs) {
    for (size_t i = 0; i < std::min({countOf(described), ports.size(), before.size()}); ++i) {
      const Type type = ports[i].type;
      if (!nn::isQuantized(type) || nn::findDType(before[i]) != DType::F32)
        continue;
      if (areInputs && nn::dtypeOf(type) == DType::U8)
        for (const Interval range : pixelRangesOf(*described->Get(i)))
          LATHE_REQUIRE(takesPixels(nn::quantizationOf(type), range),
                        "apps copy pixels into a uint8 input as they are, but no one scale stands "
                        "for the normalization in the metadata of ",
                        quote(ports[i].name), "; keep it float with --input-type float");
      convertBounds(*described->Get(i), type);
    }
  };
  correct(draft.inputs, nn::inputsOf(signature), source.getInputs(), true);
  correct(draft.outputs, nn::outputsOf(signature), source.getResults(), false);
  return draft.text();
}

} // namespace lathe::tfl
