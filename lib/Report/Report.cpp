#include "Report/Report.h"

#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Report/Json.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/DialectResourceBlobManager.h"

#include <filesystem>

namespace lathe {
namespace {

constexpr llvm::StringLiteral kPage =
#include "Report/Page.inc"
    ;

/// The bits of a number that takes less than a byte in the file; else 0.
unsigned packedBits(Type type) {
  auto quantized = dyn_cast<mlir::quant::QuantizedType>(mlir::getElementTypeOrSelf(type));
  const unsigned bits = quantized ? quantized.getStorageTypeIntegralWidth() : 8;
  return bits < 8 ? bits : 0;
}

std::string dtypeName(Type type) {
  if (const unsigned bits = packedBits(type))
    return cat("int", bits);
  return nn::findDType(type) ? nameOf(nn::dtypeOf(type)).str() : "";
}

int64_t storedBytes(nn::ConstantOp constant) {
  const Spec spec = nn::specOf(constant.getType());
  const int64_t count = elementCount(spec.dims());
  if (const unsigned bits = packedBits(constant.getType()))
    return (count * bits + 7) / 8;
  if (spec.dtype != DType::String)
    return count * static_cast<int64_t>(sizeOf(spec.dtype));
  int64_t total = 0;
  const Tensor strings = nn::constantValue(constant);
  for (const std::string_view text : strings.values<std::string_view>())
    total += std::ssize(text);
  return total;
}

/// The operators of a module. A weight is no node: it counts toward the first that uses it.
class Nodes {
public:
  Nodes(ModuleOp module, const Target &target) : target(target) {
    llvm::StringMap<std::string> titles;
    for (FuncOp function : nn::signaturesOf(module))
      function.walk(
          [&](mlir::func::CallOp call) { titles[call.getCallee()] = function.getName(); });
    for (FuncOp function : module.getOps<FuncOp>()) {
      if (!function.getOps<mlir::func::CallOp>().empty())
        continue;
      graphs.push_back(asText(titles.contains(function.getName()) ? titles[function.getName()]
                                                                  : function.getName().ltrim('_')));
      for (auto [argument, port] : llvm::zip(function.getArguments(), nn::inputsOf(function))) {
        auto named = dyn_cast<mlir::NameLoc>(argument.getLoc());
        producers[argument] = add(named ? named.getName().str() : port.name, "input", argument, {});
      }
      function.getBody().walk<mlir::WalkOrder::PreOrder>([&](Operation *op) { return visit(op); });
    }
  }

  json::Array graphs;
  json::Array nodes;

private:
  const Target &target;

  bool isWeight(Operation *op) const {
    return op && (nn::isConstant(op) ||
                  (target.show(op).holdsWeight && llvm::all_of(op->getOperands(), [&](Value x) {
                     return isWeight(x.getDefiningOp());
                   })));
  }

  mlir::WalkResult visit(Operation *op) {
    if (isWeight(op) || isa<nn::YieldOp>(op))
      return mlir::WalkResult::advance();
    if (isa<mlir::func::ReturnOp>(op)) {
      for (const Value result : op->getOperands())
        add(result.getDefiningOp() ? nn::layerOf(result.getDefiningOp()) : "", "output", result,
            result);
      return mlir::WalkResult::advance();
    }
    const size_t node =
        add(layerOfTensor(nn::layerOf(op)), target.show(op).op,
            op->getNumResults() > 0 ? op->getResult(0) : Value(), op->getOperands());
    for (const Value result : op->getResults())
      producers[result] = node;
    for (mlir::Region &region : op->getRegions())
      for (const Value argument : region.getArguments())
        producers[argument] = node;
    return isa<nn::IfOp, nn::WhileOp>(op) ? mlir::WalkResult::advance() : mlir::WalkResult::skip();
  }

  size_t add(StringRef name, StringRef op, Value result, ValueRange operands) {
    json::Array from;
    int64_t bytes = 0;
    std::pair<int64_t, std::string> largest;
    SmallVector<Value> open(operands);
    std::ranges::reverse(open);
    while (!open.empty()) {
      const Value value = open.pop_back_val();
      if (const auto producer = producers.find(value); producer != producers.end()) {
        from.push_back(producer->second);
      } else if (auto constant = value.getDefiningOp<nn::ConstantOp>()) {
        auto blob = dyn_cast<mlir::DenseResourceElementsAttr>(constant.getValue());
        const int64_t size = storedBytes(constant);
        if (counted.insert(blob ? blob.getData().data() : constant.getValue().getAsOpaquePointer())
                .second)
          bytes += size;
        largest = std::max(largest, {size, dtypeName(value.getType())});
      } else if (value.getDefiningOp() && counted.insert(value.getAsOpaquePointer()).second) {
        llvm::append_range(open, value.getDefiningOp()->getOperands());
      }
    }
    const bool isTyped = result && nn::findDType(result.getType());
    const auto shape = isTyped ? nn::specOf(result).shape : std::nullopt;
    nodes.push_back(json::Object{{"name", asText(name)},
                                 {"op", asText(op)},
                                 {"graph", graphs.size() - 1},
                                 {"dtype", isTyped ? dtypeName(result.getType()) : ""},
                                 {"shape", shape ? show(*shape) : ""},
                                 {"bytes", bytes},
                                 {"stored", largest.second},
                                 {"from", std::move(from)}});
    return nodes.size() - 1;
  }

  llvm::DenseMap<Value, size_t> producers;
  llvm::DenseSet<const void *> counted;
};

json::Value finiteOrNull(std::optional<double> number) {
  return number && std::isfinite(*number) ? json::Value(*number) : nullptr;
}

json::Array layersOf(const QuantizeReport &report) {
  json::Array layers;
  for (const quant::LayerError &layer : report.layers) {
    const bool isHeldBack = layer.outcome.obstacle != quant::Outcome::Obstacle::None;
    layers.push_back(
        json::Object{{"name", asText(layer.layer)},
                     {"op", asText(layer.op)},
                     {"mode", quant::nameOf(layer.outcome.mode)},
                     {"because", isHeldBack ? quant::explain(layer.outcome.obstacle) : ""},
                     {"weights", layer.weights},
                     {"sqnr", finiteOrNull(layer.sqnr)},
                     {"added", finiteOrNull(layer.addedNoise)},
                     {"histogram", json::Array(layer.histogram)},
                     {"low", finiteOrNull(layer.range.low)},
                     {"high", finiteOrNull(layer.range.high)}});
  }
  return layers;
}

/// A report gets passed on, so it names files without their folders.
std::string fileName(StringRef path) {
  return asText(std::filesystem::path(path.rtrim('/').str()).filename().native());
}

/// A page is passed around, so it does not tell where the data is kept.
ConvertReport withoutFolders(ConvertReport report) {
  auto strip = [&](std::string &text) {
    for (const std::string &path : report.dataPaths) {
      const std::string whole = "'" + StringRef(path).rtrim('/').str();
      for (size_t at = 0; (at = text.find(whole, at)) != std::string::npos; ++at)
        text.replace(at + 1, whole.size() - 1, fileName(path));
    }
  };
  llvm::for_each(report.warnings, strip);
  if (report.quantization)
    llvm::for_each(llvm::make_second_range(report.quantization->sampleNames), strip);
  return report;
}

} // namespace

std::string htmlReport(const ConvertReport &report, ModuleOp written, const Target &target) {
  json::Object data = reportAsJson(withoutFolders(report), 0);
  data["model"] = fileName(report.model);
  data["output"] = fileName(report.output);
  if (report.quantization) {
    data["layers"] = layersOf(*report.quantization);
    data.getObject("quantization")->erase("recipe");
  }
  Nodes found(written, target);
  data["graphs"] = std::move(found.graphs);
  data["nodes"] = std::move(found.nodes);

  // With no '<' in it, no name can end the script. As a script, it may hold infinities too.
  const auto [before, after] = kPage.split("DATA_GOES_HERE");
  std::string page = before.str();
  for (const char c : cat(json::Value(std::move(data))))
    c == '<' ? page += "\\u003c" : page += c;
  return page + after.str();
}

} // namespace lathe
