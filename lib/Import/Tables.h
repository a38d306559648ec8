// A hash table is two variables, one of keys and one of values. So it is frozen like any other.
#pragma once

#include "Import/Node.h"

namespace lathe::nn {

Value makeTableHandle(Builder &b, StringRef name, DType keys);
void fillTable(Builder &b, Value handle, Value keys, Value values);

/// (table, keys, values)
Values lowerTableImport(Builder &b, Node &n);
/// (table, keys, default)
Values lowerTableFind(Builder &b, Node &n);
/// (table), as an int64 scalar.
Values lowerTableSize(Builder &b, Node &n);

} // namespace lathe::nn
