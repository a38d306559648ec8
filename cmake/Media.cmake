# The readers of images and sound, as a module that is loaded when such data is given.
find_path(MAGICK_HEADERS magick/api.h PATH_SUFFIXES GraphicsMagick REQUIRED)
add_library(LatheMediaModule MODULE tools/media/DeepPixels.cpp tools/media/Module.cpp)
target_include_directories(LatheMediaModule SYSTEM PRIVATE ${MAGICK_HEADERS})
target_link_libraries(LatheMediaModule PRIVATE GraphicsMagick png sndfile tiff)
set(exports ${PROJECT_SOURCE_DIR}/lib/API/Exports.map)
set_target_properties(LatheMediaModule PROPERTIES
  OUTPUT_NAME lathe-media LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib LINK_DEPENDS ${exports}
  LINK_OPTIONS "-fuse-ld=lld;-Wl,-z,defs,--version-script=${exports}")
install(TARGETS LatheMediaModule LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
add_dependencies(lathe LatheMediaModule)
add_dependencies(LatheShared LatheMediaModule)
