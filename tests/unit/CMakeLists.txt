pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC mantissa_tui PkgConfig::CMOCKA)
target_compile_options(test_support PUBLIC -Wno-unused-parameter) # cmocka's `state`
target_compile_options(test_support PUBLIC $<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-string-concatenation>) # long graphs

file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()
