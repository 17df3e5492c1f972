/* Chooses which stacks keep their detail, for use within this folder. */
#pragma once

#include "pprof/profile.h"

struct prune_tree;

/* `samples` must outlive the tree. `weights` has one entry for each sample. NULL when out of
 * memory. */
struct prune_tree *prune_create(const struct profile *samples, const double *weights);
void prune_destroy(struct prune_tree *tree);

/* Keeps the heaviest branches that make at most `budget` distinct samples, or one. */
void prune_to(struct prune_tree *tree, size_t budget);
/* False if the sample stays whole. If not, cuts it down to the callers and labels that stay, which
 * leaves room for one more frame. */
bool prune_sample(const struct prune_tree *tree, size_t index, struct profile_sample *sample);
