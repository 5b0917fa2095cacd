/* Filters over nodes: "dtype:f32 op:MatMul,Gemm !attn". A node passes if it meets every term, and a
 * term if it meets one of its comma-separated choices. */
#ifndef MT_VIEWS_MODEL_FILTER_H
#define MT_VIEWS_MODEL_FILTER_H

#include "passes/rule.h"

typedef enum { MT_FILTER_NAME, MT_FILTER_OP, MT_FILTER_DTYPE, MT_FILTER_FINDING } mt_filter_field;

typedef struct {
    mt_filter_field field;
    bool negated;
    mt_words choices;
} mt_filter_term;

typedef MT_LIST(mt_filter_term) mt_filter;

mt_status mt_filter_parse(mt_arena *arena, mt_words words, mt_filter *out, mt_error *err);

/* The node whose row shows a finding: for a Constant, which has none, its reader. MT_NONE if there is none.
 */
mt_node_id mt_finding_node(const mt_graph *graph, const mt_finding *finding);

/* Whether each node passes, by id. `findings` may be NULL. */
const bool *mt_filter_run(mt_arena *arena, const mt_filter *filter, const mt_graph *graph,
                          const mt_findings *findings);

#endif
