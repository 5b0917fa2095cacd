/* Regions in the making. regions.c says what each node ties together; this merges the regions, and keeps what
 * could not be merged. */
#ifndef MT_RESCALE_TIES_H
#define MT_RESCALE_TIES_H

#include "passes/rewrites/rescale/regions.h"

/* A joint while regions still merge: the reader needs the sum of each weight times its value's shift. */
typedef struct {
    mt_joint joint;
    size_t count;
    struct {
        const mt_value *value;
        double weight;
    } needs[MT_MOST_JOINT_TERMS];
} mt_demand;

typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    mt_regions *regions;
    double *degrees; /* by value; they become whole numbers at the end */
    MT_LIST(mt_demand) demands;
    const mt_value ***leaders; /* by scope and output: the value outside whose scale it needs, or NULL */
    bool part_squares;
} mt_ties;

bool mt_is_scalable(const mt_value *value);
bool mt_is_dense_float(const mt_tensor *tensor);

/* The constant that one reader can have scaled for itself: a matrix only if it has no other. Else NULL. */
const mt_value *mt_own_constant(const mt_graph *graph, const mt_value *value);

uint32_t mt_ties_region(const mt_ties *t, const mt_value *value);
bool mt_ties_is_computed(const mt_ties *t, const mt_value *value);
void mt_ties_enrol(mt_ties *t, const mt_value *value, uint32_t region, double degree);
/* Into the leader's region, at its degree. */
void mt_ties_follow(mt_ties *t, const mt_value *value, const mt_value *leader);
void mt_ties_found(mt_ties *t, const mt_value *value, bool is_stored);
bool mt_degree_is_modest(double degree);

/* Makes one region in which the two have one degree, if that can be. */
bool mt_ties_unite(mt_ties *t, const mt_value *a, const mt_value *b);

mt_demand *mt_ties_demand(mt_ties *t, mt_joint joint);
void mt_demand_add(mt_demand *d, const mt_value *value, double weight);
mt_demand *mt_ties_demand_at(mt_ties *t, const mt_node *node, size_t slot);

/* The operand needs `power` times the shift of `like`, which may be NULL. Gives the demand, if it takes one.
 */
mt_demand *mt_tie(mt_ties *t, const mt_node *node, size_t slot, const mt_value *like, double power);

/* Makes the degrees whole numbers, and joints of the demands. */
void mt_ties_finish(mt_ties *t);

#endif
