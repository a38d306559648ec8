# The shared library, and what `cmake --install` puts in place for find_package(Tensorlathe).
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries are installed")
include(GNUInstallDirs)

add_library(LatheShared SHARED $<TARGET_OBJECTS:LatheAPI>)
target_link_libraries(LatheShared PRIVATE LathePipeline)
target_include_directories(LatheShared INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(LatheShared INTERFACE cxx_std_20)
set(exports ${PROJECT_SOURCE_DIR}/lib/API/Exports.map)
# These link options replace the global ones: the library shares libstdc++ with its host. It is
# never unloaded, as its threads live on.
set_target_properties(LatheShared PROPERTIES
  OUTPUT_NAME lathe EXPORT_NAME lathe SOVERSION 1 LINKER_LANGUAGE CXX LINK_DEPENDS ${exports}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_OPTIONS "-fuse-ld=lld;-Wl,--gc-sections,-z,nodelete,--version-script=${exports}")

# Both load their modules by name. A path that CMake must rewrite on installing gets an empty
# entry as padding, and the loader would then take libraries from the working folder.
set_target_properties(lathe LatheShared PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
set_property(TARGET lathe PROPERTY INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}" "$ORIGIN/../lib")
set_property(TARGET LatheShared PROPERTY INSTALL_RPATH "$ORIGIN")

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Tensorlathe)
if(SKBUILD)
  # A wheel holds no links, and its `lathe` is a script.
  set_property(TARGET LatheShared PROPERTY SOVERSION)
else()
  install(TARGETS lathe)
  install(FILES ${PROJECT_BINARY_DIR}/lib/libLiteRt.so ${PROJECT_BINARY_DIR}/lib/liblitert-lm.so
    DESTINATION lib OPTIONAL)
endif()
install(TARGETS LatheShared EXPORT Tensorlathe)
install(DIRECTORY include/lathe TYPE INCLUDE)
install(EXPORT Tensorlathe NAMESPACE Tensorlathe:: FILE TensorlatheConfig.cmake
  DESTINATION ${config_folder})
write_basic_package_version_file(TensorlatheConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/TensorlatheConfigVersion.cmake DESTINATION ${config_folder})
