/* The second step of retyping: every group gets its type. Those that have a will of their own go first, then
 * those that only move data, then weights, and last the inputs that take any type. */
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/rewrites/retype/operands.h"
#include "passes/rewrites/retype/stored_types.h"
#include "passes/rewrites/retype/typing.h"

/* Whether the target type would lose something of a value of this type. */
static bool is_wide(const mt_typing *typing, mt_dtype dtype)
{
    return dtype != MT_UNKNOWN && !mt_dtype_holds_all(typing->request->target, dtype);
}

static void stay(mt_group *group, const char *reason)
{
    group->constraint = MT_STAYS;
    group->after = group->before;
    group->reason = reason;
}

static void stay_wide(const mt_typing *typing, mt_group *group, const char *reason)
{
    stay(group, reason);
    if (mt_typing_wide_constraint(typing, group) == MT_WIDENS) {
        group->constraint = MT_WIDENS;
        group->after = MT_F32;
    }
}

/* ---- The model's inputs and outputs */

static void solve_port(mt_typing *typing, mt_value_id id, mt_group *group, const char *what)
{
    const mt_value *value = mt_graph_value(typing->graph, id);
    mt_dtype target = typing->request->target;
    if (group->before == MT_UNKNOWN || group->before == target || group->constraint == MT_FOLLOWS_READERS)
        return;
    const char *hazard = typing->chains ? mt_chains_misfit_reason(typing->chains, id) : NULL;
    if (group->constraint == MT_WIDENS || (hazard && group->constraint != MT_STAYS))
        stay(group, hazard ? hazard : group->reason);
    if (typing->opset_ceiling)
        return;
    if (group->constraint == MT_STAYS && group->reason)
        mt_skip_value(typing->rw, value, "the %s stays %s: %s", what, mt_dtype_name(group->before),
                      group->reason);
    else if (group->constraint != MT_STAYS &&
             !mt_site_at_value(typing->rw, value, "the %s becomes %s", what, mt_dtype_name(target)))
        stay(group, NULL);
}

static void solve_interface(mt_typing *typing)
{
    const mt_scope *model = mt_graph_scope(typing->graph, MT_MAIN);
    for (size_t i = 0; i < model->input_count; i++) {
        mt_value_id input = model->inputs[i].value;
        solve_port(typing, input, mt_typing_find(typing, mt_typing_origin(typing, input)->producer), "input");
    }
    for (size_t i = 0; i < typing->readings.count; i++) {
        mt_typed_use reading = typing->readings.items[i];
        if (reading.scope == MT_MAIN && !mt_graph_value(typing->graph, reading.value)->is_input)
            solve_port(typing, reading.value, mt_typing_find(typing, reading.group), "output");
    }
}

/* ---- Data on the move */

static bool is_undecided(const mt_group *group)
{
    return group->constraint == MT_FOLLOWS_BOTH;
}

static bool is_large_weight(const mt_typing *typing, mt_value_id value)
{
    const mt_tensor *tensor = mt_graph_value(typing->graph, mt_typing_origin(typing, value)->root)->tensor;
    return tensor && tensor->count > MT_SMALL_WEIGHT;
}

/* A table that is only looked up in is narrowed like any weight: it may be most of the model. */
static bool arrives_wide(const mt_typing *typing, mt_typed_use reading)
{
    const mt_group *source = mt_typing_source(typing, reading.value);
    if (source->constraint == MT_FOLLOWS_READERS && is_large_weight(typing, reading.value) &&
        mt_node_has(mt_graph_node(typing->graph, reading.node), MT_LOOKS_UP))
        return false;
    return is_wide(typing, source->after);
}

static bool reads_elements(const mt_typing *typing, mt_typed_use reading)
{
    return mt_typing_find(typing, reading.group)->constraint != MT_FOLLOWS_PRODUCER ||
           !mt_node_ignores_elements(mt_graph_node(typing->graph, reading.node), reading.slot);
}

typedef struct link {
    mt_group_id to;
    const struct link *next;
} link;

/* The undecided groups that can be reached from some of them, in one direction. */
typedef struct {
    const link **links;
    bool *reached;
    mt_id_list stack;
} search;

static search search_new(mt_typing *typing)
{
    return (search){.links = MT_NEW_ARRAY(typing->arena, const link *, typing->groups.count),
                    .reached = MT_NEW_ARRAY(typing->arena, bool, typing->groups.count)};
}

static void search_link(mt_arena *arena, search *s, mt_group_id from, mt_group_id to)
{
    link *added = MT_NEW(arena, link);
    *added = (link){to, s->links[from]};
    s->links[from] = added;
}

static void search_reach(mt_arena *arena, search *s, mt_group_id id)
{
    if (!s->reached[id])
        MT_PUSH(arena, s->stack, id);
    s->reached[id] = true;
}

static void search_run(mt_arena *arena, search *s)
{
    while (s->stack.count)
        for (const link *at = s->links[s->stack.items[--s->stack.count]]; at; at = at->next)
            search_reach(arena, s, at->to);
}

/* Data that is made wide and read wide is not narrowed on the way. */
static void keep_wide_paths(mt_typing *typing)
{
    search down = search_new(typing), up = search_new(typing);
    for (size_t i = 0; i < typing->readings.count; i++) {
        mt_typed_use reading = typing->readings.items[i];
        const mt_group *source = mt_typing_source(typing, reading.value);
        const mt_group *reader = mt_typing_find(typing, reading.group);
        if (is_undecided(source) && is_undecided(reader)) {
            search_link(typing->arena, &down, source->id, reader->id);
            search_link(typing->arena, &up, reader->id, source->id);
        } else if (is_undecided(reader) && arrives_wide(typing, reading)) {
            search_reach(typing->arena, &down, reader->id);
        } else if (is_undecided(source) && is_wide(typing, reader->after) &&
                   reads_elements(typing, reading)) {
            search_reach(typing->arena, &up, source->id);
        }
    }
    search_run(typing->arena, &down);
    search_run(typing->arena, &up);
    for (size_t id = 0; id < typing->groups.count; id++)
        if (down.reached[id] && up.reached[id])
            stay_wide(typing, &typing->groups.items[id],
                      "it only moves data that is made wide and read wide");
}

enum { NARROW = 1, WIDE = 2 };

/* The Casts that one root needs if the region that touches it is `side`. `sides` are those of other readers.
 */
static int casts_for(const mt_typing *typing, mt_value_id root, unsigned sides, bool is_read, unsigned side)
{
    const mt_group *source = mt_typing_source(typing, root);
    sides |= is_read ? side : 0;
    if (source->constraint == MT_FOLLOWS_READERS)
        return sides == (NARROW | WIDE) && !mt_graph_value(typing->graph, root)->tensor;
    unsigned made = is_undecided(source) ? side : is_wide(typing, source->after) ? WIDE : NARROW;
    return (sides & ~made) != 0;
}

/* Undecided groups that touch the same values are one region, which is narrow or wide as a whole. */
static void keep_cheaper_regions(mt_typing *typing)
{
    uint32_t values = mt_graph_value_limit(typing->graph);
    mt_partition regions = {0};
    mt_group_id *read_by = MT_NEW_ARRAY(typing->arena, mt_group_id, values);
    uint8_t *sides = MT_NEW_ARRAY(typing->arena, uint8_t, values);
    for (size_t i = 0; i < typing->readings.count; i++) {
        mt_typed_use reading = typing->readings.items[i];
        mt_value_id root = mt_typing_origin(typing, reading.value)->root;
        const mt_group *source = mt_typing_source(typing, root),
                       *reader = mt_typing_find(typing, reading.group);
        bool is_weight =
            source->constraint == MT_FOLLOWS_READERS && mt_graph_value(typing->graph, root)->tensor;
        if (!is_undecided(reader)) {
            if (reader->constraint != MT_FOLLOWS_PRODUCER)
                sides[root] |= is_wide(typing, reader->after) ? WIDE : NARROW;
        } else if (!is_weight || is_large_weight(typing, root)) {
            mt_group_id other = is_undecided(source) ? source->id : read_by[root];
            if (other)
                mt_partition_join(typing->arena, &regions, other, reader->id);
            read_by[root] = reader->id;
        }
    }

    int64_t *saving = MT_NEW_ARRAY(typing->arena, int64_t, typing->groups.count); /* by staying wide */
    for (mt_value_id root = 1; root < values; root++) {
        const mt_group *source = mt_typing_find(typing, mt_typing_origin(typing, root)->producer);
        mt_group_id region = mt_partition_find(&regions, is_undecided(source) ? source->id : read_by[root]);
        if (!region)
            continue;
        saving[region] += casts_for(typing, root, sides[root], read_by[root], NARROW) -
                          casts_for(typing, root, sides[root], read_by[root], WIDE);
        if (source->constraint == MT_FOLLOWS_READERS && is_large_weight(typing, root))
            saving[region] -= values; /* no number of Casts is worth a wide weight */
    }
    for (mt_group_id id = 1; id < typing->groups.count; id++) {
        mt_group *group = &typing->groups.items[id];
        if (mt_typing_find(typing, id) == group && is_undecided(group) &&
            saving[mt_partition_find(&regions, id)] > 0)
            stay_wide(typing, group, "it only moves data, and needs fewer Casts as it is");
    }
}

/* ---- Weights, and Casts from integers */

/* What the readers of one root ask of it. */
typedef struct {
    mt_dtype_set types;
    mt_dtype as_output; /* of the model, which keeps its name and so decides */
    bool is_new;        /* one of them changes */
} demand;

static mt_dtype sole_type(mt_dtype_set types)
{
    return types && !(types & (types - 1)) ? (mt_dtype)__builtin_ctz(types) : MT_UNKNOWN;
}

static mt_dtype widest_type(mt_dtype_set types)
{
    if (sole_type(types))
        return sole_type(types);
    return types & MT_DTYPE_BIT(MT_F64) ? MT_F64 : MT_F32;
}

static mt_dtype type_for_weight(const mt_typing *typing, const mt_value *weight, demand asked)
{
    if (asked.as_output)
        return asked.as_output;
    bool can_restore = !typing->request->whole_model && weight->tensor->count > MT_SMALL_WEIGHT &&
                       mt_tensor_unrounded(weight->tensor) != weight->tensor;
    return sole_type(asked.types) || can_restore ? widest_type(asked.types) : mt_compute_type_of(weight);
}

static void solve_source(mt_typing *typing, const mt_value *value, mt_group *group, demand asked)
{
    mt_dtype target = typing->request->target;
    mt_dtype dtype = value->tensor ? type_for_weight(typing, value, asked) : widest_type(asked.types);
    bool is_unsafe = typing->chains && mt_chains_value_reason(typing->chains, value->id);
    if (dtype != target && is_wide(typing, group->before) && !asked.as_output && !is_unsafe &&
        mt_ids_contain(&typing->request->narrow_weights, value->id)) {
        if (typing->opset_ceiling ||
            mt_site_at_value(typing->rw, value, "the weight is stored as %s, and cast for its wide readers",
                             mt_dtype_name(target)))
            group->after = target;
    } else if (asked.is_new) {
        group->after = dtype;
    } else if (typing->request->whole_model && dtype == target && group->before != target) {
        /* It was cast to the target all along. */
        bool needs_site = value->tensor && !typing->opset_ceiling;
        if (!needs_site || mt_site_at_value(typing->rw, value, "the weight is stored as %s, as it is read",
                                            mt_dtype_name(target)))
            group->after = dtype;
    }
}

static void solve_sources(mt_typing *typing)
{
    mt_id_table demands = mt_id_table_new(typing->arena, mt_graph_value_limit(typing->graph), sizeof(demand));
    for (size_t i = 0; i < typing->readings.count; i++) {
        mt_typed_use reading = typing->readings.items[i];
        const mt_group *reader = mt_typing_find(typing, reading.group);
        mt_value_id root = mt_typing_origin(typing, reading.value)->root;
        if (!reads_elements(typing, reading))
            continue;
        demand *asked = mt_id_table_at(&demands, root);
        asked->types |= MT_DTYPE_BIT(reader->after);
        asked->is_new |= mt_group_changed(reader);
        if (reading.scope == MT_MAIN && reading.value == root)
            asked->as_output = reader->after;
    }
    MT_EACH_TYPED_VALUE (value, typing) {
        const demand *asked = mt_id_table_at(&demands, value->id);
        mt_group *group = mt_typing_find(typing, mt_typing_origin(typing, value->id)->producer);
        if (group->constraint == MT_FOLLOWS_READERS && asked->types)
            solve_source(typing, value, group, *asked);
    }
}

static void solve_followers(mt_typing *typing)
{
    for (size_t i = 0; i < typing->readings.count; i++) {
        mt_typed_use reading = typing->readings.items[i];
        mt_group *reader = mt_typing_find(typing, reading.group);
        const mt_group *source = mt_typing_source(typing, reading.value);
        if (reader->constraint != MT_FOLLOWS_PRODUCER || !mt_group_changed(source))
            continue;
        const mt_node *node = mt_graph_node(typing->graph, reading.node);
        const mt_op *op = mt_op_of(typing->graph, node);
        if (mt_operand_opset(op, mt_operand_at(typing->graph, node, op, reading.slot), source->after, 0) == 0)
            reader->after = source->after;
    }
}

void mt_typing_solve(mt_typing *typing)
{
    const mt_retype_request *request = typing->request;
    if (request->convert_io)
        solve_interface(typing);
    for (size_t id = 0; id < typing->groups.count; id++) {
        mt_group *group = &typing->groups.items[id];
        if (is_undecided(group) && !is_wide(typing, group->before))
            group->constraint = MT_CHANGES;
        if (group->constraint == MT_CHANGES || is_undecided(group))
            group->after = request->target;
        else if (group->constraint == MT_WIDENS)
            group->after = MT_F32;
    }
    if (request->whole_model)
        keep_wide_paths(typing);
    if (request->avoid_hazards)
        keep_cheaper_regions(typing);
    solve_sources(typing);
    solve_followers(typing);
}
