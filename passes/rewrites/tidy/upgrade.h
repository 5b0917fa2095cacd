/* Carrying one node to a newer opset. Most operators need nothing; those whose signature or meaning changed
 * have a row for each change. New types, and new operands whose defaults keep the old behaviour, need none.
 */
#ifndef MT_REWRITES_TIDY_UPGRADE_H
#define MT_REWRITES_TIDY_UPGRADE_H

#include "core/graph/edit.h"
#include "passes/args.h"

typedef struct {
    mt_edit *edit;         /* imports `target` already */
    const mt_graph *graph; /* its draft. Values that were added have no type yet */
    mt_arena *arena;
    int64_t target;
    mt_node_id node;
    const char *first_op;             /* the node's operator before any upgrade */
    const struct mt_upgrade_row *row; /* the one at work */
    mt_words *caveats;                /* what the user should know, and no rewrite can mend */
} mt_upgrade;

typedef struct mt_upgrade_row {
    int version;     /* the opset that brought the change */
    const char *ops; /* "Squeeze Unsqueeze" */
    /* The attributes whose values it needs, so that they must not be references. */
    const char *attrs[3];
    /* Input 0 (but for Scan and those that have none) and output 0 are there. A failure gives the reason; the
     * caller names the node.
     */
    mt_status (*apply)(mt_upgrade *up, mt_error *err);
} mt_upgrade_row;

/* Each by rising version, and ended by an all-zero row. They are applied in this order. */
extern const mt_upgrade_row mt_upgrades[], mt_normalize_upgrades[], mt_resize_upgrades[];

/* What ONNX never standardised, or dropped by opset 10. These rows come first, and apply to a node that its
 * opset does not define, whatever that opset is. */
extern const mt_upgrade_row mt_legacy_upgrades[];

/* Applies every row between `from` and the target to up->node. */
mt_status mt_upgrade_node(mt_upgrade *up, int64_t from, mt_error *err);

/* ---- For the rows. The nodes that they add are written as at the row's version, and carried on from there.
 */

const mt_node *mt_upgrade_subject(const mt_upgrade *up);
const mt_type *mt_upgrade_input_type(const mt_upgrade *up, size_t slot); /* NULL when unknown */

/* Of an axis counted from the start; -1 when unknown. */
int64_t mt_known_size(const mt_type *type, int32_t axis);

/* The subject's attributes. */
void mt_upgrade_drop_attr(mt_upgrade *up, const char *name);
void mt_upgrade_set_int(mt_upgrade *up, const char *name, int64_t value);
void mt_upgrade_set_string(mt_upgrade *up, const char *name, const char *value);
bool mt_upgrade_has_string(const mt_upgrade *up, const char *name, const char *fallback, const char *value);

/* A weight that the node can read, named after it and `role`. */
mt_value_id mt_upgrade_weight(mt_upgrade *up, const char *role, const mt_tensor *tensor);
mt_value_id mt_upgrade_ints(mt_upgrade *up, const char *role, size_t count, const int64_t *values);

/* An f32 tensor as a weight of the type of input 0. */
mt_status mt_upgrade_like_input(mt_upgrade *up, const char *role, const mt_tensor *tensor, mt_value_id *out,
                                mt_error *err);

/* Adds a node before the subject, and gives its output. */
mt_value_id mt_upgrade_before(mt_upgrade *up, const char *op, mt_ids inputs, mt_attrs attrs);

/* Passes output `slot` of the subject through a new node, whose inputs are that and `extra` (or MT_NONE). A
 * later call puts its node nearer to the subject. */
void mt_upgrade_after(mt_upgrade *up, size_t slot, const char *op, mt_value_id extra, mt_attrs attrs);

/* Makes the subject work on input 0 as a matrix, split at `axis`, and gives its result the old shape. */
void mt_upgrade_flatten(mt_upgrade *up, int64_t axis);

/* Changes an input, dropping the old one if that was a weight which nothing else reads. */
void mt_upgrade_set_input(mt_upgrade *up, size_t slot, mt_value_id value);

#endif
