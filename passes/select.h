/* Choosing nodes and values by name.
 *
 * NODES is a comma-separated list of terms: a node's name, a glob over names, op:TYPE, value:NAME (the node
 * that makes a value, or the input or weight itself) or #N. A backslash takes the next character literally.
 */
#ifndef MT_PASSES_SELECT_H
#define MT_PASSES_SELECT_H

#include "core/graph/graph.h"
#include "passes/args.h"

/* Ids, rising, each once. `values` holds those that value: terms named. */
typedef struct {
    mt_id_list nodes, values;
} mt_selection;

/* A term that matches nothing is an error, with a suggestion. Plain names cost constant time. */
mt_status mt_select(mt_arena *arena, const mt_graph *graph, const char *nodes, mt_selection *out,
                    mt_error *err);

/* The same where exactly one node must match. */
mt_status mt_select_node(mt_arena *arena, const mt_graph *graph, const char *nodes, const mt_node **out,
                         mt_error *err);

/* One value, by its name (the main graph's wins over namesakes in other scopes), or as NAME@K for the Kth of
 * that name, from 1. */
mt_status mt_select_value(mt_arena *arena, const mt_graph *graph, const char *name, const mt_value **out,
                          mt_error *err);

/* Splits at the commas that no backslash protects, keeping the backslashes. */
mt_words mt_terms_split(mt_arena *arena, const char *list);

/* A name as a term that means just that name, and back. */
const char *mt_term_escape(mt_arena *arena, const char *name);
const char *mt_term_unescape(mt_arena *arena, const char *term);

/* The term that picks this node and no other, and is likeliest to do so in the next export of the model: its
 * name, else value:OUTPUT, else #N. */
const char *mt_node_term(mt_arena *arena, const mt_graph *graph, const mt_node *node);

/* The NODES word for these nodes, in their order. mt_quote it for a command line. */
const char *mt_nodes_word(mt_arena *arena, const mt_graph *graph, mt_id_list nodes);

/* The value:NAME term of this value and no other. */
const char *mt_value_term(mt_arena *arena, const mt_graph *graph, const mt_value *value);

/* What mt_select_value reads back as this value. */
const char *mt_value_operand(mt_arena *arena, const mt_graph *graph, const mt_value *value);

#endif
