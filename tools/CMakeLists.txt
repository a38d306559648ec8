# A library, so that tests can build the same command line around planted faults.
file(GLOB command_sources CONFIGURE_DEPENDS lathe/*.cpp)
list(FILTER command_sources EXCLUDE REGEX "/main.cpp$")
add_library(LatheCommands STATIC ${command_sources})
target_link_libraries(LatheCommands PUBLIC LathePipeline PRIVATE CLI11::CLI11)
target_include_directories(LatheCommands PUBLIC .)
target_precompile_headers(LatheCommands REUSE_FROM LatheInterpreter)
set_source_files_properties(lathe/CommandLine.cpp PROPERTIES
  COMPILE_DEFINITIONS LATHE_VERSION="${PROJECT_VERSION}")

add_executable(lathe lathe/main.cpp)
target_link_libraries(lathe PRIVATE LatheCommands)
target_precompile_headers(lathe REUSE_FROM LatheInterpreter)

add_executable(lathe-opt lathe-opt.cpp)
target_link_libraries(lathe-opt PRIVATE LathePipeline MLIROptLib)
target_precompile_headers(lathe-opt REUSE_FROM LatheInterpreter)
