add_library(smolder_config STATIC error.c log.c text.c)
