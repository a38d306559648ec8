# Static archives where Debian has them: each shared library adds to every start of `lathe`.
set(Protobuf_USE_STATIC_LIBS ON)
set(ZLIB_USE_STATIC_LIBS ON)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Protobuf REQUIRED)
find_package(hwy REQUIRED CONFIG)
find_package(Eigen3 REQUIRED CONFIG)
find_package(CLI11 REQUIRED CONFIG)
find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
find_library(SNAPPY_LIBRARY libsnappy.a REQUIRED)
find_library(MINIZIP_LIBRARY libminizip.a REQUIRED)
find_library(ZSTD_LIBRARY libzstd.a REQUIRED)
find_library(FLATBUFFERS_LIBRARY libflatbuffers.a REQUIRED)
# Debian's static Protobuf has thread-local data of a kind that only an executable can hold.
find_library(PROTOBUF_SHARED_LIBRARY libprotobuf.so REQUIRED)
set(PROTOBUF_FOR_LINKED
  $<IF:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>,${Protobuf_LIBRARY},${PROTOBUF_SHARED_LIBRARY}>)
find_program(FLATC flatc REQUIRED)
find_program(MLIR_TBLGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

# Debian's MLIR archives ask for the shared libLLVM and libMLIR, which take 40 ms to load.
foreach(target IN LISTS MLIR_EXPORTED_TARGETS)
  get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
  if(libraries)
    list(TRANSFORM libraries REPLACE "^LLVM$" LLVMSupport)
    list(REMOVE_ITEM libraries MLIR)
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
  endif()
endforeach()
set_target_properties(LLVMSupport PROPERTIES
  INTERFACE_LINK_LIBRARIES "LLVMDemangle;ZLIB::ZLIB;${ZSTD_LIBRARY};Threads::Threads")
set_property(TARGET MLIRRemarkStreamer APPEND PROPERTY INTERFACE_LINK_LIBRARIES LLVMRemarks)
