/* Works on the draft, producers before readers, so that one fold makes way for the next. */
#include "core/analysis/match.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/rewrites/convert/passes.h"
#include "passes/rewrites/retype/casting.h"

/* The Casts of one value that have been passed, the latest first. */
typedef struct passed {
    mt_node_id cast;
    const struct passed *next;
} passed;

typedef struct {
    mt_rewrite *rw;
    const mt_graph *draft;
    const passed **casts_of; /* by value */
} folding;

/* Readers of the cast read `same`, which holds the same numbers in the same type. */
static void replace_cast(folding *f, const mt_node *cast, mt_value_id same)
{
    mt_edit *edit = f->rw->edit;
    mt_node_id id = cast->id, feeder = mt_node_input(f->draft, cast, 0)->producer;
    mt_value_id output = cast->outputs[0];
    mt_edit_replace_uses(edit, output, same);
    if (mt_graph_value(f->draft, output)->output_count)
        f->casts_of[mt_cast_dissolve_output(edit, id, same)] = f->casts_of[same];
    else
        mt_cast_drop_unused(edit, id);
    mt_cast_drop_unused(edit, feeder);
}

static bool rounds_alike(const mt_graph *graph, const mt_node *a, const mt_node *b)
{
    mt_dtype to = mt_cast_types_of(graph, a).to;
    return to == mt_cast_types_of(graph, b).to && to != MT_E8M0 &&
           mt_node_int(a, "saturate", 1) == mt_node_int(b, "saturate", 1);
}

static void fold_repeat(folding *f, const mt_node *site, const mt_node *cast)
{
    const passed **first = &f->casts_of[cast->inputs[0]];
    for (const passed *at = *first; at; at = at->next) {
        const mt_node *earlier = mt_graph_node(f->draft, at->cast);
        if (!earlier || !mt_scope_contains(f->draft, earlier->scope, cast->scope)) {
            *first = at == *first ? at->next : *first; /* no later node can see it either */
        } else if (rounds_alike(f->draft, earlier, cast)) {
            const mt_value *same = mt_node_output(f->draft, earlier, 0);
            if (!mt_node_output(f->draft, cast, 0)->output_count &&
                mt_site_at(f->rw, site, "'%s' is the same Cast of the same value", same->name))
                replace_cast(f, cast, same->id);
            return;
        }
    }
    passed *added = MT_NEW(f->rw->scratch, passed);
    *added = (passed){cast->id, *first};
    *first = added;
}

static void fold(folding *f, const mt_node *site)
{
    const mt_node *cast = mt_graph_node(f->draft, site->id);
    mt_cast_types types = mt_cast_types_of(f->draft, cast);
    if (!types.from)
        return;
    const char *from = mt_dtype_name(types.from), *to = mt_dtype_name(types.to);
    if (types.from == types.to) {
        if (mt_cast_is_exact(f->draft, cast) && mt_site_at(f->rw, site, "its input is %s already", to))
            replace_cast(f, cast, cast->inputs[0]);
        return;
    }

    const mt_node *feeder = mt_input_producer(f->draft, cast, 0);
    mt_dtype first = mt_cast_types_of(f->draft, feeder).from;
    /* Text shows the type that it was made from, and e5m2 may lose its infinities on the way back. */
    bool can_skip = mt_cast_is_exact(f->draft, feeder) && types.to != MT_STRING && types.to != MT_E5M2;
    if (first == types.to && !can_skip) {
        mt_skip(f->rw, site, "the way from %s through %s and back changes values", to, from);
    } else if (first == types.to) {
        if (mt_site_at(f->rw, site, "%s to %s and back changes nothing", to, from))
            replace_cast(f, cast, feeder->inputs[0]);
        return;
    } else if (can_skip) {
        if (!mt_site_at(f->rw, site, "%s goes to %s without the step through %s", mt_dtype_name(first), to,
                        from))
            return;
        mt_node_id skipped = feeder->id;
        mt_edit_set_input(f->rw->edit, site->id, 0, feeder->inputs[0]);
        mt_cast_drop_unused(f->rw->edit, skipped);
        cast = mt_graph_node(f->draft, site->id);
    }
    fold_repeat(f, site, cast);
}

static mt_status fold_casts(mt_rewrite *rw, mt_error *err)
{
    (void)err;
    folding f = {rw, mt_edit_draft(rw->edit),
                 MT_NEW_ARRAY(rw->scratch, const passed *, mt_graph_value_limit(rw->graph))};
    mt_id_list order = mt_sort_graph(rw->scratch, rw->graph);
    for (size_t i = 0; i < order.count; i++) {
        const mt_node *node = mt_graph_node(rw->graph, order.items[i]);
        if (mt_node_casts(node))
            fold(&f, node);
    }
    return MT_OK;
}

const mt_pass mt_pass_fold_casts = {
    .name = "fold-casts",
    .summary = "Remove the Casts that change nothing",
    .help =
        "Removes a Cast to the type that its input has, a Cast to a wider type and back, the exact first "
        "step of two Casts in a row, and a second Cast of one value to one type. CastLike counts as a Cast. "
        "Every result stays the same, bit for bit.\n\n"
        "A round trip through a narrower type rounds, so it is skipped; set-precision on its first Cast "
        "removes it. Outputs keep their names, through an Identity where no other node can make them.\n\n"
        "  mantissa apply untidy.onnx fold-casts -o folded.onnx",
    .run = fold_casts,
};
