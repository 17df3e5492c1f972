#include "agent/symbols/symbol_query.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "agent/symbols/symbolizer_state.h"
#include "base/array.h"

static bool is_cached(const struct symbol_file *file, uint64_t address)
{
    return symbol_cache_has(&file->cache, address);
}

static bool awaits_better_file(const struct symbol_file *file)
{
    return file->offers.promising || (file->lent && file->lent_promising_offer);
}

static bool has_all_answers(struct wanted_addresses *wanted)
{
    while (wanted->answered < wanted->count &&
           is_cached(wanted->file, wanted->addresses[wanted->answered]))
        wanted->answered++;
    return wanted->answered == wanted->count;
}

/* When memory has run out, offsets are better than waiting for ever. */
static void give_up(struct symbolizer *symbolizer, struct symbol_file *file)
{
    for (struct wanted_addresses *wanted = TAILQ_FIRST(&file->wanted); wanted;
         wanted = TAILQ_NEXT(wanted, link))
        wanted->answered = wanted->count;
    symbolizer->stats.refused += file->offers.count;
    lookup_offers_close(&file->offers);
    symbolizer_note_change(symbolizer, file);
}

/* The queries of one file take turns. NULL if none lacks an answer. */
static struct wanted_addresses *next_in_turn(struct symbol_file *file)
{
    struct wanted_addresses *wanted = TAILQ_FIRST(&file->wanted);
    while (wanted && has_all_answers(wanted))
        wanted = TAILQ_NEXT(wanted, link);
    if (wanted) {
        TAILQ_REMOVE(&file->wanted, wanted, link);
        TAILQ_INSERT_TAIL(&file->wanted, wanted, link);
    }
    return wanted;
}

/* `path` is a copy of the module's, which stays behind. */
static void lend(struct symbolizer *symbolizer, struct symbol_file *file, struct lookup_task *task,
                 char *path)
{
    const struct symbolizer_stats *stats = &symbolizer->stats;
    size_t bound = task->cache_bytes = symbolizer->cache_bytes;
    size_t others = stats->answer_bytes + stats->debug_bytes - file->debug_bytes;
    task->allowed_bytes = bound - MIN(others, bound / 2);

    struct module *module = &file->module;
    file->lent_holdings = module_holdings(module);
    file->lent_bytes = module_bytes(module);
    file->lent_descriptors = module_descriptors(module) + file->offers.count;
    file->lent_promising_offer = file->offers.promising;
    file->lent = true;
    file->references++;
    task->file = file;
    task->disk = symbolizer->disk;
    task->keeps_order = file->has_failed;
    task->module = *module;
    task->offers = file->offers;
    file->offers = (struct lookup_offers){0};
    *module = (struct module){.build_id = module->build_id,
                              .inode = module->inode,
                              .size = module->size,
                              .modified_ns = module->modified_ns};
    module->path = path;
    worker_pool_submit(symbolizer->workers, &task->task);
}

void symbol_query_schedule(struct symbolizer *symbolizer, struct symbol_file *file)
{
    if (file->lent)
        return;
    struct wanted_addresses *wanted = next_in_turn(file);
    if (!wanted && !file->offers.count)
        return;
    size_t room = wanted ? MIN(wanted->count - wanted->answered, LOOKUP_MAX_ADDRESSES) : 0;
    struct lookup_task *task =
        lookup_task_create(symbolizer->debug_folders, symbolizer->open_paths, room);
    char *path = task ? strdup(file->module.path) : NULL;
    if (!path) {
        lookup_task_destroy(task);
        give_up(symbolizer, file);
        return;
    }
    if (wanted) {
        for (size_t i = wanted->answered; i < wanted->count && task->address_count < room; i++) {
            if (!is_cached(file, wanted->addresses[i]))
                task->addresses[task->address_count++] = wanted->addresses[i];
        }
        symbolizer_prepare_to_read(symbolizer, file,
                                   file->next_address ? file->next_address : task->addresses[0]);
    }
    lend(symbolizer, file, task, path);
}

/* An address without an answer met a file that kept changing, or no memory. */
static void skip(struct symbol_file *file, uint64_t address)
{
    file->has_failed = true;
    for (struct wanted_addresses *wanted = TAILQ_FIRST(&file->wanted); wanted;
         wanted = TAILQ_NEXT(wanted, link)) {
        if (!has_all_answers(wanted) && wanted->addresses[wanted->answered] == address)
            wanted->answered++;
    }
}

static void take_back(struct symbolizer *symbolizer, struct lookup_task *task)
{
    struct symbol_file *file = task->file;
    struct module placeholder = file->module;
    file->module = task->module;
    task->module = placeholder;
    file->lent = false;
    symbolizer->stats.refused += task->refused;
    symbolizer->stats.misses += task->resolved_count;
    symbolizer->stats.disk_hits += task->stored_count;
    file->next_address = task->addresses[task->resolved_count];
    file->has_failed = false;
    if (task->improved)
        symbolizer_note_improvement(file);
    for (size_t i = 0; i < task->resolved_count; i++) {
        if (!symbol_cache_copy(&file->cache, &task->found, task->addresses[i]))
            skip(file, task->addresses[i]);
    }
    lookup_task_destroy(task);
    symbolizer_note_change(symbolizer, file);
    symbol_query_schedule(symbolizer, file);
    symbolizer_release(symbolizer, file);
}

void symbolizer_collect(struct symbolizer *symbolizer)
{
    /* Gathered first, since workers may finish new turns as fast as we hand them out. */
    STAILQ_HEAD(, worker_task) finished = STAILQ_HEAD_INITIALIZER(finished);
    struct worker_task *task;
    while (symbolizer->workers && (task = worker_pool_collect(symbolizer->workers)))
        STAILQ_INSERT_TAIL(&finished, task, link);
    while ((task = STAILQ_FIRST(&finished))) {
        STAILQ_REMOVE_HEAD(&finished, link);
        take_back(symbolizer, (struct lookup_task *)task);
    }
    if (symbolizer->downloaders)
        downloads_step(symbolizer);
}

int symbolizer_descriptor(const struct symbolizer *symbolizer)
{
    return symbolizer->workers ? worker_pool_descriptor(symbolizer->workers) : -1;
}

bool symbolizer_can_name(const struct symbolizer *symbolizer, const struct symbol_file *file,
                         uint64_t address)
{
    return !symbolizer->workers || (!awaits_better_file(file) && is_cached(file, address));
}

void symbol_query_drop_unwanted(struct symbol_file *file)
{
    struct wanted_addresses *first = TAILQ_FIRST(&file->wanted), *wanted;
    size_t wanted_count = 0;
    for (wanted = first; wanted; wanted = TAILQ_NEXT(wanted, link))
        wanted_count += wanted->count;
    /* Copying pays only if it frees much. */
    if (wanted_count > (file->cache.addresses.count + file->cache.questions.count) / 2)
        return;
    struct symbol_cache kept = {0};
    for (wanted = first; wanted; wanted = TAILQ_NEXT(wanted, link)) {
        for (size_t i = 0; i < wanted->count; i++)
            symbol_cache_copy(&kept, &file->cache, wanted->addresses[i]);
    }
    symbol_cache_clear(&file->cache);
    file->cache = kept;
}

static struct wanted_addresses *find_or_add(struct symbol_query *query, struct symbol_file *file)
{
    for (size_t i = query->file_count; i-- > 0;) {
        if (query->files[i]->file == file)
            return query->files[i];
    }
    if (!array_reserve(&query->files, &query->file_capacity, query->file_count + 1,
                       sizeof(struct wanted_addresses *)))
        return NULL;
    struct wanted_addresses *wanted = calloc(1, sizeof *wanted);
    if (!wanted)
        return NULL;
    wanted->file = file;
    file->references++;
    return query->files[query->file_count++] = wanted;
}

/* A question comes next to the address that it is about. */
static int by_address(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    if (question_subject(a) != question_subject(b))
        return question_subject(a) < question_subject(b) ? -1 : 1;
    return (a > b) - (a < b);
}

void symbol_query_add(struct symbol_query *query, struct symbolizer *symbolizer,
                      struct symbol_file *file, uint64_t address)
{
    if (!symbolizer->workers)
        return;
    query->symbolizer = symbolizer;
    struct wanted_addresses *wanted = find_or_add(query, file);
    if (!wanted ||
        (wanted->sorted &&
         bsearch(&address, wanted->addresses, wanted->sorted, sizeof address, by_address)) ||
        !array_reserve(&wanted->addresses, &wanted->capacity, wanted->count + 1, sizeof address))
        return;
    wanted->addresses[wanted->count++] = address;
    query->has_grown = true;
}

/* In order of address, those that one task takes lie in few units. */
static void start(struct wanted_addresses *wanted)
{
    if (wanted->count == wanted->sorted)
        return;
    qsort(wanted->addresses, wanted->count, sizeof *wanted->addresses, by_address);
    size_t distinct = 0;
    for (size_t i = 0; i < wanted->count; i++) {
        if (!distinct || wanted->addresses[i] != wanted->addresses[distinct - 1])
            wanted->addresses[distinct++] = wanted->addresses[i];
    }
    wanted->count = wanted->sorted = distinct;
    wanted->answered = 0;
    if (!wanted->is_listed)
        TAILQ_INSERT_TAIL(&wanted->file->wanted, wanted, link);
    wanted->is_listed = true;
}

bool symbol_query_poll(struct symbol_query *query)
{
    /* All are listed before any is scheduled, which may drop the answers that nobody wants. */
    for (size_t i = 0; query->has_grown && i < query->file_count; i++)
        start(query->files[i]);
    query->has_grown = false;
    for (size_t i = 0; !query->started && i < query->file_count; i++)
        late_files_look(query->symbolizer, query->files[i]->file);
    query->started = true;
    bool ready = true;
    for (size_t i = 0; i < query->file_count; i++) {
        struct wanted_addresses *wanted = query->files[i];
        if (has_all_answers(wanted) && !awaits_better_file(wanted->file))
            continue;
        ready = false;
        symbol_query_schedule(query->symbolizer, wanted->file);
    }
    return ready;
}

uint64_t symbol_query_generation(const struct symbol_query *query)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < query->file_count; i++)
        sum += query->files[i]->file->generation;
    return sum;
}

void symbol_query_clear(struct symbol_query *query)
{
    for (size_t i = 0; i < query->file_count; i++) {
        struct wanted_addresses *wanted = query->files[i];
        if (wanted->is_listed)
            TAILQ_REMOVE(&wanted->file->wanted, wanted, link);
        symbolizer_release(query->symbolizer, wanted->file);
        free(wanted->addresses);
        free(wanted);
    }
    free(query->files);
    *query = (struct symbol_query){0};
}
