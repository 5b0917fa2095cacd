cmake_minimum_required(VERSION 3.18)
project(mantissa VERSION 0.1.0 DESCRIPTION "The precision debugger for ONNX models" LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(MANTISSA_WERROR "Treat warnings as errors" OFF)
option(MANTISSA_SANITIZE "Build with ASan and UBSan" OFF)
option(MANTISSA_TESTS "Build the unit tests (needs cmocka)" OFF)
option(MANTISSA_FUZZ "With the tests, build the fuzzers (needs clang)" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2") # asserts stay: they guard the user's files
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)
pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)
find_program(PROTOC_C protoc-c REQUIRED)

add_compile_definitions(_GNU_SOURCE _DARWIN_C_SOURCE _FILE_OFFSET_BITS=64 MT_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla
                    -Wno-missing-field-initializers -Wno-overlength-strings -ffp-contract=off)
if(MANTISSA_WERROR)
  add_compile_options(-Werror)
endif()
if(MANTISSA_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
  add_link_options(-fsanitize=address,undefined)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    # ASan looks for the C++ library's `throw` at start-up, long before ONNX Runtime would bring it in.
    link_libraries(-Wl,--push-state,--no-as-needed -l:libstdc++.so.6 -Wl,--pop-state)
  endif()
endif()
if(MANTISSA_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/onnx.pb-c.c ${generated}/onnx.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} -I${PROJECT_SOURCE_DIR}/core/onnx onnx.proto
  DEPENDS core/onnx/onnx.proto)

include(cmake/embed.cmake)
embed(python/recorder.py ${generated}/recorder.inc)

# Three libraries, so that the linker holds the layers: tui uses passes, and passes uses core.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS core/*.c)
add_library(mantissa_core STATIC ${core_sources} ${generated}/onnx.pb-c.c)
target_include_directories(mantissa_core PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(mantissa_core SYSTEM PUBLIC ${generated})
target_link_libraries(mantissa_core PUBLIC PkgConfig::PROTOBUF_C PkgConfig::ZIP PkgConfig::JANSSON Threads::Threads m ${CMAKE_DL_LIBS})

file(GLOB_RECURSE passes_sources CONFIGURE_DEPENDS passes/*.c)
add_library(mantissa_passes STATIC ${passes_sources})
target_link_libraries(mantissa_passes PUBLIC mantissa_core)

file(GLOB_RECURSE tui_sources CONFIGURE_DEPENDS tui/commands/*.c tui/manual/*.c tui/views/*.c)
add_library(mantissa_tui STATIC ${tui_sources})
target_compile_definitions(mantissa_tui PRIVATE NCURSES_WIDECHAR=1) # only some systems' pkg-config files ask for it
target_link_libraries(mantissa_tui PUBLIC mantissa_passes PkgConfig::NCURSES PkgConfig::EDIT)

add_executable(mantissa tui/main.c)
target_link_libraries(mantissa PRIVATE mantissa_tui)

if(MANTISSA_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/fuzz)
endif()

include(cmake/package.cmake)
