/* Questions about a snapshot. Each takes constant time unless it says otherwise. */
#ifndef MT_GRAPH_QUERY_H
#define MT_GRAPH_QUERY_H

#include "core/graph/graph.h"

/* Whether it is this operator of the default domain, or of `domain`. `node` may be NULL. */
bool mt_node_is(const mt_node *node, const char *op);
bool mt_node_is_in(const mt_node *node, const char *domain, const char *op);

/* Whether it is one of the default domain's operators in `ops`, a list like "Add Sub Mul". */
bool mt_node_is_any(const mt_node *node, const char *ops);

/* NULL where the slot is left out or beyond the last. */
const mt_value *mt_node_input(const mt_graph *graph, const mt_node *node, size_t slot);
const mt_value *mt_node_output(const mt_graph *graph, const mt_node *node, size_t slot);

/* NULL if it has none of that name. */
const mt_attr *mt_node_attr(const mt_node *node, const char *name);

/* Whether one of its attributes is left to the call of its function. */
bool mt_node_has_references(const mt_node *node);

/* The fallback stands in for an attribute that is absent, of another kind, or a reference. */
int64_t mt_node_int(const mt_node *node, const char *name, int64_t fallback);
int64_t mt_node_int_at(const mt_node *node, const char *name, size_t index, int64_t fallback); /* of a list */
double mt_node_float(const mt_node *node, const char *name, double fallback);
const char *mt_node_string(const mt_node *node, const char *name, const char *fallback);

/* The version of its domain that is imported where it stands, or 0. */
int64_t mt_node_opset(const mt_graph *graph, const mt_node *node);
int64_t mt_scope_opset(const mt_graph *graph, mt_scope_id scope, const char *domain);

const char *mt_display_name(const mt_graph *graph, const mt_node *node); /* its own, or its result's */

/* For messages: "Conv 'stem'", or for an unnamed node "Conv giving 'y'". */
const char *mt_node_label(mt_arena *arena, const mt_graph *graph, const mt_node *node);

/* These accept a NULL value. */
mt_dtype mt_value_dtype(const mt_value *value);  /* MT_UNKNOWN unless it is a dense tensor */
double mt_value_elements(const mt_value *value); /* how many its shape says; NaN if that is not known */
const mt_node *mt_value_producer(const mt_graph *graph, const mt_value *value);

/* f64, f32, f16 and bf16 are the types that models compute in. The second gives that type, for a tensor or
 * for the tensors in sequences and optionals, and MT_UNKNOWN for any other value. */
bool mt_is_compute_type(mt_dtype dtype);
mt_dtype mt_compute_type_of(const mt_value *value);

/* Its data, if that is readable and no caller can feed another in its place (from IR 4 on, an initializer
 * that is also an input is only a default). */
const mt_tensor *mt_value_constant(const mt_graph *graph, const mt_value *value);

/* Whether it is a weight that a caller may override: one that is also an input of the model, from IR 4 on. */
bool mt_value_is_default(const mt_graph *graph, const mt_value *value);

bool mt_value_is_defined(const mt_value *value);
bool mt_value_is_used(const mt_value *value); /* read by a node, or an output of a scope */

bool mt_has_functions(const mt_graph *graph); /* costs the number of scopes */

/* Whether the call's floats have the types that are known in its function, which all its calls agree on. */
bool mt_call_agrees(const mt_graph *graph, const mt_node *call);

/* Whether `inner` is `outer` or is nested in it. */
bool mt_scope_contains(const mt_graph *graph, mt_scope_id outer, mt_scope_id inner);

/* The node whose body holds this one, or NULL. */
const mt_node *mt_node_owner(const mt_graph *graph, const mt_node *node);

/* The node of `scope` that is `node` or holds it at some depth; NULL if there is none. */
const mt_node *mt_node_ancestor_in(const mt_graph *graph, const mt_node *node, mt_scope_id scope);

/* "" for the main graph, "If_3.then_branch" for a body, the name of a function; nested ones joined by " > ".
 */
const char *mt_scope_path(mt_arena *arena, const mt_graph *graph, mt_scope_id scope);

/* Adds the values that a node's bodies take from outside it, at any depth; one may come more than once. Costs
 * the size of the bodies. */
void mt_node_captures(mt_arena *arena, const mt_graph *graph, const mt_node *node, mt_id_list *out);

/* The value that `name` means in `scope`: its own, or else the nearest enclosing scope's. */
const mt_value *mt_graph_resolve(const mt_graph *graph, mt_scope_id scope, const char *name);

/* Every value, or every node, of that name in any scope, by rising id. */
mt_id_list mt_graph_values_named(mt_arena *arena, const mt_graph *graph, const char *name);
mt_id_list mt_graph_nodes_named(mt_arena *arena, const mt_graph *graph, const char *name);

/* How many there are, counting no further than 2. */
unsigned mt_graph_value_namesakes(const mt_graph *graph, const char *name);
unsigned mt_graph_node_namesakes(const mt_graph *graph, const char *name);

#endif
