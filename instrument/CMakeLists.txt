# This code runs in signal handlers and between other people's frames.
add_compile_options(-fasynchronous-unwind-tables -fno-plt -ftls-model=initial-exec
                    -U_FORTIFY_SOURCE)

add_library(smolder_system STATIC runtime/system.c)

add_subdirectory(unwind)
