/* The inference of one node: from its operands' types and its attributes to its results' types. The operator
 * table gives the element types, and then the operator's rule (rules/) gives what the table cannot say. */
#ifndef MT_INFER_INFERENCE_H
#define MT_INFER_INFERENCE_H

#include "core/graph/query.h"
#include "core/infer/type_pool.h"
#include "core/ops/schema.h"

#include <string.h>

typedef struct {
    const mt_graph *graph;
    const mt_node *node; /* in a function, a copy with the call's attributes filled in */
    const mt_op *op;     /* or NULL */
    int64_t opset;
    mt_pool *pool;
    const mt_type **inputs;  /* one for each of the node's */
    const mt_type **outputs; /* the same; NULL at first */
    mt_fault fault;          /* the first one found, if it has a message */
    bool has_references;     /* an attribute's value is not known, so no default may be assumed */
    bool tentative;          /* a declaration that says otherwise is believed */
    bool faultless;          /* whatever is wrong with its types has been reported elsewhere */
} mt_inference;

/* Records a fault unless there is an error already. The message is put after the node's label. */
void mt_inference_fault(mt_inference *it, mt_fault_kind kind, mt_value_id value, const char *format, ...)
    MT_PRINTF(4, 5);

/* For messages: "f32", "seq(f16)" or "a sequence". */
const char *mt_inference_type_text(const mt_inference *it, const mt_type *type);

/* Sets `op` and `opset`. An operator that the table lacks gets a note. */
void mt_inference_find_op(mt_inference *it);

/* Checks the operands, and gives each result its element type, without a shape. */
void mt_inference_element_types(mt_inference *it);

/* Runs the operator's rule, if it has one. */
void mt_inference_apply_rule(mt_inference *it);

/* Checks that nothing which decides the results' types is missing, and that the operator can give them at
 * this opset. */
void mt_inference_check_results(mt_inference *it);

/* The element type that an attribute, or its default, gives this result; `bound` is the one that operands
 * give it. Returns `bound` where attributes have no say. */
mt_dtype mt_inference_chosen_type(mt_inference *it, size_t slot, mt_dtype bound);

/* Whether it is one of ONNX's own, and not a vendor's. */
static inline bool mt_domain_is_standard(const char *domain)
{
    return !*domain || strncmp(domain, "ai.onnx", 7) == 0;
}

static inline bool mt_has_input(const mt_inference *it, size_t slot)
{
    return slot < it->node->input_count && it->node->inputs[slot] != MT_NONE;
}

static inline const mt_type *mt_input_type(const mt_inference *it, size_t slot)
{
    return slot < it->node->input_count ? it->inputs[slot] : NULL;
}

/* A slot beyond the node's last is ignored. */
static inline void mt_give_type(mt_inference *it, size_t slot, const mt_type *type)
{
    if (slot < it->node->output_count)
        it->outputs[slot] = type;
}

#endif
