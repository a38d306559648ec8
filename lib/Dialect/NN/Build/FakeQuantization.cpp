#include "Dialect/NN/Build/FakeQuantization.h"

#include "Dialect/NN/IR/CoreOps.h"

namespace lathe::nn {
namespace {

constexpr llvm::StringLiteral kSource = "nn.fake_quantize";
constexpr llvm::StringLiteral kLast = "last_level";

} // namespace

Value fakeQuantize(Builder &b, Value x, const TrainedGrid &grid, ValueRange parameters,
                   function_ref<Value(Builder &, ValueRange)> round) {
  Values inputs{x, grid.scale, grid.zero};
  llvm::append_range(inputs, parameters);
  auto body = std::make_unique<mlir::Block>();
  for (const Value input : inputs)
    body->addArgument(input.getType(), b.location);
  Values arguments(body->getArgument(0));
  llvm::append_range(arguments, body->getArguments().drop_front(3));
  mlir::OpBuilder ops(b.ops.getContext());
  ops.setInsertionPointToEnd(body.get());
  Builder inside(ops, b.location);
  const Value rounded = round(inside, arguments);
  YieldOp::create(ops, b.location, rounded);
  auto op = CompositeOp::create(b.ops, b.location, rounded.getType(), inputs, kSource,
                                ops.getDictionaryAttr({{kLast, ops.getI64IntegerAttr(grid.last)}}));
  op.getBody().push_back(body.release());
  return op.getResult(0);
}

std::optional<TrainedGrid> trainedGridOf(Operation *op) {
  auto composite = dyn_cast_or_null<CompositeOp>(op);
  if (!composite || composite.getSource() != kSource || op->getNumOperands() < 3)
    return std::nullopt;
  auto last = composite.getSettings().getAs<mlir::IntegerAttr>(kLast);
  return TrainedGrid{op->getOperand(1), op->getOperand(2), last ? last.getInt() : 0};
}

void openFakeQuantization(ModuleOp module, function_ref<bool(Operation *)> keeps) {
  module.walk([&](CompositeOp op) {
    if (trainedGridOf(op) && !(keeps && keeps(op)))
      openComposite(op);
  });
}

void openComposite(CompositeOp op) {
  mlir::Block &body = op.getBody().front();
  for (auto [argument, input] : llvm::zip(body.getArguments(), op.getInputs()))
    argument.replaceAllUsesWith(input);
  op->replaceAllUsesWith(body.back().getOperands());
  body.back().erase();
  op->getBlock()->getOperations().splice(op->getIterator(), body.getOperations());
  op.erase();
}

} // namespace lathe::nn
