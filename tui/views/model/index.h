/* What the screen needs of every node, packed so that a pass over 200,000 of them takes a millisecond. The
 * index of one snapshot is made from that of another, at the cost of their difference and one such pass. */
#ifndef MT_VIEWS_MODEL_INDEX_H
#define MT_VIEWS_MODEL_INDEX_H

#include "core/graph/census.h"

/* A name scope, such as /encoder/layer.3/. Group 0 holds all; a group's parent has a lower number. */
typedef struct {
    const char *path; /* ends in a slash */
    uint32_t length, parent, depth;
} mt_module;

typedef struct {
    mt_node_id next;
    uint32_t group;
    float weight_bytes; /* each weight counts at one of its readers */
    uint8_t dtype;      /* of its first output */
    bool present : 1, has_bodies : 1;
    bool plumbing : 1;  /* a constant, arithmetic on shapes, or a quantiser */
    bool quantiser : 1; /* another row can stand for it (quantisers.h) */
    bool converts : 1;  /* a Cast or a possible quantiser, whose entry depends on its neighbours */
} mt_entry;

typedef struct {
    mt_arena arena;
    const mt_graph *graph; /* retained; NULL for a free slot */
    mt_census census;
    uint32_t limit, capacity, count;
    mt_entry *entries; /* by node id, below `limit` */
    uint32_t *numbers; /* by node id: #N */
    mt_node_id *nodes; /* by number */
    uint64_t used_at;
} mt_index;

/* The indexes of the last few snapshots of one model. All zero is empty. */
typedef struct {
    mt_arena arena;
    MT_LIST(mt_module) groups;
    uint32_t *slots; /* a hash table of groups */
    size_t slot_count;
    bool has_modules; /* some node has named its module */
    mt_index recent[4];
    uint64_t clock;
} mt_indexes;

/* Valid until three other snapshots have been asked for. */
const mt_index *mt_index_of(mt_indexes *indexes, const mt_graph *graph);

/* Numbers from `first` up to, but without, `end`. */
typedef struct {
    uint32_t first, end;
} mt_number_span;

/* Turns `index` into that of `graph` in place, which spares the pass. Outside *changed, the nodes and their
 * order are as they were. False, with nothing done, unless that is quicker than mt_index_of. */
bool mt_index_follow(mt_indexes *indexes, const mt_index *index, const mt_graph *graph,
                     mt_number_span *changed);

void mt_indexes_free(mt_indexes *indexes);

static inline bool mt_index_has(const mt_index *index, mt_node_id node)
{
    return node < index->limit && index->entries[node].present;
}

#endif
