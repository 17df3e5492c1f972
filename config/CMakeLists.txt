# Linked into the preloaded library: libc only, and no malloc outside settings_export.
add_library(smolder_config STATIC
  destination.c error.c file.c headers.c labels.c listing.c log.c names.c parse.c settings.c
  slice.c suggest.c table.c text.c url.c value.c)
