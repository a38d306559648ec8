#pragma once

#include "API/Bridge.h"
#include "Pipeline/Convert.h"
#include "lathe/Convert.h"

namespace lathe::api {

/// Gives `options` to `flags`, which refer to `job`, and converts.
v1::ConvertReport runConversion(const ConvertOptions &job, Flags flags, const v1::Options &options);

} // namespace lathe::api
