#include "lathe/Help.h"

#include "llvm/ADT/StringExtras.h"

namespace lathe::cli {
namespace {

constexpr std::pair<llvm::StringLiteral, llvm::StringLiteral> kExamples[] = {
    {"", "convert my_model -o model.tflite"},
    {"", "inspect model.tflite"},
    {"", "convert --help"},
    {"convert", "convert my_model -o model.tflite --report report.html"},
    {"convert", "convert my_model -o int8.tflite --quantize int8 --calibration samples.npz"},
    {"convert", "convert graph.pb -o model.tflite --outputs logits --input-shape x=1,224,224,3"},
    {"convert", "convert model.tflite -o model.mlir --to stablehlo"},
    {"convert", "convert --saved_model_dir=my_model --output_file=as_tflite_convert.tflite"},
    {"calibrate", "calibrate my_model -o statistics.json --calibration samples.npz"},
    {"run", "run model.tflite --data in.npz -o out.npz"},
    {"verify", "verify my_model model.tflite --data in.npz"},
    {"inspect", "inspect my_model --json"},
    {"grad", "grad my_model --of logits --wrt image -o gradients.tflite --check"},
    {"bench", "bench model.tflite --threads 1 --trace trace.json"},
    {"completion", "completion bash > ~/.local/share/bash-completion/completions/lathe"},
    {"completion", "completion fish > ~/.config/fish/completions/lathe.fish"},
};

bool isPositional(const Flag &flag) { return !flag.name.starts_with("-"); }

/// Where it offers nothing, bash completes file names.
std::string bashScript(const Verbs &verbs) {
  std::vector<std::string> names;
  std::string values;
  std::string flags;
  for (const auto &verb : verbs) {
    names.emplace_back(verb->name);
    std::vector<std::string> words{"--help"};
    for (const Flag &flag : verb->flags) {
      if (!isPositional(flag))
        words.push_back(flag.name);
      if (!flag.choices.empty())
        values += cat("    ", verb->name, ",", isPositional(flag) ? verb->name : flag.name,
                      ") words='", llvm::join(flag.choices, " "), "' ;;\n");
    }
    flags += cat("    ", verb->name, ",*,-*) words='", llvm::join(words, " "), "' ;;\n");
  }
  return cat(R"sh(_lathe() {
  local typed=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD-1]} words=
  [[ $typed == = ]] && typed=
  [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD-2]}
  case ${COMP_WORDS[1]},$before in
)sh",
             values, "  esac\n  case ${COMP_WORDS[1]},$before,$typed in\n", flags,
             "  esac\n  ((COMP_CWORD == 1)) && words='", llvm::join(names, " "),
             R"sh( --help --version'
  COMPREPLY=($(compgen -W "$words" -- "$typed"))
}
complete -o default -F _lathe lathe
)sh");
}

std::string fishText(StringRef text) {
  return cat("'", llvm::join(llvm::split(text, '\''), "\\'"), "'");
}

std::string fishScript(const Verbs &verbs) {
  std::string script;
  for (const auto &verb : verbs) {
    script += cat("complete -c lathe -f -n __fish_use_subcommand -a ", verb->name, " -d ",
                  fishText(verb->summary), "\n");
    for (const Flag &flag : verb->flags) {
      if (isPositional(flag) && flag.choices.empty())
        continue;
      script += cat("complete -c lathe -n '__fish_seen_subcommand_from ", verb->name, "'",
                    isPositional(flag) ? "" : " -l " + flag.name.substr(2));
      if (!flag.choices.empty())
        script += " -x -a " + fishText(llvm::join(flag.choices, " "));
      else if (!flag.valueName.empty())
        script += " -r";
      script += cat(" -d ", fishText(flag.help), "\n");
    }
  }
  return script;
}

class Completion : public Verb {
public:
  explicit Completion(const Verbs &verbs)
      : Verb("completion", "Print a script that completes commands in a shell"), verbs(verbs) {
    flags = {required(enumFlag<Shell>("SHELL", "The shell", {"bash", "zsh", "fish"}, shell))};
  }

  void run(bool) override {
    if (shell == Shell::Zsh)
      llvm::outs() << "autoload -Uz compinit bashcompinit\n"
                      "(( $+functions[compdef] )) || compinit\nbashcompinit\n";
    llvm::outs() << (shell == Shell::Fish ? fishScript(verbs) : bashScript(verbs));
  }

private:
  enum class Shell : uint8_t { Bash, Zsh, Fish } shell = Shell::Bash;
  const Verbs &verbs;
};

} // namespace

std::string examplesOf(StringRef verb) {
  std::string text = "Examples:";
  for (const auto &[owner, example] : kExamples)
    if (owner == verb)
      text += cat("\n  lathe ", example);
  return text;
}

std::unique_ptr<Verb> completionVerb(const Verbs &verbs) {
  return std::make_unique<Completion>(verbs);
}

} // namespace lathe::cli
