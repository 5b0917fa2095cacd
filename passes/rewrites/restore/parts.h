/* What the files of this folder share. */
#ifndef MT_RESTORE_PARTS_H
#define MT_RESTORE_PARTS_H

#include "passes/rewrites/restore/restore.h"

typedef struct {
    const mt_tensor *wide, *narrow; /* as the operator on wide numbers takes them */
    const char *name;               /* in the original */
    const char *problem;            /* why `wide` is NULL */
} mt_weight_origin;

struct mt_origins {
    const mt_graph *graph, *original;
    mt_weight_origin *weights; /* by the value of their codes */
    mt_span *clamps;           /* by site, or NULL */
    bool copies;
};

/* Where codes come from, past the nodes that only move or pick them. */
const mt_value *mt_codes_source(const mt_graph *graph, const mt_quant *quant);

/* Whether the node makes `codes`, as an encoder or as its result. */
bool mt_makes_codes(const mt_graph *graph, const mt_node *node, const mt_value *codes, mt_quant *out);

/* ---- An operator on codes, and the one on wide numbers that it stands for */

enum { MT_MOST_WIDE_INPUTS = 9 };

typedef struct {
    const char *ops;                /* of any domain */
    const char *op;                 /* NULL for what follows "QLinear" in its name */
    int slots[MT_MOST_WIDE_INPUTS]; /* each input's slot plus 1; with none, all but scales and zero points */
    int bias;                       /* the slot of what is added to the result, or 0 */
    const char *domain;             /* NULL for the default one */
    bool rounds_input;              /* it quantises its first input itself */
    bool multiplies;                /* its first two quantised operands, in integers */
} mt_wide_form;

/* NULL if it has none. */
const mt_wide_form *mt_wide_form_of(const mt_node *node);

/* Why that form does not compute the same, or NULL. */
const char *mt_wide_form_refusal(const mt_graph *graph, const mt_node *node);

/* The slots of its inputs in order; one beyond the node's last stands for an input that is left out. */
mt_id_list mt_wide_form_slots(mt_arena *arena, const mt_node *node);

/* Gives the node the operator and the attributes of its form. */
void mt_take_wide_form(mt_edit *edit, const mt_node *node);

/* The node that makes its result: itself, or the Mul that scales the sums of an integer product. Or NULL. */
const mt_node *mt_wide_form_end(const mt_graph *graph, const mt_node *node);

/* ---- Edits */

/* ONNX Runtime quantises the wide weights of a Conv or a Gemm that stands between quantisers, and refuses
 * some such models. A fence, which is a Sum of one operand, hides the pattern. This adds one where the node
 * needs it. */
void mt_fence_layer(mt_edit *edit, mt_node_id id);

/* Both drop the weight that the slot had, if nothing else reads it. */
void mt_replace_operand(mt_edit *edit, mt_node_id id, size_t slot, mt_value_id value);
void mt_store_operand(mt_edit *edit, mt_node_id id, size_t slot, const char *hint, const mt_tensor *tensor);

/* In i8. */
const mt_tensor *mt_zeros_like(mt_arena *arena, const mt_tensor *scales);

/* i8 plus 128. */
const mt_tensor *mt_as_unsigned(mt_arena *arena, const mt_tensor *codes);

/* Opens --from, in the rewrite's scratch. */
mt_status mt_open_origins(mt_rewrite *rw, mt_origins **out, mt_error *err);

#endif
