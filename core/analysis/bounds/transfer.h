/* From the facts of a node's operands to those of its results. Each family of operators has a file of rows.
 * The first row that matches a node serves it; without one, its results are what their types allow. */
#ifndef MT_ANALYSIS_BOUNDS_TRANSFER_H
#define MT_ANALYSIS_BOUNDS_TRANSFER_H

#include "core/analysis/bounds/fact.h"
#include "core/analysis/constant.h"

typedef struct {
    mt_bounds *bounds;
    mt_arena *arena; /* lasts for this step */
    const mt_graph *graph;
    const mt_node *node;
    const mt_value *result;
    double sums; /* a product or an attention sets this to the bound on its partial sums */
} mt_step;

typedef struct {
    mt_traits traits; /* the node has one of these, */
    const char *ops;  /* is one of these standard operators, unless NULL, */
    mt_fact (*transfer)(mt_step *step);
    bool (*applies)(const mt_graph *graph, const mt_node *node); /* and passes this, unless NULL */
    enum { MT_READS_NUMBERS, MT_READS_ALL_BUT_FIRST, MT_READS_NOTHING } reads;
    bool every_result; /* else it serves only the first */
} mt_transfer;

/* An empty row ends each. */
extern const mt_transfer mt_norm_transfers[], mt_move_transfers[], mt_elementwise_transfers[],
    mt_reduction_transfers[], mt_product_transfers[];

/* Of an operand that the row reads, and that is no index, size, setting or mask. Any number, if left out. */
mt_fact mt_input_fact(const mt_step *step, size_t slot);
mt_fact mt_operand_or(const mt_step *step, size_t slot, double absent);
const mt_type *mt_operand_type(const mt_step *step, size_t slot);

/* Whether the effort allows for reading so many more elements, which then count as read. */
bool mt_bounds_spend(mt_bounds *bounds, uint64_t elements);

/* An axis as ONNX gives it, counted from the last instead; -1 if the rank would be needed, or lacks it. */
int64_t mt_axis_from_last(const mt_type *type, int64_t axis);

/* The axes that a reduction takes away, a bit for each from the last. False if they are not known. */
bool mt_reduced_axes(const mt_graph *graph, const mt_node *node, uint32_t *out);

/* As mt_terms_of, for any node that normalises from its `axis` on. */
double mt_normalised_terms(const mt_graph *graph, const mt_node *node);

/* ---- Weights, in weights.c */

mt_fact mt_fact_of_tensor(mt_arena *arena, const mt_tensor *tensor);

/* The numbers that the node's constant codes in `slot` stand for, or NULL. */
const mt_tensor *mt_decoded_operand(const mt_step *step, const mt_node *node, size_t slot);

/* A weight as a matrix that multiplies a vector. */
typedef struct {
    const mt_tensor *tensor;
    size_t rows, columns;
    bool sums_rows; /* a result for each column, else for each row */
    size_t groups;  /* of rows, each with its own part of the vector; 1 with `sums_rows` */
    double peak;
} mt_matrix;

/* The span of each result, along the last axis, if each term is within its span or all within their ball.
 * False if that is not worked out. Sets step->sums. */
bool mt_multiply_out(mt_step *step, const mt_matrix *matrix, const mt_span *terms, bool is_ball,
                     mt_fact *out);

#endif
