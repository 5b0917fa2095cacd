/* Inside the retyping engine. It takes three steps, a file each:
 *
 *     constraints.c  Operands that must have one type form a group, which takes a constraint.
 *     solve.c        Every group gets its type.
 *     insert_casts.c Each value is made in its producer's type, and cast once to each other type that is
 * read.
 *
 * Casts between compute types take no part: a reader sees through them to the value's root, and the last step
 * keeps those that still serve. */
#ifndef MT_RETYPE_TYPING_H
#define MT_RETYPE_TYPING_H

#include "core/base/partition.h"
#include "passes/hazards/chains.h"
#include "passes/rewrites/retype/region.h"

/* When groups are joined, the later constraint wins. */
typedef enum {
    MT_FOLLOWS_PRODUCER, /* an input that takes any type: of a Shape, or of a Cast to an integer */
    MT_FOLLOWS_READERS,  /* a weight, or the output of a Cast from an integer */
    MT_FOLLOWS_BOTH,     /* data on the move: it changes unless it is better off with its neighbours */
    MT_CHANGES,
    MT_WIDENS, /* bf16 that cannot be f16: it becomes f32, as ONNX Runtime has no kernels for it */
    MT_STAYS,
} mt_constraint;

typedef uint32_t mt_group_id; /* MT_NONE for an operand that is of no compute type */

typedef struct {
    mt_group_id id;
    mt_constraint constraint;
    mt_dtype before, after;
    int opset;          /* that the change needs, or 0 */
    const char *reason; /* why it does not take the target type; NULL where there is nothing to tell */
} mt_group;

/* One reading of a value of a compute type: by a node, or as an output of a scope. */
typedef struct {
    mt_value_id value;
    mt_group_id group;
    mt_node_id node;   /* or MT_NONE, and then */
    mt_scope_id scope; /* lists it */
    uint32_t slot;
} mt_typed_use;

/* Where a value comes from. */
typedef struct {
    mt_group_id producer;
    mt_value_id root;
    mt_node_id detour; /* a Cast on the way from its root that loses precision */
} mt_origin;

typedef struct {
    mt_rewrite *rw;
    mt_arena *arena;
    const mt_graph *graph;
    const mt_retype_request *request;
    int opset_ceiling; /* above 0 in a trial, which may assume opsets up to it and records nothing */
    mt_region region;
    const mt_chains *chains; /* or NULL */

    MT_LIST(mt_group) groups;
    mt_partition joined; /* of their ids: the leader speaks for all */
    MT_LIST(mt_typed_use) readings;
    mt_id_table origins, slots;
} mt_typing;

static inline mt_origin *mt_typing_origin(const mt_typing *typing, mt_value_id value)
{
    return mt_id_table_at(&typing->origins, value);
}

/* The groups of the node's inputs, then of its outputs. NULL if it has none. */
static inline mt_group_id *mt_typing_slots(const mt_typing *typing, mt_node_id node)
{
    return *(mt_group_id **)mt_id_table_at(&typing->slots, node);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a declarator */
#define MT_EACH_OF_REGION(type, item, typing, list, lookup)                                            \
    for (size_t item##_at = 0; item##_at < (typing)->region.list.count; item##_at++)                   \
        for (const type *item = lookup((typing)->graph, (typing)->region.list.items[item##_at]); item; \
             item = NULL)
#define MT_EACH_TYPED_NODE(node, typing) MT_EACH_OF_REGION(mt_node, node, typing, nodes, mt_graph_node)
#define MT_EACH_TYPED_VALUE(value, typing) MT_EACH_OF_REGION(mt_value, value, typing, values, mt_graph_value)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The first two steps. */
mt_typing mt_typing_decide(mt_rewrite *rw, mt_arena *arena, const mt_retype_request *request,
                           int opset_ceiling);

void mt_typing_constrain(mt_typing *typing);
void mt_typing_solve(mt_typing *typing);
void mt_typing_insert_casts(mt_typing *typing);

/* ---- Groups */

/* MT_NONE for an unknown type. */
mt_group_id mt_typing_add(mt_typing *typing, mt_dtype dtype, mt_constraint constraint);

/* Groups of different types cannot be one. Whatever links them then works as it is, so both stay. */
void mt_typing_join(mt_typing *typing, mt_group_id a, mt_group_id b);

/* It cannot, or should not, have the target type. The first reason given is kept. */
void mt_typing_keep_wide(mt_typing *typing, mt_group_id id, const char *reason);

/* It stays exactly as it is. With `hold`, the reason replaces any that was found so far. */
void mt_typing_pin(mt_typing *typing, mt_group_id id, const char *reason);
void mt_typing_hold(mt_typing *typing, mt_group_id id, const char *reason);

/* Valid until a group is added. MT_NONE gives a group that stays, of an unknown type. */
mt_group *mt_typing_find(const mt_typing *typing, mt_group_id id);

/* The group that makes the value's root. */
mt_group *mt_typing_source(const mt_typing *typing, mt_value_id value);

/* Whether the request covers the node, before anything speaks against changing it. */
bool mt_typing_covers(const mt_typing *typing, const mt_node *node);

/* The constraint of a group that the engine, and not the user, keeps from the target type. */
mt_constraint mt_typing_wide_constraint(const mt_typing *typing, const mt_group *group);

bool mt_typing_changes_any(const mt_typing *typing);

static inline bool mt_group_changed(const mt_group *group)
{
    return group->after != group->before;
}

#endif
