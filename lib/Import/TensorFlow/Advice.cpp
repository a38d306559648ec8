#include "Dialect/NN/IR/CoreOps.h"
#include "Import/Cuts.h"
#include "Import/Importer.h"
#include "Import/TensorFlow/TensorFlow.h"
#include "llvm/Support/Regex.h"

namespace lathe::tf {
namespace {

struct Advice {
  /// A regular expression for the ops' names.
  const char *ops;
  const char *text;
  /// Whether the op's own results are what the app should feed.
  bool cutsHere = false;
};

constexpr auto kAdvice = std::to_array<Advice>({
    {"^(Parse|DecodeCSV|DecodeRaw|DecodeProto|DecodeJSON|Deserialize)",
     "parse in the app, and name the parsed tensors with --inputs", true},
    {"^(Decode|ExtractJpegShape)", "decode in the app, and name the decoded tensor with --inputs",
     true},
    {"^(Encode|Serialize|AsString)",
     "format the result in the app, and name the tensor before it with --outputs"},
    {"^LookupTableExport",
     "the order of a table's entries is not defined; look its keys up instead"},
    {"^State(less|ful).*(Gamma|Poisson|Binomial|Parameterized)|^Random(Gamma|Poisson)",
     "draw these numbers in the app, and name this op's result with --inputs"},
    {"File|Reader|^(Save|Restore)",
     "a model cannot use files; do that in the app, and cut with --inputs or --outputs"},
    {"String|Regex|Unicode|^Substr|Join$|Tokenize|^(Sparse|Ragged)Cross|SetOperation|^SetSize",
     "LiteRT has no builtins for text; handle it in the app, and name the ids with --inputs"},
    {"PyFunc",
     "it calls Python, which the file does not hold; write that step with TensorFlow ops"},
    {"Queue|Iterator|Dataset", "feed the model directly: name this op's results with --inputs",
     true},
    {"Summary", "export the model without its summaries, or choose results with --outputs"},
    {"^(Collective|Nccl|TPU|CrossReplica)",
     "export the model for one device, outside any strategy"},
    {"^Cudnn", "export the model without cuDNN: on a CPU, or with use_cudnn=False"},
    {"", "--op-library can define it (see docs/op-libraries.md), and --allow-flex or "
         "--allow-custom-ops keeps it for a runtime that has its kernel"},
});

} // namespace

void adviseOnUnknownOps(ModuleOp module) {
  module.walk([](nn::OpaqueOp op) {
    if (!op->hasAttr(nn::kSourceSettings))
      return;
    const Advice *advice = llvm::find_if(kAdvice, [&](const Advice &row) {
      return StringRef(row.ops).empty() || llvm::Regex(row.ops).match(op.getSource());
    });
    const std::string cut = advice->cutsHere ? nn::cutAt(op) : "";
    op.setReason(cat(op.getReason().value_or(""), "; ", advice->text,
                     cut.empty() ? "" : ", as in --inputs " + quote(cut)));
  });
}

} // namespace lathe::tf
