// While a model is imported, a variant that is no plain list is a record of tensors and plain
// lists. Branches and loops carry its fields, and import leaves no record behind.
#pragma once

#include "Import/Node.h"

#include <map>

namespace lathe::tf {

using Record = std::map<std::string, Value>;

bool isRecord(Value value);
/// A tensor or a plain list is a record of one field, whose name says what it is.
Record recordOf(Value value);
/// The reverse.
Value pack(nn::Builder &b, const Record &record);
/// The name of the field that a plain list becomes.
std::string listField(DType dtype);
/// Whether a field is one that a tensor became.
bool isTensorField(StringRef name);

/// The fields whose names start with `prefix`, without it.
Record fieldsUnder(const Record &record, StringRef prefix);
void addUnder(Record &record, StringRef prefix, const Record &fields);

/// Throws if a record is an output of a signature.
void refuseRecordOutputs(ModuleOp module);

/// As the importer's own. A field that one path lacks is zeros, or an empty list, there.
nn::Values branchWithRecords(nn::Builder &b, nn::Node &n, Value condition,
                             function_ref<nn::Values()> then, function_ref<nn::Values()> otherwise);
nn::Values loopWithRecords(nn::Builder &b, nn::Node &n, function_ref<Value(ValueRange)> condition,
                           function_ref<nn::Values(ValueRange)> body);

} // namespace lathe::tf
