# Writes a file's bytes to OUT as the elements of a C array. That happens while configuring, so that tools which read
# the sources without building them find it; a change to the file configures again.
function(embed file out)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," elements ${digits})
  file(CONFIGURE OUTPUT ${out} CONTENT "${elements}\n")
endfunction()
