/* pinning [churn | crowd | fork]: leaves holes between blocks whose sites are known. With `churn`,
 * threads go on to allocate and free while those are measured. `crowd` adds very many blocks that
 * pin nothing, and `fork` does it all in a child. */
#include <pthread.h>
#include <smolder.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/fragmentation/shape.h"
#include "tests/heap/programs/program.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): it defines a function */
#define FILLING(name)                                \
    SITE void *name(void)                            \
    {                                                \
        return memset(use(malloc(BLOCK)), 1, BLOCK); \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

FILLING(scratch)
FILLING(pins_much)
FILLING(pins_little)
FILLING(bystander)

static atomic_bool done;

/* Large blocks are unmapped as they are freed, and small ones empty their slabs. */
static void *churn(void *unused)
{
    void *blocks[256];
    while (!done) {
        for (int i = 0; i < 256; i++)
            blocks[i] = use(malloc(i % 64 ? 3000 : 40 * MIB));
        for (int i = 0; i < 256; i++)
            free(blocks[i]);
    }
    return unused;
}

static void measure_under_churn(void)
{
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        check(pthread_create(&threads[i], NULL, churn, NULL) == 0);
    for (int i = 0; i < 5; i++)
        check(smolder_flush() == SMOLDER_OK);
    done = true;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    pid_t child = strcmp(mode, "fork") == 0 ? fork() : 0;
    int status;
    if (child)
        return waitpid(child, &status, 0) != child || status != 0;
    for (int i = 0; strcmp(mode, "crowd") == 0 && i < CROWD; i++)
        use(malloc(16));
    static void *holes[3 * GROUPS];
    size_t count = 0;
    for (int i = 0; i < BYSTANDERS; i++)
        bystander();
    while ((uintptr_t)bystander() / BLOCK % SLAB_BLOCKS !=
           SLAB_BLOCKS - 1) { /* the end of a slab */
    }
    for (int group = 0; group < GROUPS; group++) {
        int stay = group / (SLAB_BLOCKS / 4) % MUCH_EVERY ? 3 : 1;
        for (int i = stay; i < 4; i++)
            holes[count++] = scratch();
        for (int i = 0; i < stay; i++)
            stay == 1 ? pins_much() : pins_little();
    }
    while (count)
        free(holes[--count]);
    if (strcmp(mode, "churn") == 0)
        measure_under_churn();
}
