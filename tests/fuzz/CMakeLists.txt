# Each fuzz_NAME.c becomes a test that replays kept/NAME and its seeds, and with MANTISSA_FUZZ a fuzzer too.
set(seeds_models tests/cases examples)
set(sources_models mutate.c)

add_library(fuzz_support STATIC exercise.c)
target_link_libraries(fuzz_support PUBLIC mantissa_tui)

file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${targets})
  string(REGEX REPLACE ".*/fuzz_(.*)\\.c$" "\\1" name ${source})
  add_library(target_${name} OBJECT ${source} ${sources_${name}})
  target_link_libraries(target_${name} PUBLIC fuzz_support)
  target_compile_definitions(target_${name} PRIVATE MT_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")

  add_executable(replay_${name} replay.c)
  target_link_libraries(replay_${name} PRIVATE target_${name})
  add_test(NAME replay_${name} COMMAND replay_${name} tests/fuzz/kept/${name} ${seeds_${name}}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

  if(MANTISSA_FUZZ)
    add_executable(fuzz_${name})
    target_link_libraries(fuzz_${name} PRIVATE target_${name})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endif()
endforeach()
