#include "Support/Suggest.h"

#include "Support/Text.h"

namespace lathe {

std::string suggestion(StringRef typed, ArrayRef<std::string> names) {
  const size_t length = typed.ltrim('-').size();
  const std::string *closest = nullptr;
  auto least = static_cast<unsigned>(std::clamp<size_t>((length + 1) / 3, 1, 4)) + 1;
  for (const std::string &name : names) {
    unsigned distance = typed.edit_distance_insensitive(name, true, least);
    // A name that was cut short is as good as the worst slip.
    if (!closest && length >= 4 && StringRef(name).starts_with_insensitive(typed))
      distance = std::min(distance, least - 1);
    if (distance < least && distance < length) {
      least = distance;
      closest = &name;
    }
  }
  return closest ? cat("; did you mean ", quote(*closest), "?") : "";
}

} // namespace lathe
