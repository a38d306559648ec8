# The Python package, laid out in <build>/python/tensorlathe just as in a wheel.
if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
if(Python_EXECUTABLE)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT nanobind_ROOT AND NOT SKBUILD)
  message(STATUS "The Python package is left out, as there is no .venv with nanobind")
  return()
endif()
# The system's Python may lack its headers, or keep them where the toolchain's compiler does not
# look. A wheel uses the stable ABI, so any will do.
if(SKBUILD AND LATHE_TOOLCHAIN)
  file(GLOB Python_INCLUDE_DIR ${LATHE_TOOLCHAIN}/include/python3.*)
  set(Python_EXECUTABLE ${LATHE_TOOLCHAIN}/bin/python)
  set(Python_ROOT_DIR ${LATHE_TOOLCHAIN})
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind REQUIRED CONFIG)

set(package ${PROJECT_BINARY_DIR}/python/tensorlathe)
file(GLOB sources CONFIGURE_DEPENDS python/native/*.cpp)
# With nanobind's backend as a package apart, one wheel serves every Python from 3.10 on.
if(SKBUILD)
  set(backend BACKEND_MODULE nanobind_backend)
endif()
nanobind_add_module(LathePython ${backend} NB_SUPPRESS_WARNINGS NOMINSIZE NB_DOMAIN tensorlathe
  ${sources})
target_link_libraries(LathePython PRIVATE LatheCommands LatheAPI)
target_compile_definitions(LathePython PRIVATE LATHE_INTERNAL LATHE_VERSION="${PROJECT_VERSION}")
# These link options replace the global ones: the module shares libstdc++ with its process.
set(exports ${PROJECT_SOURCE_DIR}/python/native/Exports.map)
set_target_properties(LathePython PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} LINK_DEPENDS ${exports}
  BUILD_RPATH ${PROJECT_BINARY_DIR}/lib INSTALL_RPATH $ORIGIN/lib
  LINK_OPTIONS "-fuse-ld=lld;-Wl,--gc-sections,--version-script=${exports}")

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS python/tensorlathe/*.py python/tensorlathe/*.pyi python/tensorlathe/py.typed)
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(RELATIVE_PATH link ${package} ${module})
  file(CREATE_LINK ${link} ${package}/${name} SYMBOLIC)
endforeach()

add_dependencies(LathePython LatheMediaModule)
if(TARGET LatheJitModule)
  add_dependencies(LathePython LatheJitModule)
endif()
if(SKBUILD)
  install(TARGETS LathePython LIBRARY DESTINATION .)
endif()
