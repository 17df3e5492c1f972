# Man pages and completion scripts, made from the command's own help so that they cannot drift.
if(NOT PROJECT_IS_TOP_LEVEL OR SMOLDER_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()
find_program(SMOLDER_AWK NAMES awk mawk gawk REQUIRED)
find_program(SMOLDER_GZIP gzip REQUIRED)

set(source ${CMAKE_CURRENT_SOURCE_DIR})
set(headers ${PROJECT_SOURCE_DIR}/instrument/include)
file(GLOB_RECURSE header_files ${headers}/*.h)
string(TIMESTAMP date %Y-%m-%d UTC) # obeys SOURCE_DATE_EPOCH

function(fill_in file program)
  add_custom_command(
    OUTPUT ${file}
    COMMAND ${CMAKE_COMMAND} -E env MANUAL_COMMAND=$<TARGET_FILE:smolder_command>
            MANUAL_HEADERS=${headers} MANUAL_RELEASE=${PROJECT_VERSION} MANUAL_DATE=${date}
            ${SMOLDER_AWK} -f ${source}/help.awk -f ${source}/${program} ${source}/${file}.in
            > ${file}
    DEPENDS smolder_command help.awk ${program} ${file}.in ${header_files}
    VERBATIM)
endfunction()

foreach(section 1 3)
  set(page smolder.${section})
  fill_in(${page} page.awk)
  add_custom_command(OUTPUT ${page}.gz COMMAND ${SMOLDER_GZIP} -9nc ${page} > ${page}.gz
                     DEPENDS ${page} VERBATIM)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page}.gz
          DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endforeach()

foreach(shell bash zsh fish)
  fill_in(smolder.${shell} completion.awk)
endforeach()
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/smolder.bash RENAME smolder
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/smolder.fish
        DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
# Debian's zsh looks in site-functions only under /usr/local.
install(CODE [[
  set(smolder_zsh_folder site-functions)
  if(CMAKE_INSTALL_PREFIX MATCHES "^/usr$|/DEB/.*/usr$" AND EXISTS /etc/debian_version)
    set(smolder_zsh_folder vendor-completions)
  endif()
]])
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/smolder.zsh RENAME _smolder
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/\${smolder_zsh_folder})

add_custom_target(smolder_manual ALL
                  DEPENDS smolder.1.gz smolder.3.gz smolder.bash smolder.zsh smolder.fish)
