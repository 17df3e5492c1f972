#include "pprof/wire.h"

#include "pprof/profile.pb-c.h"

static enum wire_result read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        if (*at == end)
            return WIRE_CUT;
        uint8_t byte = *(*at)++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return WIRE_WHOLE;
    }
    return WIRE_INVALID;
}

enum wire_result wire_skip_field(const uint8_t **at, const uint8_t *end, uint32_t *number)
{
    const uint8_t *next = *at;
    uint64_t tag, value, length = 0;
    enum wire_result result = read_varint(&next, end, &tag);
    if (result != WIRE_WHOLE)
        return result;
    if (tag >> 3 == 0 || tag > UINT32_MAX)
        return WIRE_INVALID;
    *number = (uint32_t)(tag >> 3);
    switch (tag & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        result = read_varint(&next, end, &value);
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        result = read_varint(&next, end, &length);
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        length = 8;
        break;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        length = 4;
        break;
    default:
        return WIRE_INVALID;
    }
    if (result != WIRE_WHOLE)
        return result;
    if (length > (uint64_t)(end - next))
        return WIRE_CUT;
    *at = next + length;
    return WIRE_WHOLE;
}

enum wire_result wire_check(const uint8_t *data, size_t size, size_t *known_fields)
{
    *known_fields = 0;
    for (const uint8_t *at = data, *end = data + size; at < end;) {
        unsigned wire_type = *at & 7;
        uint32_t number;
        enum wire_result result = wire_skip_field(&at, end, &number);
        if (result != WIRE_WHOLE)
            return result;
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(&pprof__profile__descriptor, number);
        if (!field)
            continue;
        if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT
                ? field->type != PROTOBUF_C_TYPE_INT64
                : wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            return WIRE_INVALID;
        ++*known_fields;
    }
    return WIRE_WHOLE;
}
