#include "Report/Trace.h"

#include "Report/Json.h"

namespace lathe {

std::string chromeTrace(ArrayRef<nn::Event> events) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  json::Array list;
  for (const auto &[layer, op, start, duration] : events)
    list.push_back(json::Object{{"name", asText(op)},
                                {"args", json::Object{{"layer", asText(layer)}}},
                                {"ph", "X"},
                                {"ts", Microseconds(start).count()},
                                {"dur", Microseconds(duration).count()},
                                {"pid", 0},
                                {"tid", 0}});
  return cat(json::Value(json::Object{{"traceEvents", std::move(list)}}));
}

} // namespace lathe
