#include "Quantize/Statistics.h"

#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/FormerNames.h"
#include "Dialect/NN/IR/Module.h"
#include "Quantize/Graph.h"
#include "Quantize/VersionedJson.h"

namespace lathe::quant {
namespace {

namespace json = llvm::json;

constexpr llvm::StringLiteral kFormat = "lathe-statistics";
constexpr int64_t kVersion = 2;

json::Object summaryAsJson(const Summary &summary) {
  json::Object object{{"samples", summary.samples},
                      {"low", summary.low},
                      {"high", summary.high},
                      {"least_peak", summary.leastPeak},
                      {"bins", json::Array(llvm::make_first_range(summary.bins))},
                      {"counts", json::Array(llvm::make_second_range(summary.bins))}};
  if (const Channels &channels = summary.channels; channels.size() > 0)
    object["channels"] = json::Object{
        {"shape", json::Array(summary.shape)}, {"rows", channels.rows},
        {"lows", json::Array(channels.lows)},  {"highs", json::Array(channels.highs)},
        {"sums", json::Array(channels.sums)},  {"squares", json::Array(channels.squares)}};
  return object;
}

template <typename T>
T numberIn(const json::Value *value, StringRef key) {
  const double limit = std::is_integral_v<T> ? INT32_MAX : std::numeric_limits<T>::max();
  const std::optional<double> number = value ? value->getAsNumber() : std::nullopt;
  LATHE_REQUIRE(number && std::abs(*number) <= limit, quote(key), " is missing or out of range");
  return static_cast<T>(*number);
}

template <typename T>
std::vector<T> listIn(const json::Object &object, StringRef key) {
  const json::Array *array = object.getArray(key);
  LATHE_REQUIRE(array, quote(key), " is missing");
  std::vector<T> numbers;
  for (const json::Value &value : *array)
    numbers.push_back(numberIn<T>(&value, key));
  return numbers;
}

Summary parseSummary(const json::Object *object) {
  LATHE_REQUIRE(object, "it is damaged");
  auto real = [&](StringRef key) { return numberIn<float>(object->get(key), key); };
  Summary summary{numberIn<int64_t>(object->get("samples"), "samples"), real("low"), real("high"),
                  real("least_peak")};
  const auto bins = listIn<int32_t>(*object, "bins");
  const auto counts = listIn<double>(*object, "counts");
  LATHE_REQUIRE(bins.size() == counts.size() && !summary.empty() && summary.samples > 0,
                "it is damaged");
  for (auto [bin, count] : llvm::zip(bins, counts)) {
    LATHE_REQUIRE(bin >= 0 && bin < kBinCount && std::isfinite(centreOfBin(bin)) && count >= 0,
                  "its histogram is damaged");
    summary.bins[bin] = count;
  }
  if (const json::Object *stored = object->getObject("channels")) {
    summary.shape = Shape(Dims(listIn<int64_t>(*stored, "shape")));
    const Channels &channels =
        summary.channels = {numberIn<double>(stored->get("rows"), "rows"),
                            listIn<float>(*stored, "lows"), listIn<float>(*stored, "highs"),
                            listIn<double>(*stored, "sums"), listIn<double>(*stored, "squares")};
    LATHE_REQUIRE(
        channels.rows >= 1 && !summary.shape.empty() && elementCount(summary.shape) > 0 &&
            llvm::all_equal({channels.size(), channels.highs.size(), channels.sums.size(),
                             channels.squares.size(), static_cast<size_t>(summary.shape.back())}),
        "its channels are damaged");
  }
  return summary;
}

Fingerprint parseFingerprint(const json::Object &object) {
  Fingerprint fingerprint;
  const json::Array *weights = object.getArray("weights");
  for (size_t i = 0; weights && i < weights->size(); ++i) {
    const json::Array *numbers = (*weights)[i].getAsArray();
    LATHE_REQUIRE(numbers && numbers->size() == 3, "'weights' is damaged");
    auto at = [&](size_t place) { return numberIn<double>(&(*numbers)[place], "weights"); };
    fingerprint.push_back({at(0), at(1), at(2)});
  }
  return fingerprint;
}

} // namespace

llvm::MapVector<Value, std::string> keysOf(ModuleOp module) {
  llvm::MapVector<Value, std::string> keys;
  for (FuncOp function : nn::signaturesOf(module)) {
    llvm::StringMap<int> seen;
    auto add = [&](Value value, StringRef layer, StringRef op) {
      const std::string stem = asJsonText(cat(function.getName(), "|", layer, "|", op));
      if (isFloat32(value))
        keys[value] = cat(stem, "|", seen[stem]++);
    };
    for (auto [argument, port] : llvm::zip(function.getArguments(), nn::inputsOf(function)))
      add(argument, port.name, "input");
    function.getBody().walk([&](Operation *op) {
      if (!nn::isConstant(op) && !op->getParentOfType<nn::CompositeOp>())
        for (const Value result : op->getResults())
          add(result, nn::layerOf(op), nn::describe(op));
    });
  }
  return keys;
}

void merge(Statistics &total, const Statistics &part) {
  for (const auto &[key, spread] : part)
    total[key].merge(spread);
}

std::string toJson(const Statistics &statistics, const Fingerprint &fingerprint) {
  json::Array weights;
  for (const WeightMoments &moments : fingerprint)
    weights.push_back(json::Array{moments.count, moments.sum, moments.norm});
  std::string text = cat("{\"format\": \"", kFormat, "\", \"version\": ", kVersion,
                         ",\n\"weights\": ", json::Value(std::move(weights)), ",\n\"tensors\": {");
  for (StringRef separator = "\n"; const auto &[key, spread] : statistics) {
    json::Array groups;
    for (const auto &[exponent, summary] : spread.byExponent)
      groups.push_back(summaryAsJson(summary));
    text += cat(std::exchange(separator, ",\n"), json::Value(key), ": ",
                json::Value(std::move(groups)));
  }
  return text + "\n}}\n";
}

Statistics parseStatistics(StringRef text, const Fingerprint &fingerprint) {
  const json::Object object = parseStored(text, kFormat, kVersion);
  LATHE_REQUIRE(!contradict(parseFingerprint(object), fingerprint),
                "they were made with other weights, perhaps those of another checkpoint; run "
                "'lathe calibrate' on this model");
  const json::Object *tensors = object.getObject("tensors");
  LATHE_REQUIRE(tensors, "'tensors' is missing");
  Statistics statistics;
  for (const auto &[key, groups] : *tensors) {
    // The op's name stands before the last bar.
    const size_t op = StringRef(key).rsplit('|').first.rfind('|');
    Spread &spread = statistics[cat(StringRef(key).take_front(op),
                                    nn::withCurrentOpNames(StringRef(key).substr(op), "|"))];
    within(cat("the tensor ", quote(key)), [&] {
      LATHE_REQUIRE(groups.getAsArray(), "it is damaged");
      for (const json::Value &group : *groups.getAsArray())
        spread.add(parseSummary(group.getAsObject()));
    });
  }
  return statistics;
}

} // namespace lathe::quant
