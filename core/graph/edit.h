/* The one door for changes. An edit holds a draft that starts as a view of its base snapshot and copies each
 * record on first write, so its cost follows what it touches. It keeps producers, uses and names right; types
 * are left to inference (infer.h), which runs on the draft before it is finished.
 *
 * Nothing here fails on good ids, and a bad id is an assert. Strings and id arrays are copied. Tensors, types
 * and the arrays inside attributes are not: they come from the edit's arena or from the base. A record read
 * from the draft may be out of date after the next change; one read from the base never changes. */
#ifndef MT_GRAPH_EDIT_H
#define MT_GRAPH_EDIT_H

#include "core/graph/graph.h"

typedef struct mt_edit mt_edit;

/* The edit lives in `owner`. Unless it was finished, freeing that arena drops the draft. */
mt_edit *mt_edit_begin(mt_arena *owner, const mt_graph *base);

/* Freezes the draft and gives the caller a reference: to the base itself, if nothing was changed. */
const mt_graph *mt_edit_finish(mt_edit *edit);

const mt_graph *mt_edit_base(const mt_edit *edit); /* NULL while a file is being read */
const mt_graph *mt_edit_draft(const mt_edit *edit);
mt_arena *mt_edit_arena(mt_edit *edit); /* lives as long as the new snapshot */

/* Where a node goes: in `scope` before `before`, or at its end if that is MT_NONE. Nodes added at one place
 * stand in the order in which they were added. */
typedef struct {
    mt_scope_id scope;
    mt_node_id before;
} mt_place;

mt_place mt_edit_before(const mt_edit *edit, mt_node_id node);
mt_place mt_edit_after(const mt_edit *edit, mt_node_id node);
mt_place mt_edit_top(const mt_edit *edit, mt_scope_id scope);
mt_place mt_edit_after_value(const mt_edit *edit, mt_value_id value); /* the first place that can read it */

/* Lists written in place: MT_IDS(x, scale), MT_ATTRS(mt_attr_int("axis", 1)). */
typedef struct {
    const uint32_t *items;
    size_t count;
} mt_ids;

typedef struct {
    const mt_attr *items;
    size_t count;
} mt_attrs;

#define MT_IDS(...) ((mt_ids){(const uint32_t[]){__VA_ARGS__}, MT_COUNT(((const uint32_t[]){__VA_ARGS__}))})
#define MT_ATTRS(...) ((mt_attrs){(const mt_attr[]){__VA_ARGS__}, MT_COUNT(((const mt_attr[]){__VA_ARGS__}))})
#define MT_NO_ATTRS ((mt_attrs){NULL, 0})

mt_attr mt_attr_int(const char *name, int64_t value);
mt_attr mt_attr_float(const char *name, float value);
mt_attr mt_attr_tensor(const char *name, const mt_tensor *tensor);
mt_attr mt_attr_body(const char *name, mt_scope_id body);
mt_attr mt_attr_string(mt_arena *arena, const char *name, const char *value);
mt_attr mt_attr_ints(mt_arena *arena, const char *name, size_t count, const int64_t *values);

/* ---- Nodes */

typedef struct {
    const char *op;
    const char *domain; /* NULL for the default one */
    const char *name; /* a hint, made unique. NULL derives one from the first output; "" leaves it unnamed */
    mt_ids inputs;
    mt_ids outputs; /* values that nothing defines yet */
    mt_attrs attrs; /* bodies among them become this node's */
    mt_scope_id callee;
    const void *origin; /* of a node whose doc string and unknown fields it takes over */
} mt_node_spec;

mt_node_id mt_edit_add_node(mt_edit *edit, mt_place place, const mt_node_spec *spec);

/* Its bodies go with it. Outputs that are still used stay, undefined, for another node to take; the rest go.
 */
void mt_edit_remove_node(mt_edit *edit, mt_node_id node);

void mt_edit_move_node(mt_edit *edit, mt_node_id node, mt_place place); /* within its scope */
void mt_edit_set_op(mt_edit *edit, mt_node_id node, const char *domain, const char *op);
void mt_edit_rename_node(mt_edit *edit, mt_node_id node, const char *name);

/* A slot beyond the last is added, with MT_NONE in any gap. */
void mt_edit_set_input(mt_edit *edit, mt_node_id node, size_t slot, mt_value_id value);
void mt_edit_set_inputs(mt_edit *edit, mt_node_id node, mt_ids inputs);

/* The values that it no longer makes stay, undefined, for the caller to define again or remove. */
void mt_edit_set_output(mt_edit *edit, mt_node_id node, size_t slot, mt_value_id value);
void mt_edit_set_outputs(mt_edit *edit, mt_node_id node, mt_ids outputs);

/* Adds it, or replaces the one of that name. */
void mt_edit_set_attr(mt_edit *edit, mt_node_id node, mt_attr attr);
void mt_edit_remove_attr(mt_edit *edit, mt_node_id node, const char *name); /* if it is there */

/* ---- Values */

/* `hint`, or `hint` with a number, so that no value in any scope has it. */
const char *mt_edit_fresh_name(mt_edit *edit, const char *hint);

/* An undefined value with a fresh name, for a node to make. `type` may be NULL; inference replaces it. */
mt_value_id mt_edit_add_value(mt_edit *edit, mt_scope_id scope, const char *hint, const mt_type *type);

/* It must be unused, and no node's output. An input leaves its scope's list. */
void mt_edit_remove_value(mt_edit *edit, mt_value_id value);

/* Exactly that name: the caller has seen that it is free. */
void mt_edit_rename_value(mt_edit *edit, mt_value_id value, const char *name);

/* Changes the element type of its known and its declared type. Inputs of scopes need this; what nodes make
 * follows by inference. */
void mt_edit_retype(mt_edit *edit, mt_value_id value, mt_dtype dtype);

/* What the file will say of it. A value that has a declaration is written to value_info. */
void mt_edit_declare(mt_edit *edit, mt_value_id value, const mt_type *type);

/* New data, of any type and shape, for an initializer or a Constant node. An undefined value or an input
 * becomes an initializer. */
void mt_edit_set_tensor(mt_edit *edit, mt_value_id value, const mt_tensor *tensor);

/* Every node that reads `from` reads `to`. Outputs of scopes are not touched. */
void mt_edit_replace_uses(mt_edit *edit, mt_value_id from, mt_value_id to);

/* ---- Scopes */

/* An empty body in `parent`, for mt_attr_body. `origin` is that of a body which it copies, or NULL. */
mt_scope_id mt_edit_add_body(mt_edit *edit, mt_scope_id parent, const void *origin);
void mt_edit_remove_function(mt_edit *edit, mt_scope_id function);

/* A port whose value stays in the list keeps its doc string; so does one whose value is replaced in place. */
void mt_edit_set_scope_inputs(mt_edit *edit, mt_scope_id scope, mt_ids values);
void mt_edit_set_scope_outputs(mt_edit *edit, mt_scope_id scope, mt_ids values);
void mt_edit_set_scope_output(mt_edit *edit, mt_scope_id scope, size_t index,
                              mt_value_id value); /* or appends */

/* Imports a domain in the main graph or a function; version 0 drops the import. Raising the main graph's
 * default opset raises the IR version to the one released with it. */
void mt_edit_set_opset(mt_edit *edit, mt_scope_id root, const char *domain, int64_t version);

/* Never lowers it. Leaving IR 3, initializers stop being inputs: from IR 4 on they would be mere defaults. */
void mt_edit_need_ir(mt_edit *edit, int64_t version);

/* ---- For inference. None copies a record that already says the same. */

void mt_edit_set_unsorted(mt_edit *edit, mt_scope_id scope, bool unsorted);
void mt_edit_set_type(mt_edit *edit, mt_value_id value, const mt_type *type);
void mt_edit_set_fault(mt_edit *edit, mt_node_id node, const mt_fault *fault); /* copied; NULL clears it */

#endif
