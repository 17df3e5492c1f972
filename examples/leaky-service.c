/* A pretend shop that serves made-up requests. It knows nothing of smolder. Its heap has three
 * parts: pages that are freed at once, a cache that fills and then stays level, and a leak. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PAGE_BYTES = 64 << 10, ORDER_BYTES = 16 << 10, PRODUCT_BYTES = 8 << 10, CACHE_SLOTS = 1024 };

struct product {
    uint32_t id;
    unsigned char description[PRODUCT_BYTES];
};

struct order {
    uint32_t card;
    unsigned char basket[ORDER_BYTES];
};

static struct product *cache[CACHE_SLOTS];

static uint32_t checksum(const unsigned char *bytes, size_t size)
{
    uint32_t sum = 2166136261u;
    for (size_t i = 0; i < size; i++)
        sum = (sum ^ bytes[i]) * 16777619u;
    return sum;
}

static const struct product *cache_product(uint32_t id)
{
    struct product **slot = &cache[id % CACHE_SLOTS];
    if (!*slot || (*slot)->id != id) {
        free(*slot);
        *slot = malloc(sizeof **slot);
        if (*slot) {
            (*slot)->id = id;
            memset((*slot)->description, (int)id, PRODUCT_BYTES);
        }
    }
    return *slot;
}

static uint32_t render_page(const struct product *product)
{
    unsigned char *page = malloc(PAGE_BYTES);
    if (!page)
        return 0;
    for (size_t at = 0; at < PAGE_BYTES; at += PRODUCT_BYTES)
        memcpy(page + at, product->description, PRODUCT_BYTES);
    uint32_t tag = checksum(page, PAGE_BYTES);
    free(page);
    return tag;
}

static bool charge_card(const struct order *order)
{
    return (order->card + checksum(order->basket, ORDER_BYTES)) % 3 != 0;
}

static bool place_order(uint32_t card)
{
    struct order *order = malloc(sizeof *order);
    if (!order)
        return false;
    order->card = card;
    memset(order->basket, (int)card, ORDER_BYTES);
    if (!charge_card(order)) /* The leak: a declined order is never freed. */
        return false;        /* NOLINT(clang-analyzer-unix.Malloc) */
    free(order);
    return true;
}

static uint32_t serve_request(void)
{
    uint32_t request = (uint32_t)random();
    const struct product *product = cache_product(request % (2 * CACHE_SLOTS));
    uint32_t tag = product ? render_page(product) : 0;
    return random() % 4 == 0 && !place_order(request) ? 0 : tag;
}

int main(int argc, char **argv)
{
    bool forever = argc == 2 && strcmp(argv[1], "--forever") == 0;
    if (argc > 1 && !forever) {
        fputs("Usage: leaky-service [--forever]\n\n"
              "Serves 20,000 requests at full speed, or about 200 a second for ever.\n",
              stderr);
        return 2;
    }
    unsigned long served = 0, failed = 0;
    for (; forever || served < 20000; served++) {
        failed += serve_request() == 0;
        if (forever)
            nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    }
    printf("served %lu requests, of which %lu failed\n", served, failed);
    return EXIT_SUCCESS;
}
