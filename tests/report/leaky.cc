// A leak, a cache that fills and then evicts, heavy churn, and one spike between two snapshots.
#include <cstdlib>
#include <deque>
#include <vector>

#include <smolder.h>

using Block = std::vector<char>;

constexpr size_t BLOCK_SIZE = 4096;
constexpr int ROUNDS = 16;

// Without it the compiler may remove an allocation that nothing reads.
static const void *volatile last_seen;

static void forget(size_t blocks)
{
    while (blocks--)
        last_seen = new Block(BLOCK_SIZE);
}

static void remember(std::deque<Block> &cache, size_t blocks, size_t capacity)
{
    while (blocks--) {
        cache.emplace_back(BLOCK_SIZE);
        if (cache.size() > capacity)
            cache.pop_front();
    }
}

static std::vector<Block> churn(size_t blocks)
{
    return {blocks, Block(BLOCK_SIZE)};
}

static void spike(size_t blocks)
{
    std::vector<Block> all(blocks, Block(BLOCK_SIZE));
    last_seen = all.data();
}

int main()
{
    std::deque<Block> cache;
    std::vector<Block> working_set;
    for (int round = 0; round < ROUNDS; round++) {
        forget(128);
        remember(cache, 1024, 4096);
        working_set = churn(2048);
        if (round == ROUNDS / 2)
            spike(16384);
        if (smolder_flush() != SMOLDER_OK)
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
