# The parts of the HTML report, joined into the string literal that lib/Report includes.
block()
  set(folder ${PROJECT_SOURCE_DIR}/lib/Report)
  foreach(part page.html page.css tables.js graph.js)
    string(MAKE_C_IDENTIFIER ${part} variable)
    file(READ ${folder}/${part} ${variable})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${part})
  endforeach()
  string(CONFIGURE "${page_html}" page @ONLY)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/lib/Report/Page.inc
    CONTENT "R\"page(@page@)page\"\n" @ONLY)
endblock()
