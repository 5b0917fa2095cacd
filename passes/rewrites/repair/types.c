/* Carries out the mendings of mend.h, in the order in which data flows: each contradiction is judged with all
 * before it settled, and their consequences inferred. */
#include "core/base/progress.h"
#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/ops/schema.h"
#include "passes/rewrites/repair/mend.h"
#include "passes/rewrites/repair/repair.h"
#include "passes/rewrites/tidy/tidy.h"

/* A function that lies deeper is visited after the main graph. */
enum { DEEPEST_CALL = 64 };

typedef struct {
    mt_rewrite *rw;
    bool *visited;  /* by scope */
    bool *left;     /* by node that was there at the start */
    uint32_t limit; /* of those */
    uint64_t visits;
    bool narrows; /* a computed value has become narrower */
} repair;

static const char *type_attr_of(const mt_graph *graph, const mt_value *value)
{
    return mt_op_type_attr(mt_op_of(graph, mt_value_producer(graph, value)), 0);
}

static const char *describe(mt_arena *arena, const mt_graph *graph, const mt_mending *mending)
{
    enum { MOST_NAMED = 4 };
    mt_text text = {.arena = arena};
    for (size_t i = 0; i < mending->mends.count && i < MOST_NAMED; i++) {
        const mt_mend *mend = &mending->mends.items[i];
        const mt_value *value = mt_graph_value(graph, mend->value);
        const char *dtype = mt_dtype_name(mend->dtype);
        mt_text_add(&text, i ? ", " : "");
        if (mend->kind == MT_MEND_DECLARATION)
            mt_text_printf(&text, "'%s' is declared as %s instead of %s", value->name, dtype,
                           mt_dtype_name(mt_type_leaf(value->declared)));
        else if (mend->kind == MT_MEND_ATTRIBUTE)
            mt_text_printf(&text, "'%s' of %s becomes %s", type_attr_of(graph, value),
                           mt_node_label(arena, graph, mt_value_producer(graph, value)), dtype);
        else
            mt_text_printf(&text, "'%s' is %s %s", value->name,
                           mend->kind == MT_MEND_DATA ? "stored as" : "cast to", dtype);
    }
    if (mending->mends.count > MOST_NAMED)
        mt_text_printf(&text, " and %zu more", mending->mends.count - MOST_NAMED);
    mt_text_printf(&text, ": %s", mending->reason);
    return mt_text_string(&text);
}

static void set_type_attr(mt_edit *edit, const mt_value *value, mt_dtype dtype)
{
    const mt_graph *graph = mt_edit_base(edit);
    const char *name = type_attr_of(graph, value);
    const mt_attr *old = mt_node_attr(mt_value_producer(graph, value), name);
    mt_edit_set_attr(
        edit, value->producer,
        old->kind == MT_ATTR_TENSOR
            ? mt_attr_tensor(name, mt_tensor_derive(mt_edit_arena(edit), old->tensor, dtype, NULL))
            : mt_attr_int(name, dtype));
}

/* One Cast serves all the readers that need it, so it stands right behind the value. */
static mt_value_id shared_cast(const repair *r, mt_value_id id, mt_dtype dtype)
{
    mt_edit *edit = r->rw->edit;
    const mt_graph *draft = mt_edit_draft(edit);
    const mt_value *value = mt_graph_value(draft, id);
    for (size_t i = 0; i < value->use_count; i++) {
        const mt_node *reader = mt_graph_node(draft, value->uses[i].node);
        if (reader->id >= r->limit && reader->scope == value->scope &&
            mt_value_dtype(mt_node_output(draft, reader, 0)) == dtype)
            return reader->outputs[0];
    }
    return mt_build_cast(edit, mt_edit_after_value(edit, id), id, dtype);
}

static void carry_out(const repair *r, const mt_mend *mend)
{
    mt_edit *edit = r->rw->edit;
    const mt_value *value = mt_graph_value(r->rw->graph, mend->value);
    mt_reader reader = mend->reader;
    switch (mend->kind) {
    case MT_MEND_DECLARATION:
        mt_edit_declare(edit, value->id,
                        mt_type_with_leaf(mt_edit_arena(edit), value->declared, mend->dtype));
        break;
    case MT_MEND_ATTRIBUTE:
        set_type_attr(edit, value, mend->dtype);
        if (value->declared && !(value->scope == MT_MAIN && value->output_count))
            mt_edit_declare(edit, value->id,
                            mt_type_with_leaf(mt_edit_arena(edit), value->declared, mend->dtype));
        break;
    case MT_MEND_DATA:
        mt_edit_set_tensor(edit, value->id,
                           mt_tensor_derive(mt_edit_arena(edit), value->tensor, mend->dtype, NULL));
        break;
    case MT_MEND_USE:
        if (reader.node)
            mt_edit_set_input(edit, reader.node, reader.index, shared_cast(r, value->id, mend->dtype));
        else /* a subgraph defines its outputs itself */
            mt_edit_set_scope_output(
                edit, reader.scope, reader.index,
                mt_build_cast(edit, (mt_place){reader.scope, MT_NONE}, value->id, mend->dtype));
        break;
    case MT_MEND_RESULT:
    case MT_MEND_OUTPUT: {
        mt_value_id inner = mt_build_detach_output(edit, value->producer, value->slot, mt_value_dtype(value));
        if (mend->kind == MT_MEND_OUTPUT)
            mt_edit_replace_uses(edit, value->id, inner);
        mt_build_cast_into(edit, mt_edit_after(edit, value->producer), inner, value->id, mend->dtype);
        break;
    }
    }
}

/* The site is the node, or else the value of the first mend. */
static bool take(repair *r, const mt_node *node, const mt_mending *mending, mt_arena *arena)
{
    mt_rewrite *rw = r->rw;
    const char *reason = describe(arena, rw->graph, mending);
    const mt_value *first = mt_graph_value(rw->graph, mending->mends.items[0].value);
    if (!(node ? mt_site_at(rw, node, "%s", reason) : mt_site_at_value(rw, first, "%s", reason)))
        return false;
    for (const mt_mend *mend = mending->mends.items; mend < mending->mends.items + mending->mends.count;
         mend++) {
        const mt_value *value = mt_graph_value(rw->graph, mend->value);
        r->narrows |= mend->kind != MT_MEND_DECLARATION && mend->dtype == MT_F16 && !value->tensor;
        carry_out(r, mend);
    }
    mt_rewrite_stage(rw);
    return true;
}

typedef mt_mending mending_finder(mt_arena *arena, const mt_graph *graph, const mt_node *node);

static void settle_node(repair *r, mt_node_id id, mending_finder *find)
{
    const mt_node *node = mt_graph_node(r->rw->graph, id);
    /* A mending settles one operand at least, or its declaration. */
    size_t rounds = 2 * ((size_t)node->input_count + node->output_count + 1);
    for (bool goes_on = true; goes_on && rounds-- && !r->left[id];) {
        mt_scratch scratch;
        mt_arena *arena = mt_scratch_open(&scratch);
        node = mt_graph_node(r->rw->graph, id);
        mt_mending mending = find(arena, r->rw->graph, node);
        goes_on = mending.mends.count != 0;
        r->left[id] = goes_on && !take(r, node, &mending, arena);
        mt_scratch_close(&scratch);
    }
}

static void settle_scope(repair *r, mt_scope_id scope, unsigned calls)
{
    r->visited[scope] = true;
    mt_id_list order = mt_sort_scope(r->rw->scratch, r->rw->graph, scope).nodes;
    for (size_t i = 0; i < order.count; i++) {
        const mt_node *node = mt_graph_node(r->rw->graph, order.items[i]);
        if (node->id >= r->limit)
            continue;
        if (++r->visits % 1024 == 0)
            mt_progress("Repairing", r->visits, r->limit);
        settle_node(r, node->id, mt_mending_inputs);
        for (size_t k = 0; k < node->body_count; k++)
            settle_scope(r, node->bodies[k], calls);
        if (node->callee && !r->visited[node->callee] && calls < DEEPEST_CALL)
            settle_scope(r, node->callee, calls + 1);
        settle_node(r, node->id, mt_mending_outputs);
    }
}

static void list_what_stays(const repair *r)
{
    mt_rewrite *rw = r->rw;
    MT_EACH_NODE (node, rw->graph) {
        if (!node->fault || node->fault->kind != MT_FAULT_MISMATCH || node->id >= r->limit ||
            r->left[node->id])
            continue;
        mt_mending mending = mt_mending_node(rw->scratch, rw->graph, node);
        if (mending.refusal)
            mt_skip(rw, node, "%s", mending.refusal);
        else
            mt_skip(rw, node, "no change of an element type settles it: %s", node->fault->message);
    }
}

static bool has_type_fault(const mt_graph *graph)
{
    MT_EACH_NODE (node, graph)
        if (node->fault && node->fault->kind <= MT_FAULT_UNSUPPORTED)
            return true;
    return false;
}

static void settle_all(repair *r)
{
    mt_rewrite *rw = r->rw;
    const mt_graph *start = rw->graph;
    bool *left = MT_NEW_ARRAY(rw->scratch, bool, mt_graph_node_limit(start));
    for (uint32_t id = 0; id < r->limit; id++)
        left[id] = r->left[id];
    r->left = left;
    r->limit = mt_graph_node_limit(start);
    r->visited = MT_NEW_ARRAY(rw->scratch, bool, mt_graph_scope_limit(start));
    MT_EACH_SCOPE (scope, start)
        if (scope->kind != MT_SCOPE_BODY && !r->visited[scope->id])
            settle_scope(r, scope->id, 0);
}

static bool agrees_to_inline(repair *r)
{
    MT_EACH_NODE (node, r->rw->graph) {
        if (node->id >= r->limit || r->left[node->id] || !mt_mending_needs_inlining(r->rw->graph, node))
            continue;
        if (mt_site_at(r->rw, node,
                       "the functions are inlined: it fits only some of the types that calls pass"))
            return true;
        r->left[node->id] = true;
    }
    return false;
}

static mt_status repair_types(mt_rewrite *rw, bool may_inline, bool *narrows, mt_error *err)
{
    const mt_graph *start = rw->graph;
    repair r = {.rw = rw};
    MT_EACH_VALUE (value, start) {
        mt_mending mending = mt_mending_weight(rw->scratch, rw->graph, mt_graph_value(rw->graph, value->id));
        if (mending.mends.count)
            take(&r, NULL, &mending, rw->scratch);
    }
    if (has_type_fault(rw->graph)) {
        settle_all(&r);
        if (may_inline && agrees_to_inline(&r)) {
            MT_TRY(mt_inline_functions(rw, err));
            settle_all(&r);
        }
        list_what_stays(&r);
    }
    *narrows = r.narrows;
    return MT_OK;
}

bool mt_repair_types(mt_rewrite *rw)
{
    bool narrows = false;
    mt_error never;
    return repair_types(rw, false, &narrows, &never) == MT_OK && narrows;
}

mt_status mt_repair_types_inlining(mt_rewrite *rw, bool *narrows, mt_error *err)
{
    return repair_types(rw, true, narrows, err);
}
