// liblathe-jit.so: MLIR's vector dialect to machine code. It is apart from the rest because LLVM's
// code generator is several times their size, and would slow every start.
#include "Runtime/Jit/Module.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ExecutionEngine/RuntimeDyld.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

namespace {

using namespace mlir;

std::unique_ptr<llvm::Module> lower(const char *source, llvm::LLVMContext &llvmContext) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context
      .loadDialect<arith::ArithDialect, cf::ControlFlowDialect, func::FuncDialect,
                   LLVM::LLVMDialect, math::MathDialect, scf::SCFDialect, vector::VectorDialect>();
  registerBuiltinDialectTranslation(context);
  registerLLVMDialectTranslation(context);
  const ScopedDiagnosticHandler quiet(&context, [](Diagnostic &) {});
  const OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(source, &context);
  if (!module)
    return nullptr;

  RewritePatternSet expansions(&context);
  populateMathPolynomialApproximationPatterns(
      expansions, [](StringRef name) { return name == "math.exp" || name == "math.tanh"; });
  vector::populateVectorMaskMaterializationPatterns(expansions, true);
  LLVMTypeConverter types(&context);
  RewritePatternSet conversions(&context);
  populateSCFToControlFlowConversionPatterns(conversions);
  populateVectorToLLVMConversionPatterns(types, conversions, /*reassociateFPReductions=*/true);
  populateMathToLLVMConversionPatterns(types, conversions);
  arith::populateArithToLLVMConversionPatterns(types, conversions);
  cf::populateControlFlowToLLVMConversionPatterns(types, conversions);
  populateFuncToLLVMConversionPatterns(types, conversions);
  LLVMConversionTarget target(context);
  target.addLegalOp<ModuleOp>();
  if (failed(applyPatternsGreedily(*module, std::move(expansions))) ||
      failed(applyFullConversion(*module, target, std::move(conversions))))
    return nullptr;
  SmallVector<UnrealizedConversionCastOp> casts;
  module.get().walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return translateModuleToLLVMIR(*module, llvmContext);
}

bool emitObject(llvm::Module &module, const char *cpu, const char *features,
                llvm::SmallVectorImpl<char> &object) {
  static const bool isReady =
      !llvm::InitializeNativeTarget() && !llvm::InitializeNativeTargetAsmPrinter();
  const llvm::Triple triple(llvm::sys::getProcessTriple());
  std::string error;
  const llvm::Target *target =
      isReady ? llvm::TargetRegistry::lookupTarget(triple, error) : nullptr;
  if (!target)
    return false;
  const std::unique_ptr<llvm::TargetMachine> machine(target->createTargetMachine(
      triple, cpu, features, {}, llvm::Reloc::PIC_, llvm::CodeModel::Small));
  module.setTargetTriple(triple);
  module.setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : module)
    function.setDoesNotThrow();
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile))
    return false;
  passes.run(module);
  return true;
}

/// Links the sections into one image. They refer to each other by distance, so it can be moved.
class Image : public llvm::RuntimeDyld::MemoryManager, public llvm::LegacyJITSymbolResolver {
public:
  static constexpr size_t kPage = 4096;

  explicit Image(size_t room) : memory(room + kPage) {}

  uint8_t *allocateCodeSection(uintptr_t size, unsigned alignment, unsigned, StringRef) override {
    const size_t offset = llvm::alignTo(used, std::max(alignment, 1U));
    used = offset + size;
    return start() + offset;
  }
  uint8_t *allocateDataSection(uintptr_t size, unsigned alignment, unsigned id, StringRef name,
                               bool) override {
    return allocateCodeSection(size, alignment, id, name);
  }
  void registerEHFrames(uint8_t *, uint64_t, size_t) override {}
  void deregisterEHFrames() override {}
  bool finalizeMemory(std::string *) override { return false; }
  llvm::JITSymbol findSymbol(const std::string &) override { return nullptr; }
  llvm::JITSymbol findSymbolInLogicalDylib(const std::string &) override { return nullptr; }

  uint8_t *start() {
    return reinterpret_cast<uint8_t *>(llvm::alignAddr(memory.data(), llvm::Align(kPage)));
  }

  size_t used = 0;

private:
  std::vector<uint8_t> memory;
};

/// False if the code would call the C library, as on a CPU without a fused multiply-add.
bool standsAlone(const llvm::object::ObjectFile &file) {
  return llvm::none_of(file.symbols(), [](const llvm::object::SymbolRef &symbol) {
    const std::optional<uint32_t> flags = llvm::expectedToOptional(symbol.getFlags());
    return !flags || (*flags & llvm::object::SymbolRef::SF_Undefined);
  });
}

} // namespace

void lathe_jit_compile_v1(const char *source, const char *cpu, const char *features,
                          void (*take)(void *, const char *, size_t, uint32_t), void *context) {
  llvm::LLVMContext llvmContext;
  const std::unique_ptr<llvm::Module> module = lower(source, llvmContext);
  llvm::SmallString<0> object;
  if (!module || !emitObject(*module, cpu, features, object))
    return;
  const auto file = llvm::expectedToOptional(
      llvm::object::ObjectFile::createObjectFile({object.str(), "cluster"}));
  if (!file || !standsAlone(**file))
    return;
  // The object also holds the relocations, each larger than any stub that it could need.
  Image image(2 * object.size() + Image::kPage);
  llvm::RuntimeDyld linker(image, image);
  linker.loadObject(**file);
  linker.resolveRelocations();
  auto *const entry = static_cast<uint8_t *>(linker.getSymbolLocalAddress("cluster"));
  if (!linker.hasError() && entry)
    take(context, reinterpret_cast<const char *>(image.start()), image.used, entry - image.start());
}
