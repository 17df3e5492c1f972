#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/appender.h"

size_t text_character_size_within(const char *text, size_t available)
{
    const unsigned char *bytes = (const unsigned char *)text;
    unsigned lead = bytes[0];
    if (lead < 0x80)
        return lead != 0;
    size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0xc2 || lead > 0xf4 || size > available)
        return 0;
    /* The second byte's range rules out overlong forms, surrogates and all above U+10FFFF. */
    unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (bytes[1] < low || bytes[1] > high)
        return 0;
    for (size_t i = 2; i < size; i++)
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
    return size;
}

size_t text_character_size(const char *text)
{
    return text_character_size_within(text, SIZE_MAX); /* the terminator continues no character */
}

bool text_is_utf8(const char *text)
{
    for (size_t size; (size = text_character_size(text)) != 0;)
        text += size;
    return *text == '\0';
}

size_t text_fit(const char *text, size_t limit)
{
    size_t length = 0;
    while (text[length]) {
        size_t size = text_character_size(text + length);
        size += size == 0;
        if (length + size > limit)
            break;
        length += size;
    }
    return length;
}

char *text_mend(char *out, size_t size, const char *text)
{
    if (!size)
        return out;
    struct appender result = appender_on(out, size);
    size_t ascii = 0;
    while (ascii + 1 < size && (unsigned char)text[ascii] - 1u < 0x7f)
        ascii++;
    append_whole(&result, text, ascii);
    for (text += ascii; *text;) {
        size_t length = text_character_size(text);
        if (!append_whole(&result, length ? text : "\xef\xbf\xbd", length ? length : 3))
            break;
        text += length ? length : 1;
    }
    return out;
}

/* C0 and C1 controls, and the separators and direction overrides that rearrange a line. */
static bool is_control(const unsigned char *bytes, size_t size)
{
    if (size == 1)
        return bytes[0] < 0x20 || bytes[0] == 0x7f;
    if (size == 2)
        return bytes[0] == 0xc2 && bytes[1] < 0xa0;
    return bytes[0] == 0xe2 && ((bytes[1] == 0x80 && bytes[2] >= 0xa8 && bytes[2] <= 0xae) ||
                                (bytes[1] == 0x81 && bytes[2] >= 0xa6 && bytes[2] <= 0xa9));
}

char *text_escape(char *out, size_t size, const char *text)
{
    static const char digits[] = "0123456789abcdef";
    if (!size)
        return out;
    struct appender result = appender_on(out, size);
    while (*text) {
        const unsigned char *bytes = (const unsigned char *)text;
        size_t length = text_character_size(text);
        bool plain = length && !is_control(bytes, length);
        const char escape[] = {'\\', 'x', digits[bytes[0] >> 4], digits[bytes[0] & 15]};
        if (!append_whole(&result, plain ? text : escape, plain ? length : sizeof escape))
            break;
        text += plain ? length : 1;
    }
    return out;
}

struct unit {
    const char *name;
    uint64_t size;
};

/* Three significant digits in the largest unit that fits; an exact multiple has no decimals.
 * Integers only, because printf takes a decimal point from the program's locale. */
static char *format_amount(char *out, size_t size, int64_t amount, const struct unit *unit)
{
    uint64_t magnitude = amount < 0 ? -(uint64_t)amount : (uint64_t)amount;
    while (unit[1].name && magnitude + unit->size / 2 >= unit[1].size)
        unit++;
    const char *sign = amount < 0 ? "-" : "";
    double value = (double)magnitude / (double)unit->size;
    int decimals = magnitude % unit->size == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    uint64_t scale = decimals == 2 ? 100 : decimals == 1 ? 10 : 1;
    uint64_t scaled = (uint64_t)(value * (double)scale * 2 + 1) / 2;
    if (decimals)
        snprintf(out, size, "%s%" PRIu64 ".%0*" PRIu64 " %s", sign, scaled / scale, decimals,
                 scaled % scale, unit->name);
    else
        snprintf(out, size, "%s%" PRIu64 " %s", sign, scaled, unit->name);
    return out;
}

char *text_bytes(char *out, size_t size, int64_t bytes)
{
    static const struct unit units[] = {{"B", 1},
                                        {"KiB", 1u << 10},
                                        {"MiB", 1u << 20},
                                        {"GiB", 1u << 30},
                                        {"TiB", 1ull << 40},
                                        {"PiB", 1ull << 50},
                                        {"EiB", 1ull << 60},
                                        {NULL, 0}};
    return format_amount(out, size, bytes, units);
}

char *text_duration(char *out, size_t size, int64_t nanoseconds)
{
    static const struct unit units[] = {
        {"ns", 1},         {"us", 1000},         {"ms", 1000000},
        {"s", 1000000000}, {"min", 60000000000}, {"h", 3600000000000},
        {NULL, 0}};
    return format_amount(out, size, nanoseconds, units);
}
