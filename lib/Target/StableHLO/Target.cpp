#include "Target/StableHLO/StableHLO.h"

namespace lathe::hlo {
namespace {

/// The binary form that a name such as "model.mlirbc" asks for.
std::optional<FileForm> formOf(StringRef path) {
  if (path.ends_with(".mlirbc"))
    return FileForm::Artifact;
  return path.ends_with(".jax") ? std::optional(FileForm::Exported) : std::nullopt;
}

class StableHloTarget : public Target {
public:
  [[nodiscard]] StringRef name() const override { return "stablehlo"; }

  Flags flags() override {
    return {enumFlag<FileForm>("--stablehlo-form",
                               "How StableHLO is stored (default: by the output's name)",
                               {"text", "artifact", "exported"}, form),
            enumFlag<QuantizedTypes>(
                "--quantized-types",
                "Quantized types in StableHLO, or plain integer arithmetic (default: keep)",
                {"keep", "integer"}, types)};
  }

  [[nodiscard]] bool claims(StringRef output) const override { return formOf(output).has_value(); }

  void check(const Request &request) const override {
    if ((form || types) && request.target != name())
      misuse("--stablehlo-form and --quantized-types are for --to stablehlo");
  }

  [[nodiscard]] nn::TargetRules quantizerRules() const override { return rulesForQuantizer(); }
  [[nodiscard]] bool keepsRoundings() const override { return false; }

  [[nodiscard]] nn::Passes passes(bool) const override {
    return {{"nn-legalize-stablehlo", "Rewrite what StableHLO does not take",
             [this](ModuleOp module) { legalize(module, types.value_or(QuantizedTypes::Keep)); }}};
  }

  [[nodiscard]] Written write(ModuleOp module, const Output &output) const override {
    const FileForm chosen = form.value_or(formOf(output.name).value_or(FileForm::Text));
    return {hlo::write(module, {chosen, types.value_or(QuantizedTypes::Keep)}, output.file)};
  }

  [[nodiscard]] mlir::OwningOpRef<ModuleOp> readBack(MLIRContext *context,
                                                     const Bytes &file) const override {
    return importFile(context, file, {});
  }

private:
  std::optional<FileForm> form;
  std::optional<QuantizedTypes> types;
};

} // namespace

Reader reader() {
  return {"StableHLO",
          [](const ModelFile &file) {
            return !file.isInFolder &&
                   (isStableHloBinary(file.content.view) || isStableHloText(file.content.view));
          },
          [](MLIRContext *context, const ModelFile &file, const nn::Selection &selection,
             LoadedModel &model) { model.module = importFile(context, file.content, selection); }};
}

std::unique_ptr<Target> target() { return std::make_unique<StableHloTarget>(); }

} // namespace lathe::hlo
