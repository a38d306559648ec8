#include "Pipeline/OpsPage.h"
#include "Pipeline/Pipeline.h"
#include "Pipeline/Registry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  if (argc == 2 && llvm::StringRef(argv[1]) == "--print-ops-page") {
    llvm::outs() << lathe::opsPage();
    return 0;
  }
  mlir::DialectRegistry registry;
  lathe::registerDialects(registry);
  // A pass may make ops of any of our dialects.
  registry.addExtension(+[](mlir::MLIRContext *context, mlir::func::FuncDialect *) {
    context->loadAllAvailableDialects();
  });
  lathe::registerPasses();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Runs Tensorlathe's passes on MLIR text\n", registry));
}
