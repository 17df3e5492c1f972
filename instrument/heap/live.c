/* An address has one bucket, a cache line of keys, on each level. It goes into the first with
 * room and never moves, so removal leaves no tombstone and the table never needs rebuilding.
 * tests/models/live.pml repeats the order of the accesses here. */
#include "instrument/heap/live.h"

#include <string.h>
#include <sys/mman.h>

enum { BUCKET = 8, ARRAYS = 4, LEVELS = 7, BLOCK_WORDS = sizeof(struct live_block) / 8 };

/* A key is 0 when free. */
#define KEY_ADDRESS ((UINT64_C(1) << 48) - 1)
#define KEY_GENERATION ((uint64_t)(LIVE_GENERATIONS - 1) << 48)
#define KEY_CLAIMED (UINT64_C(1) << 62)

struct bucket {
    _Atomic uint64_t keys[BUCKET];
};

/* Relaxed: the store of the key publishes it. */
struct slot {
    _Atomic uint64_t words[BLOCK_WORDS];
};

uint8_t live_filter[LIVE_FILTER_COUNTERS];

static _Atomic(struct bucket *) arrays[ARRAYS]; /* each is its buckets, then its slots */
static _Atomic uint32_t levels_used;
static live_observer *_Atomic observer;
static _Alignas(64) _Atomic int64_t count;

/* With huge pages, the first counter would cost 2 MiB. */
void live_prepare(void)
{
    system_call(SYS_madvise, system_page_start((uintptr_t)live_filter), sizeof live_filter,
                MADV_NOHUGEPAGE);
}

/* 8K, 64K, 512K and 4M slots. The last levels share the largest array. */
static size_t array_of(size_t level)
{
    return level < ARRAYS ? level : ARRAYS - 1;
}

static size_t bucket_count(size_t array)
{
    return (size_t)1024 << 3 * array;
}

static size_t array_size(size_t array)
{
    return bucket_count(array) * (sizeof(struct bucket) + BUCKET * sizeof(struct slot));
}

/* On the first level, neighbours that share a counter share a bucket, so a false hit of the filter
 * finds it in the cache. */
static size_t bucket_index(size_t level, uint64_t address)
{
    uint64_t key = level ? address + level : address / LIVE_FILTER_GRAIN;
    return system_mix(key) & (bucket_count(array_of(level)) - 1);
}

static struct slot *slot_at(size_t array, size_t bucket, size_t place)
{
    return (struct slot *)(arrays[array] + bucket_count(array)) + bucket * BUCKET + place;
}

static void slot_read(struct slot *slot, struct live_block *block)
{
    uint64_t words[BLOCK_WORDS];
    for (size_t i = 0; i < BLOCK_WORDS; i++)
        words[i] = atomic_load_explicit(&slot->words[i], memory_order_relaxed);
    memcpy(block, words, sizeof *block);
}

static void slot_write(struct slot *slot, const struct live_block *block)
{
    uint64_t words[BLOCK_WORDS];
    memcpy(words, block, sizeof *block);
    for (size_t i = 0; i < BLOCK_WORDS; i++)
        atomic_store_explicit(&slot->words[i], words[i], memory_order_relaxed);
}

void live_observe(live_observer *wanted)
{
    observer = wanted;
}

/* Repeats until what it told is seen to be current, so that a slower thread has not the last word.
 * Buckets fill from their first place, so those places get the low numbers. */
static void tell(size_t array, size_t bucket, size_t place)
{
    /* Not relaxed: either live_retell sees the key that was just stored, or we see its observer. */
    live_observer *told = atomic_load(&observer);
    if (!told)
        return;
    size_t number =
        (bucket_count(array) - bucket_count(0)) / 7 * BUCKET + place * bucket_count(array) + bucket;
    _Atomic uint64_t *key = &arrays[array][bucket].keys[place];
    struct slot *slot = slot_at(array, bucket, place);
    uint64_t address = *key & KEY_ADDRESS, earlier;
    struct live_block block, later;
    slot_read(slot, &later);
    do {
        block = later;
        told((uint32_t)number, earlier = address, &block);
        atomic_thread_fence(memory_order_seq_cst);
        address = *key & KEY_ADDRESS;
        slot_read(slot, &later);
    } while (unlikely(address != earlier || memcmp(&block, &later, sizeof block) != 0));
}

/* A counter that reaches its top stays there, which only costs false hits. */
static void counter_add(uintptr_t address, int change)
{
    uint8_t *counter = &live_filter[live_index(address)];
    uint8_t old = __atomic_load_n(counter, __ATOMIC_RELAXED);
    while (old != UINT8_MAX &&
           !__atomic_compare_exchange_n(counter, &old, (uint8_t)(old + change), true,
                                        __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {
    }
}

void live_flag_forever(const void *pointer)
{
    __atomic_store_n(&live_filter[live_index((uintptr_t)pointer)], UINT8_MAX, __ATOMIC_SEQ_CST);
}

static struct bucket *open_level(size_t level)
{
    size_t array = array_of(level);
    struct bucket *buckets = atomic_load(&arrays[array]);
    if (unlikely(!buckets)) {
        struct bucket *fresh = system_map(array_size(array));
        if (!fresh)
            return NULL;
        if (atomic_compare_exchange_strong(&arrays[array], &buckets, fresh))
            buckets = fresh;
        else
            system_unmap(fresh, array_size(array));
    }
    uint32_t used = atomic_load(&levels_used);
    while (used <= level && !atomic_compare_exchange_weak(&levels_used, &used, level + 1)) {
    }
    return buckets;
}

void live_expect(const void *pointer)
{
    struct bucket *buckets = atomic_load_explicit(&arrays[0], memory_order_acquire);
    size_t index = bucket_index(0, (uintptr_t)pointer & KEY_ADDRESS);
    if (buckets) {
        __builtin_prefetch(&buckets[index], 1);
        __builtin_prefetch(slot_at(0, index, 0), 1);
    }
}

bool live_insert(const void *pointer, uint32_t generation, const struct live_block *block)
{
    uint64_t address = (uintptr_t)pointer & KEY_ADDRESS;
    for (size_t level = 0; level < LEVELS; level++) {
        struct bucket *buckets = open_level(level);
        if (!buckets)
            return false;
        size_t index = bucket_index(level, address);
        for (size_t i = 0; i < BUCKET; i++) {
            _Atomic uint64_t *place = &buckets[index].keys[i];
            uint64_t key = atomic_load_explicit(place, memory_order_relaxed);
            if (key || !atomic_compare_exchange_strong(place, &key, KEY_CLAIMED))
                continue;
            slot_write(slot_at(array_of(level), index, i), block);
            key = address | ((uint64_t)generation << 48 & KEY_GENERATION);
            counter_add(address, 1);
            /* Before the key, since a walk ends early at a count of 0. */
            atomic_fetch_add_explicit(&count, 1, memory_order_relaxed);
            atomic_store(place, key);
            tell(array_of(level), index, i);
            return true;
        }
    }
    return false;
}

/* Empties the place if it still holds that address. */
static uint64_t take(_Atomic uint64_t *place, uint64_t address, struct slot *slot,
                     struct live_block *block)
{
    uint64_t key = atomic_load(place);
    while ((key & KEY_ADDRESS) == address) {
        slot_read(slot, block);
        if (atomic_compare_exchange_strong(place, &key, 0)) {
            counter_add(address, -1);
            atomic_fetch_sub_explicit(&count, 1, memory_order_relaxed);
            return key;
        }
    }
    return 0;
}

bool live_remove(const void *pointer, uint32_t *generation, struct live_block *block)
{
    uint64_t address = (uintptr_t)pointer & KEY_ADDRESS;
    size_t levels = address ? atomic_load(&levels_used) : 0;
    for (size_t level = 0; level < levels; level++) {
        size_t array = array_of(level), index = bucket_index(level, address);
        _Atomic uint64_t *keys = arrays[array][index].keys;
        for (size_t i = 0; i < BUCKET; i++) {
            if ((atomic_load_explicit(&keys[i], memory_order_relaxed) & KEY_ADDRESS) != address)
                continue;
            uint64_t key = take(&keys[i], address, slot_at(array, index, i), block);
            tell(array, index, i);
            *generation = (uint32_t)((key & KEY_GENERATION) >> 48);
            return key != 0;
        }
    }
    return false;
}

uint64_t live_address_at(uint32_t number)
{
    for (size_t array = 0; array < ARRAYS && arrays[array]; array++) {
        size_t buckets = bucket_count(array);
        if (number < buckets * BUCKET)
            return arrays[array][number % buckets].keys[number / buckets] & KEY_ADDRESS;
        number -= (uint32_t)(buckets * BUCKET);
    }
    return 0;
}

uint64_t live_count(void)
{
    return (uint64_t)atomic_load(&count);
}

uint64_t live_table_bytes(void)
{
    uint64_t bytes = LIVE_FILTER_COUNTERS;
    for (size_t array = 0; array < ARRAYS && arrays[array]; array++)
        bytes += array_size(array);
    return bytes;
}

struct cursor {
    size_t array, position;
    _Atomic uint64_t *place;
    struct slot *slot;
    uint64_t key;
};

static bool next_block(struct cursor *at)
{
    for (; at->array < ARRAYS && arrays[at->array]; at->array++, at->position = 0) {
        struct bucket *buckets = arrays[at->array];
        while (at->position < bucket_count(at->array) * BUCKET) {
            size_t index = at->position / BUCKET, i = at->position++ % BUCKET;
            at->place = &buckets[index].keys[i];
            at->key = atomic_load(at->place);
            if (at->key & KEY_ADDRESS) {
                at->slot = slot_at(at->array, index, i);
                return true;
            }
        }
    }
    return false;
}

void live_retell(void (*prepare)(const struct live_block *block))
{
    struct live_block block;
    for (struct cursor at = {0}; observer && live_count() && next_block(&at);) {
        slot_read(at.slot, &block);
        prepare(&block);
        tell(at.array, (at.position - 1) / BUCKET, (at.position - 1) % BUCKET);
    }
}

void live_clear(void (*removed)(const struct live_block *block))
{
    struct live_block block;
    for (struct cursor at = {0}; live_count() && next_block(&at);) {
        if (take(at.place, at.key & KEY_ADDRESS, at.slot, &block))
            removed(&block);
    }
}

void live_adopt(uint32_t from, uint32_t generation, void (*prepare)(const struct live_block *block),
                void (*moved)(const struct live_block *block))
{
    uint64_t mark = (uint64_t)generation << 48 & KEY_GENERATION;
    struct live_block block;
    for (struct cursor at = {0}; next_block(&at);) {
        if ((at.key & KEY_GENERATION) != ((uint64_t)from << 48 & KEY_GENERATION))
            continue;
        slot_read(at.slot, &block);
        prepare(&block);
        /* No new key has an old generation, so an unchanged key means an unchanged block. */
        if (atomic_compare_exchange_strong(at.place, &at.key, (at.key & ~KEY_GENERATION) | mark))
            moved(&block);
    }
}
