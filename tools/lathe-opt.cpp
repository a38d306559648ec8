#include "Driver/Convert.h"
#include "TFLite/Operators.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  lathe::registerDialects(registry);
  // A pass may make ops of any of our dialects.
  registry.addExtension(+[](mlir::MLIRContext *context, mlir::func::FuncDialect *) {
    context->loadDialect<lathe::nn::NNDialect, lathe::tfl::TFLDialect>();
  });
  lathe::registerPasses();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Runs Tensorlathe's passes on MLIR text\n", registry));
}
