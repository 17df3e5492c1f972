/* The samples are the leaves of a call tree that has a node wherever stacks part. The root's
 * children are the sets of labels. Every node starts closed, as one sample that stands for all
 * below it, and nodes open from the heaviest down. So a caller of many small stacks keeps its
 * weight, although none of them would be worth keeping alone. */
#include "pprof/prune.h"

#include <stdlib.h>
#include <string.h>

enum { ROOT, ROOT_LEVEL = 0, LABEL_LEVEL = 1 };

struct node {
    double weight;
    uint32_t parent;
    uint32_t level; /* LABEL_LEVEL plus the frames from the outermost; a leaf is one below that */
    uint32_t children, closed_children;
    uint32_t home; /* itself if open, or else its nearest open ancestor */
};

struct prune_tree {
    struct node *nodes; /* the root, a leaf for each sample, then the rest */
    uint32_t node_count;
    uint32_t *order; /* for opening: parents come before their children */
};

static int compare_labels(const struct profile_sample *a, const struct profile_sample *b)
{
    if (a->label_count != b->label_count)
        return a->label_count < b->label_count ? -1 : 1;
    return memcmp(a->labels, b->labels, a->label_count * sizeof *a->labels);
}

static size_t shared_frames(const struct profile_sample *a, const struct profile_sample *b)
{
    size_t shared = 0;
    while (shared < a->depth && shared < b->depth &&
           a->locations[a->depth - 1 - shared] == b->locations[b->depth - 1 - shared])
        shared++;
    return shared;
}

static int compare_paths(const void *left, const void *right, void *samples)
{
    struct profile_sample a = profile_sample(samples, *(const uint32_t *)left);
    struct profile_sample b = profile_sample(samples, *(const uint32_t *)right);
    int order = compare_labels(&a, &b);
    if (order)
        return order;
    size_t shared = shared_frames(&a, &b);
    if (shared == a.depth || shared == b.depth)
        return (a.depth > b.depth) - (a.depth < b.depth);
    return a.locations[a.depth - 1 - shared] < b.locations[b.depth - 1 - shared] ? -1 : 1;
}

static int compare_priorities(const void *left, const void *right, void *nodes)
{
    uint32_t i = *(const uint32_t *)left, k = *(const uint32_t *)right;
    const struct node *a = (struct node *)nodes + i, *b = (struct node *)nodes + k;
    /* Labels come before any stack, so that totals by label stay right for as long as can be. */
    if (a->level != b->level && (a->level <= LABEL_LEVEL || b->level <= LABEL_LEVEL))
        return a->level < b->level ? -1 : 1;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    if (a->level != b->level)
        return a->level < b->level ? -1 : 1;
    return (i > k) - (i < k);
}

static uint32_t add_node(struct prune_tree *tree, uint32_t parent, uint32_t level)
{
    tree->nodes[tree->node_count] = (struct node){.parent = parent, .level = level};
    return tree->node_count++;
}

/* Finishes the nodes from `id` up that lie below `level`. Returns the node at that level, which
 * is new if the branch had none. */
static uint32_t climb(struct prune_tree *tree, uint32_t id, uint32_t level)
{
    struct node *nodes = tree->nodes;
    while (nodes[id].level > level) {
        if (nodes[nodes[id].parent].level < level)
            nodes[id].parent = add_node(tree, nodes[id].parent, level);
        struct node *parent = &nodes[nodes[id].parent];
        parent->weight += nodes[id].weight;
        parent->children++;
        id = nodes[id].parent;
    }
    return id;
}

static void build(struct prune_tree *tree, const struct profile *samples, const double *weights)
{
    uint32_t count = samples->samples.count, *sorted = tree->order, last = ROOT;
    for (uint32_t i = 0; i < count; i++)
        sorted[i] = i;
    qsort_r(sorted, count, sizeof *sorted, compare_paths, (void *)samples);

    tree->node_count = 1 + count;
    struct profile_sample previous = {0};
    for (uint32_t i = 0; i < count; i++) {
        struct profile_sample sample = profile_sample(samples, sorted[i]);
        uint32_t parent =
            i > 0 && compare_labels(&previous, &sample) == 0
                ? climb(tree, last, LABEL_LEVEL + (uint32_t)shared_frames(&previous, &sample))
                : add_node(tree, climb(tree, last, ROOT_LEVEL), LABEL_LEVEL);
        last = 1 + sorted[i];
        tree->nodes[last] = (struct node){.weight = weights[sorted[i]],
                                          .parent = parent,
                                          .level = LABEL_LEVEL + (uint32_t)sample.depth + 1};
        previous = sample;
    }
    climb(tree, last, ROOT_LEVEL);

    for (uint32_t id = 0; id < tree->node_count; id++)
        tree->order[id] = id;
    qsort_r(tree->order, tree->node_count, sizeof *tree->order, compare_priorities, tree->nodes);
}

struct prune_tree *prune_create(const struct profile *samples, const double *weights)
{
    struct prune_tree *tree = calloc(1, sizeof *tree);
    if (!tree)
        return NULL;
    /* Each sample adds its leaf and at most one node above it. */
    size_t most_nodes = 1 + 2 * (size_t)samples->samples.count;
    tree->nodes = calloc(most_nodes, sizeof *tree->nodes);
    tree->order = calloc(most_nodes, sizeof *tree->order);
    if (!tree->nodes || !tree->order) {
        prune_destroy(tree);
        return NULL;
    }
    build(tree, samples, weights);
    return tree;
}

void prune_destroy(struct prune_tree *tree)
{
    if (!tree)
        return;
    free(tree->nodes);
    free(tree->order);
    free(tree);
}

/* An open leaf makes a sample, and an open node makes one for all its closed children. */
void prune_to(struct prune_tree *tree, size_t budget)
{
    size_t samples = 1;
    tree->nodes[ROOT].closed_children = tree->nodes[ROOT].children;
    for (uint32_t i = 1; i < tree->node_count; i++) {
        uint32_t id = tree->order[i];
        struct node *node = &tree->nodes[id], *parent = &tree->nodes[node->parent];
        size_t cost = parent->closed_children > 1;
        node->closed_children = node->children;
        node->home = parent->home;
        if (parent->home == node->parent && samples + cost <= budget) {
            node->home = id;
            parent->closed_children--;
            samples += cost;
        }
    }
}

bool prune_sample(const struct prune_tree *tree, size_t index, struct profile_sample *sample)
{
    uint32_t home = tree->nodes[1 + index].home;
    if (home == 1 + index)
        return false;
    size_t kept = home == ROOT ? 0 : tree->nodes[home].level - LABEL_LEVEL;
    sample->locations += sample->depth - kept;
    sample->depth = kept;
    if (home == ROOT)
        sample->label_count = 0;
    return true;
}
