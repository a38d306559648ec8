lathe_library(Support
  LINKS LLVMSupport Threads::Threads ${ARCHIVE_LIBRARY} ${BZ2_LIBRARY} ${LZMA_LIBRARY}
    ${ZSTD_LIBRARY} ${MINIZIP_LIBRARY} ZLIB::ZLIB)
lathe_library(Tensor USES Support)
lathe_library(Kernels USES Tensor LINKS hwy::hwy)
set_source_files_properties(Kernels/Fourier.cpp PROPERTIES
  COMPILE_OPTIONS "-isystem${EIGEN3_INCLUDE_DIR}")
# These touch every weight, so a debug build would be too slow to test with.
foreach(library Support Tensor Kernels)
  target_compile_options(Lathe${library} PRIVATE -O2 -fno-math-errno)
endforeach()
target_precompile_headers(LatheKernels PRIVATE Kernels/Precompiled.h)
file(GLOB vector_kernels Kernels/Vector/*.cpp Kernels/Microkernels/*.cpp)
set_source_files_properties(${vector_kernels} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# Each family of `nn` ops has headers of its own, so that a file parses only those that it uses.
file(GLOB families CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} Dialect/NN/IR/*Ops.td)
foreach(family IN LISTS families)
  string(REPLACE ".td" "" stem ${family})
  lathe_tablegen(nn_generated ${family} ${stem}.h.inc -gen-op-decls)
  lathe_tablegen(nn_generated ${family} ${stem}.cpp.inc -gen-op-defs)
endforeach()
lathe_tablegen(nn_generated Dialect/NN/IR/Base.td Dialect/NN/IR/Interfaces.h.inc -gen-op-interface-decls)
lathe_tablegen(nn_generated Dialect/NN/IR/Base.td Dialect/NN/IR/Interfaces.cpp.inc -gen-op-interface-defs)
lathe_tablegen(nn_generated Dialect/NN/IR/Types.td Dialect/NN/IR/Types.h.inc -gen-typedef-decls)
lathe_tablegen(nn_generated Dialect/NN/IR/Types.td Dialect/NN/IR/Types.cpp.inc -gen-typedef-defs)
lathe_library(Dialect/NN USES Kernels GENERATED ${nn_generated}
  LINKS MLIRIR MLIRFuncDialect MLIRQuantDialect MLIRPass MLIRTransforms MLIRTransformUtils)
target_precompile_headers(LatheNN PRIVATE Dialect/NN/Precompiled.h)

lathe_library(Interpreter USES NN)
lathe_library(Import USES NN WITHOUT Language Onnx TensorFlow Torch
  LINKS MLIRParser ${PROTOBUF_LIBRARY})
lathe_library(Transforms USES Import)

lathe_library(Runtime USES Interpreter LINKS LLVMTargetParser ${CMAKE_DL_LIBS})
set_source_files_properties(Runtime/Plan.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS -O2)
set_source_files_properties(Runtime/Jit/Jit.cpp PROPERTIES COMPILE_DEFINITIONS
  "LATHE_JIT=$<BOOL:${LATHE_JIT}>;LATHE_JIT_VERSION=\"${PROJECT_VERSION} ${LLVM_PACKAGE_VERSION}\"")

lathe_library(Import/Language USES Import)

lathe_protoc(onnx_wire Import/Onnx/Wire)
lathe_library(Import/Onnx USES Import GENERATED ${onnx_wire})

lathe_library(Import/Torch USES Import)

lathe_protoc(tf_wire Import/TensorFlow/Files/Wire)
set_source_files_properties(Import/TensorFlow/Files/Message.cpp PROPERTIES
  COMPILE_OPTIONS "-Wno-c23-extensions;--embed-dir=${CMAKE_CURRENT_BINARY_DIR}")
lathe_library(Import/TensorFlow USES Import GENERATED ${tf_wire}
  LINKS MLIRAsmParser ${SNAPPY_LIBRARY})

lathe_library(Target USES Transforms WITHOUT LiteRT NNText StableHLO)
lathe_library(Target/NNText USES Target)

lathe_flatc(tflite_schema Target/LiteRT/Files/Wire)
lathe_flatc(description_schema Target/LiteRT/Files/Description)
lathe_flatc(bundle_schema Target/LiteRT/Bundle/Header)
lathe_protoc(bundle_wire Target/LiteRT/Bundle/Metadata)
lathe_library(Target/LiteRT USES Target
  GENERATED ${tflite_schema} ${description_schema} ${bundle_schema} ${bundle_wire}
  LINKS ${FLATBUFFERS_LIBRARY} ${CMAKE_DL_LIBS})

lathe_library(Target/StableHLO USES Target LINKS MLIRParser ${FLATBUFFERS_LIBRARY})

lathe_library(Autodiff USES Interpreter Transforms)

lathe_library(Data USES NN LINKS ${CMAKE_DL_LIBS})

lathe_library(Quantize USES Data Interpreter Transforms)
file(GLOB numerics Quantize/Numerics/*.cpp)
set_source_files_properties(${numerics} PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS "-O2;-fno-math-errno;-isystem${EIGEN3_INCLUDE_DIR}")

lathe_library(Verify USES Autodiff Data Language Runtime Target)

include(${PROJECT_SOURCE_DIR}/cmake/Report.cmake)
lathe_library(Report USES Quantize Verify)

lathe_library(Pipeline USES Report Language LiteRT NNText Onnx StableHLO TensorFlow Torch)

lathe_library(API USES Pipeline)
target_include_directories(LatheAPI PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(LatheAPI PRIVATE LATHE_INTERNAL)

target_precompile_headers(LatheInterpreter PRIVATE Precompiled.h)
foreach(library Import Transforms Runtime Language Onnx TensorFlow Torch Target NNText
    LiteRT StableHLO Autodiff Data Quantize Verify Report Pipeline API)
  target_precompile_headers(Lathe${library} REUSE_FROM LatheInterpreter)
endforeach()
