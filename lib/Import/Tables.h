// A hash table is two variables, one of keys and one of values. So it is frozen like any other.
#pragma once

#include "Import/Node.h"

namespace lathe::nn {

/// What the names of the two variables add to the table's.
constexpr llvm::StringLiteral kKeysSuffix = "/keys";
constexpr llvm::StringLiteral kValuesSuffix = "/values";

/// A vector of keys, and a row of values for each.
struct Columns {
  Value keys, values;
};

/// `value` describes what one key stands for. The handle's further attributes go to its reads.
Value makeTableHandle(Builder &b, StringRef name, DType keys,
                      const std::optional<Spec> &value = {});
/// Throws if the handle does not say.
Spec tableValueOf(Value handle);
Columns readTable(Builder &b, Value handle);
/// Keys of any shape, and their values, as the table would hold them.
Columns columnsOf(Builder &b, Value handle, Value keys, Value values);
void fillTable(Builder &b, Value handle, Value keys, Value values);

/// (table, keys, values)
Values lowerTableImport(Builder &b, Node &n);
/// (table, keys, default)
Values lowerTableFind(Builder &b, Node &n);
/// (table), as an int64 scalar.
Values lowerTableSize(Builder &b, Node &n);

} // namespace lathe::nn
