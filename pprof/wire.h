/* Finds the top-level fields of a Profile message without unpacking them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum wire_result { WIRE_WHOLE, WIRE_CUT, WIRE_INVALID };

/* Steps over the field at `*at`, unless it is cut or invalid. */
enum wire_result wire_skip_field(const uint8_t **at, const uint8_t *end, uint32_t *number);
/* Steps over all fields, and counts the whole ones that a Profile has. */
enum wire_result wire_check(const uint8_t *data, size_t size, size_t *known_fields);
