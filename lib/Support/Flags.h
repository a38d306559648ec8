// Options as table rows, so that the command line and the APIs take the same ones.
#pragma once

#include "Support/Error.h"

#include <functional>
#include <vector>

namespace lathe {

struct Flag {
  /// "--input-shape"; without dashes, a positional argument.
  std::string name;
  /// How the help calls the value; empty for a switch, which takes none.
  std::string valueName;
  std::string help;
  /// Stores one value, or throws a usage error.
  std::function<void(StringRef)> take;
  /// All the values that it takes, if they are few.
  std::vector<std::string> choices;
  bool repeats = false;
  bool required = false;
};
using Flags = std::vector<Flag>;

[[noreturn]] void misuse(const std::string &message);

Flag switchFlag(StringRef name, StringRef help, std::function<void()> set);
Flag textFlag(StringRef name, StringRef valueName, StringRef help, std::string &text);
/// May repeat.
Flag listFlag(StringRef name, StringRef valueName, StringRef help, std::vector<std::string> &list);
/// May repeat, and takes "a,b".
Flag namesFlag(StringRef name, StringRef help, std::vector<std::string> &names);
Flag numberFlag(StringRef name, StringRef valueName, StringRef help,
                std::function<void(double)> set, double least = 0);
Flag countFlag(StringRef name, StringRef help, std::function<void(int64_t)> set, int64_t least = 0,
               int64_t most = INT64_MAX);
Flag choiceFlag(StringRef name, StringRef help, std::vector<std::string> choices,
                std::function<void(size_t)> set);
/// `choices` names the values of an enum, in their order.
template <typename Enum, typename Field>
Flag enumFlag(StringRef name, StringRef help, std::vector<std::string> choices, Field &target) {
  return choiceFlag(name, help, std::move(choices),
                    [&target](size_t index) { target = static_cast<Enum>(index); });
}
Flag required(Flag flag);

/// Throws a usage error, with a suggestion, if there is none of exactly that name.
const Flag &findFlag(const Flags &flags, StringRef name);
/// Gives `value` to the flag called `name`, such as "--min-sqnr" or "min_sqnr". A switch takes "",
/// "true" or "false".
void setFlag(const Flags &flags, StringRef name, StringRef value);

} // namespace lathe
