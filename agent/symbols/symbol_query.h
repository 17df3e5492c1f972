/* Has addresses looked up by the symbolizer's workers, while the caller goes on. Their answers
 * stay in the cache for as long as the query exists, for symbolizer_lookup to give.
 * Context: the symbolizer's thread. Nothing here waits for a worker. */
#pragma once

#include "agent/symbols/symbolizer.h"

/* All zero is empty. With a symbolizer that has no workers it stays so, and costs nothing. */
struct symbol_query {
    struct symbolizer *symbolizer;
    struct wanted_addresses **files;
    size_t file_count, file_capacity;
    bool started;
    bool has_grown; /* since the last poll */
};

/* Takes an address or a question. One may be added twice. One that finds no memory is left without
 * a name. */
void symbol_query_add(struct symbol_query *query, struct symbolizer *symbolizer,
                      struct symbol_file *file, uint64_t address);
/* Whether the answers are there. It starts the work on what has been added. A yes holds
 * until the symbolizer is next given a file or collects, as better names may be due then. */
bool symbol_query_poll(struct symbol_query *query);
/* It grows when a better file replaces answers that the query had. */
uint64_t symbol_query_generation(const struct symbol_query *query);
/* Empties it, finished or not. Every query must be cleared before its symbolizer is destroyed. */
void symbol_query_clear(struct symbol_query *query);

/* Whether symbolizer_lookup can name the address without a query. */
bool symbolizer_can_name(const struct symbolizer *symbolizer, const struct symbol_file *file,
                         uint64_t address);
/* Takes in what the workers have found, and gives them more to do. */
void symbolizer_collect(struct symbolizer *symbolizer);
/* Readable while there is something to collect; -1 without workers. */
int symbolizer_descriptor(const struct symbolizer *symbolizer);
