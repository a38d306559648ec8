// Lists of variants: of lists, of optionals, or of the rows of a ragged tensor. Each is a record
// with a plain list for each field of its items. A vector of variants is held alike.
#pragma once

#include "Import/TensorFlow/Lowering/Records.h"

namespace lathe::tf {

/// The field that only such a list has.
constexpr const char *kLength = "length";
/// Before the fields of a ragged tensor that stands for the list of its rows.
constexpr llvm::StringLiteral kWholeBatch = "batch/";
/// Before the plain list of a tensor field.
constexpr llvm::StringLiteral kItems = "items/";

Value makeVariantList(nn::Builder &b, Value length);
Value variantListLength(Value list);
Value readVariant(nn::Builder &b, Value list, Value index);
/// The list then has `length` items.
Value writeVariant(nn::Builder &b, Value list, Value length, Value index, Value item);
Value withLength(nn::Builder &b, Value list, Value length);
/// The int32 sizes of a scalar or a vector of variants.
Value shapeOfRecord(nn::Builder &b, Value variants);

/// One row of a ragged tensor.
Record raggedRow(nn::Builder &b, const Record &whole, Value index);
/// The sum of the gradients of a ragged tensor's rows.
Value sumOfRaggedRows(nn::Builder &b, ValueRange lists);
/// Builds one iteration of the loop `n`. LiteRT fails on many tensors that turn out to be empty, so
/// for a ragged row that the body reads, a branch has a copy of the body that knows it to be.
nn::Values iterateOverRows(nn::Builder &b, nn::Node &n, ValueRange values,
                           function_ref<nn::Values(ValueRange)> body);

} // namespace lathe::tf
