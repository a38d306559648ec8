# The JIT's compiler, as a module that `lathe` and the library load when they first need it.
add_library(LatheJitModule MODULE tools/lathe-jit.cpp)
llvm_map_components_to_libnames(code_generator nativecodegen runtimedyld frontendopenmp passes)
target_link_libraries(LatheJitModule PRIVATE
  MLIRParser MLIRMathTransforms MLIRVectorTransforms MLIRArithToLLVM MLIRControlFlowToLLVM
  MLIRFuncToLLVM MLIRMathToLLVM MLIRSCFToControlFlow MLIRVectorToLLVM
  MLIRBuiltinToLLVMIRTranslation MLIRLLVMToLLVMIRTranslation ${code_generator})
set(exports ${PROJECT_SOURCE_DIR}/lib/API/Exports.map)
set_target_properties(LatheJitModule PROPERTIES
  OUTPUT_NAME lathe-jit LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib LINK_DEPENDS ${exports}
  LINK_OPTIONS "-fuse-ld=lld;-Wl,--gc-sections,-s,-z,defs,--version-script=${exports}")
install(TARGETS LatheJitModule LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
