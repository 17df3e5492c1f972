# The prefix is worked out from this path, which may lead through a link such as /lib -> usr/lib.
get_filename_component(_smolder_folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_smolder_folder}/smolderTargets.cmake")
unset(_smolder_folder)
