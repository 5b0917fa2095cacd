# Run by cpack on the staged files. Debian compresses manual pages, and its zsh looks in another folder.
set(share ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share)
if(CPACK_GENERATOR STREQUAL "DEB" AND EXISTS ${share}/man/man1/mantissa.1)
  execute_process(COMMAND gzip -9n ${share}/man/man1/mantissa.1)
  file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
endif()
