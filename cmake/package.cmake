# What `cmake --install` installs, and the wheel and the Debian package that pip and `cpack` make of it.
if(SKBUILD)
  # The program lies in the Python package, where auditwheel can point it at its libraries.
  set(CMAKE_INSTALL_BINDIR mantissa/bin)
  set(CMAKE_INSTALL_DATAROOTDIR ${SKBUILD_DATA_DIR}/share)
endif()
include(GNUInstallDirs)

install(TARGETS mantissa)
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/mantissa PATTERN "*.py" EXCLUDE PATTERN __pycache__ EXCLUDE)

# The program writes its own manual page and completions, from its command table.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/manual)
function(install_from_program topic file destination)
  set(path ${PROJECT_BINARY_DIR}/manual/${file})
  add_custom_command(
    OUTPUT ${path}
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:mantissa> -DTOPIC=${topic} -DOUT=${path}
            -P ${PROJECT_SOURCE_DIR}/cmake/manual.cmake
    DEPENDS mantissa cmake/manual.cmake
    VERBATIM)
  add_custom_target(manual_${topic} ALL DEPENDS ${path})
  install(FILES ${path} DESTINATION ${destination})
endfunction()

if(CMAKE_CROSSCOMPILING)
  message(STATUS "Cross-compiling: no manual page or completions, which the program itself writes")
else()
  install_from_program(man mantissa.1 ${CMAKE_INSTALL_MANDIR}/man1)
  install_from_program(bash mantissa ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install_from_program(zsh _mantissa ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
endif()

if(SKBUILD)
  return()
endif()

install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY screenshots DESTINATION ${CMAKE_INSTALL_DOCDIR} FILES_MATCHING PATTERN "*.png" PATTERN "*.gif"
        PATTERN __pycache__ EXCLUDE)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})

# The pages link to the examples as they lie in the checkout.
file(RELATIVE_PATH examples_from_docs ${CMAKE_INSTALL_FULL_DOCDIR} ${CMAKE_INSTALL_FULL_DATADIR}/mantissa/examples)
file(CREATE_LINK ${examples_from_docs} ${PROJECT_BINARY_DIR}/manual/examples SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/manual/examples DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The mantissa project" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION "Shows the type of every value in a model, finds what breaks in half precision
or float8, and previews, applies and exports the fix, in a terminal.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/debian_layout.cmake)
include(CPack)
