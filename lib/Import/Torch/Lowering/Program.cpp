// Branches, loops, assertions, and Python's arithmetic on symbolic numbers.
#include "Import/Importer.h"
#include "Import/Lowerings.h"
#include "Import/Torch/Aliases.h"
#include "Import/Torch/Operators.h"

namespace lathe::torch {
namespace {

using namespace nn;

Values runRegion(Call &c, unsigned index, ValueRange arguments) {
  Values results = c.node.importer.inlineRegion(c.b, c.node.op->getRegion(index), arguments);
  // Symbolic ints may have any width until here.
  for (auto [result, type] :
       llvm::zip(results, c.node.op->getRegion(index).front().back().getOperandTypes()))
    result = c.b.cast(result, dtypeOf(type));
  return results;
}

Values lowerWhile(Call &c) {
  Values initial;
  for (auto [value, type] : llvm::zip(c.node.range(0), c.node.op->getOperandTypes()))
    initial.push_back(c.b.cast(value, dtypeOf(type)));
  return c.node.importer.loop(
      c.b, initial,
      [&](ValueRange now) {
        const Values holds = runRegion(c, 0, now);
        LATHE_REQUIRE(holds.size() == 1, "its condition is not one value");
        return asCondition(c.b, holds[0]);
      },
      [&](ValueRange now) { return runRegion(c, 1, now); });
}

/// The arguments in one dtype. Sizes stay int32, which targets do more with.
SmallVector<Expr, 2> numbersOf(Call &c, bool needsFloats) {
  Values given;
  DType dtype = DType::Bool;
  for (const mlir::NamedAttribute argument : c.node.op->getAttrs()) {
    const Value number = given.emplace_back(c.tensor(argument.getName()));
    const bool isSmall = std::abs(uniformValue(number).value_or(kInfinity)) <= INT32_MAX;
    const DType own = dtypeOf(number) == DType::I64 && isSmall ? DType::I32 : dtypeOf(number);
    needsFloats |= isFloat(own);
    dtype = sizeOf(own) > sizeOf(dtype) ? own : dtype;
  }
  LATHE_REQUIRE(!given.empty(), "it has no arguments");
  return llvm::map_to_vector<2>(
      given, [&](Value x) { return Expr(c.b, x).as(needsFloats ? DType::F32 : dtype); });
}

void addPythonOps(Operators &rows) {
  using enum Binary;
  for (const auto &[name, kind] :
       std::initializer_list<std::pair<StringRef, Binary>>{{"add", Add},
                                                           {"sub", Sub},
                                                           {"mul", Mul},
                                                           {"truediv", Div},
                                                           {"floordiv", FloorDiv},
                                                           {"mod", FloorMod},
                                                           {"pow", Pow},
                                                           {"sym_max", Max},
                                                           {"sym_min", Min},
                                                           {"eq", Equal},
                                                           {"ne", NotEqual},
                                                           {"lt", Less},
                                                           {"le", LessEqual},
                                                           {"gt", Greater},
                                                           {"ge", GreaterEqual},
                                                           {"and_", And},
                                                           {"or_", Or},
                                                           {"lshift", ShiftLeft},
                                                           {"rshift", ShiftRight}})
    rows.add(cat("python::", name), [kind](Call &c) -> Values {
      const SmallVector<Expr, 2> numbers = numbersOf(c, isFloat(c.working()));
      return numbers.front().apply(kind, numbers.back());
    });
  for (const auto &[name, kind] :
       std::initializer_list<std::pair<StringRef, Unary>>{{"neg", Unary::Neg},
                                                          {"abs", Unary::Abs},
                                                          {"floor", Unary::Floor},
                                                          {"ceil", Unary::Ceil},
                                                          {"round", Unary::Round},
                                                          {"sym_not", Unary::Not},
                                                          {"sym_sqrt", Unary::Sqrt},
                                                          {"_sym_sqrt", Unary::Sqrt}})
    rows.add(cat("python::", name), [kind](Call &c) -> Values {
      const Expr result = numbersOf(c, isFloat(c.working()))[0].apply(kind);
      return isInteger(c.working()) && isFloat(dtypeOf(result.value)) ? result.as(DType::I32)
                                                                      : result;
    });
  rows.add("python::pos python::sym_float",
           [](Call &c) -> Values { return numbersOf(c, false)[0]; });
  rows.add("python::sym_int python::trunc",
           [](Call &c) -> Values { return numbersOf(c, false)[0].as(DType::I32); });
}

} // namespace

void addProgramOps(Operators &rows) {
  addPythonOps(rows);
  rows.add("sym_size", [](Call &c) -> Values { return c.b.dim(c.self(), c.axis()); });
  rows.add("sym_numel", [](Call &c) -> Values { return countOf(c.b, c.self()); });
  rows.add("item _local_scalar_dense",
           [](Call &c) -> Values { return c.b.reshape(c.self(), Dims()); });
  rows.add("higher_order::cond", [](Call &c) {
    return c.node.importer.branch(
        c.b, asCondition(c.b, c.node[0]), [&] { return runRegion(c, 0, {}); },
        [&] { return runRegion(c, 1, {}); });
  });
  rows.add("higher_order::while_loop", lowerWhile);
  rows.add(kWriteThrough, [](Call &c) -> Values {
    return writeThrough(c.b, c.node[0], c.node[1], [&](Value base) {
      const Value view = c.node.importer.inlineRegion(c.b, c.node.op->getRegion(0), base)[0];
      LATHE_REQUIRE(!view.getDefiningOp<OpaqueOp>(),
                    "it writes through a view that is not supported");
      return view;
    });
  });
  rows.add(kSpoiled, [](Call &) -> Values {
    fail("it reads statistics that training has updated; call model.eval() before the export");
  });
  // These restate what the export has found of sizes and dtypes.
  rows.add(
      "_assert_tensor_metadata _assert_scalar sym_constrain_range sym_constrain_range_for_size",
      [](Call &c) -> Values {
        for (const mlir::NamedAttribute argument : c.node.op->getAttrs())
          c.has(argument.getName());
        return {};
      });
  rows.add("_assert_async", [](Call &c) -> Values {
    const StringRef message = c.text("assert_msg");
    if (const Value holds = c.self().as(DType::Bool); uniformValue(holds) != 1)
      AssertOp::create(c.b.ops, c.b.location, holds, message);
    return {};
  });
}

} // namespace lathe::torch
