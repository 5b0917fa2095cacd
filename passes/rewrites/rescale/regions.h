/* Which values must share a scale, and what happens where scales meet. It follows from the file alone.
 *
 * A value's shift is the power of two that it is multiplied by. A region has one free number, and each
 * member's shift is its degree times that: 1 for a residual stream, 2 for its squares. A value in no region
 * keeps its scale. A joint is an operand that may arrive with another shift than its reader needs. Closing
 * that gap at every joint keeps the model's results, whatever number each region has. */
#ifndef MT_RESCALE_REGIONS_H
#define MT_RESCALE_REGIONS_H

#include "core/analysis/flow.h"

enum { MT_MOST_JOINT_TERMS = 4 };

typedef enum {
    MT_JOINT_MUL,      /* a Mul closes the gap */
    MT_JOINT_CONSTANT, /* it is folded into the operand */
    MT_JOINT_EPSILON,  /* or into the node's epsilon */
} mt_joint_kind;

typedef struct {
    mt_joint_kind kind;
    const mt_node *node; /* NULL for an output of `scope` */
    mt_scope_id scope;
    uint32_t slot;
    const mt_value *operand; /* of a constant, the value that holds its data; NULL for an epsilon */
    bool is_factor;          /* its relative error becomes the result's, as a term's does not */
    size_t term_count;       /* the gap is the sum of each weight times its region's number */
    struct {
        uint32_t region;
        int weight;
    } terms[MT_MOST_JOINT_TERMS];
} mt_joint;

typedef struct {
    mt_id_list members; /* values */
    mt_id_list joints;
    bool is_stored; /* a matrix with several readers, and what only moves it */
} mt_scale_region;

typedef struct {
    uint32_t region; /* 0 for none */
    int degree;
} mt_membership;

typedef struct {
    const mt_flow *flow;
    MT_LIST(mt_scale_region) list; /* the first is empty, as are those that merged into others */
    MT_LIST(mt_joint) joints;
    mt_membership *by_value;
} mt_regions;

/* With `part_squares` a square begins a region of its own, so that a Mul can stand ahead of it. */
const mt_regions *mt_regions_find(mt_arena *arena, const mt_graph *graph, bool part_squares);

/* Whether a Mul can close the gap. ONNX Runtime has none for opsets before 7. */
bool mt_joint_takes_mul(const mt_graph *graph, const mt_joint *joint);

/* `numbers` is by region. */
int mt_shift_of(const mt_regions *regions, const int *numbers, const mt_value *value);
int mt_gap_at(const mt_joint *joint, const int *numbers);

#endif
