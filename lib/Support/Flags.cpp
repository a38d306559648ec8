#include "Support/Flags.h"

#include "Support/Suggest.h"
#include "Support/Text.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

namespace lathe {

void misuse(const std::string &message) { throw Error(message, Error::Kind::Usage); }

Flag switchFlag(StringRef name, StringRef help, std::function<void()> set) {
  return {name.str(), "", help.str(), [name = name.str(), set = std::move(set)](StringRef value) {
            if (value.empty() || value == "true")
              set();
            else if (value != "false")
              misuse(cat(name, " takes no value, but was given ", quote(value)));
          }};
}

Flag textFlag(StringRef name, StringRef valueName, StringRef help, std::string &text) {
  return {name.str(), valueName.str(), help.str(), [&text](StringRef value) { text = value; }};
}

Flag listFlag(StringRef name, StringRef valueName, StringRef help, std::vector<std::string> &list) {
  return {.name = name.str(),
          .valueName = valueName.str(),
          .help = help.str(),
          .take = [&list](StringRef value) { list.push_back(value.str()); },
          .repeats = true};
}

Flag namesFlag(StringRef name, StringRef help, std::vector<std::string> &names) {
  Flag flag = listFlag(name, "A,B", help, names);
  flag.take = [&names](StringRef value) {
    for (const StringRef part : llvm::split(value, ','))
      if (!part.empty())
        names.push_back(part.str());
  };
  return flag;
}

Flag numberFlag(StringRef name, StringRef valueName, StringRef help,
                std::function<void(double)> set, double least) {
  return {name.str(), valueName.str(), help.str(),
          [name = name.str(), set = std::move(set), least](StringRef value) {
            double number = 0;
            if (!llvm::to_float(value, number) || value.empty() || !(number >= least))
              misuse(cat(name, " takes a number",
                         std::isfinite(least) ? " of at least " + brief(least) : "", ", not ",
                         quote(value)));
            set(number);
          }};
}

Flag countFlag(StringRef name, StringRef help, std::function<void(int64_t)> set, int64_t least,
               int64_t most) {
  return {name.str(), "N", help.str(),
          [name = name.str(), set = std::move(set), least, most](StringRef value) {
            int64_t count = 0;
            if (value.getAsInteger(10, count) || count < least || count > most)
              misuse(cat(name, " takes a whole number from ", least,
                         most == INT64_MAX ? " up" : cat(" to ", most), ", not ", quote(value)));
            set(count);
          }};
}

Flag choiceFlag(StringRef name, StringRef help, std::vector<std::string> choices,
                std::function<void(size_t)> set) {
  auto take = [name = name.str(), set = std::move(set), choices](StringRef value) {
    const auto found = llvm::find(choices, value);
    if (found == choices.end())
      misuse(cat(name, " takes one of ", quoteAll(choices, choices.size()), ", not ", quote(value),
                 suggestion(value, choices)));
    set(found - choices.begin());
  };
  return {name.str(), llvm::join(choices, "|"), help.str(), take, std::move(choices)};
}

Flag required(Flag flag) {
  flag.required = true;
  return flag;
}

const Flag &findFlag(const Flags &flags, StringRef name) {
  std::vector<std::string> names;
  for (const Flag &flag : flags) {
    if (flag.name == name)
      return flag;
    names.push_back(flag.name);
  }
  misuse(cat("there is no option ", quote(name), suggestion(name, names)));
}

void setFlag(const Flags &flags, StringRef name, StringRef value) {
  std::string spelled = cat("--", name.ltrim('-'));
  llvm::replace(spelled, '_', '-');
  findFlag(flags, spelled).take(value);
}

} // namespace lathe
