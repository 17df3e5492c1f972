#include "base/intern.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct intern_entry {
    const void *key;
    uint32_t size, hash;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    __uint128_t product = (__uint128_t)(hash ^ word) * 0x9e3779b97f4a7c15u;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint32_t hash_bytes(const unsigned char *bytes, size_t size)
{
    uint64_t hash = mix(0x243f6a8885a308d3u, size), word;
    for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | bytes[size - 1];
    return (uint32_t)(mix(hash, word) >> 16);
}

/* Most keys are one word, for which a call would cost more than all the rest. */
static inline bool is_same(const void *a, const void *b, size_t size)
{
    if (size == sizeof(uint64_t))
        return memcmp(a, b, sizeof(uint64_t)) == 0;
    return !size || memcmp(a, b, size) == 0;
}

/* The key's slot, or the free one where it belongs. A slot holds an index plus one. */
static uint32_t *find_slot(const struct intern *table, const void *key, size_t size, uint32_t hash)
{
    for (uint32_t at = hash;; at++) {
        uint32_t *slot = &table->slots[at & (table->slot_count - 1)];
        if (!*slot)
            return slot;
        const struct intern_entry *entry = &table->entries[*slot - 1];
        if (entry->hash == hash && entry->size == size && is_same(entry->key, key, size))
            return slot;
    }
}

/* There are two slots for each entry, so a search always ends. */
static bool grow(struct intern *table)
{
    if (table->slot_count > UINT32_MAX / 2)
        return false;
    uint32_t slot_count = table->slot_count ? table->slot_count * 2 : 16;
    uint32_t *slots = calloc(slot_count, sizeof *slots);
    struct intern_entry *entries =
        slots ? realloc(table->entries, slot_count / 2 * sizeof *entries) : NULL;
    if (!entries) {
        free(slots);
        return false;
    }
    for (uint32_t index = 0; index < table->count; index++) {
        uint32_t at = entries[index].hash;
        while (slots[at & (slot_count - 1)])
            at++;
        slots[at & (slot_count - 1)] = index + 1;
    }
    free(table->slots);
    table->bytes += (slot_count - table->slot_count) * (sizeof *slots + sizeof *entries / 2);
    table->entries = entries;
    table->slots = slots;
    table->slot_count = slot_count;
    return true;
}

uint32_t intern_add(struct intern *table, const void *key, size_t size)
{
    if (size >= UINT32_MAX)
        return INTERN_NONE;
    uint32_t hash = hash_bytes(key, size);
    uint32_t *slot = table->slot_count ? find_slot(table, key, size, hash) : NULL;
    if (slot && *slot)
        return *slot - 1;
    if (!slot || table->count == table->slot_count / 2) {
        if (!grow(table))
            return INTERN_NONE;
        slot = find_slot(table, key, size, hash);
    }

    size_t bytes_before = table->keys.bytes;
    char *copy = arena_allocate(&table->keys, size + 1);
    if (!copy)
        return INTERN_NONE;
    table->bytes += table->keys.bytes - bytes_before;
    if (size)
        memcpy(copy, key, size);
    copy[size] = 0;
    table->entries[table->count] = (struct intern_entry){copy, (uint32_t)size, hash};
    *slot = table->count + 1;
    return table->count++;
}

uint32_t intern_find(const struct intern *table, const void *key, size_t size)
{
    uint32_t slot = table->slot_count ? *find_slot(table, key, size, hash_bytes(key, size)) : 0;
    return slot ? slot - 1 : INTERN_NONE;
}

const void *intern_key(const struct intern *table, uint32_t index, size_t *size)
{
    if (size)
        *size = table->entries[index].size;
    return table->entries[index].key;
}

void intern_clear(struct intern *table)
{
    arena_clear(&table->keys);
    free(table->entries);
    free(table->slots);
    *table = (struct intern){0};
}
