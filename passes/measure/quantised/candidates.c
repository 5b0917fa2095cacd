/* A model with nothing narrow, and for each quantiser or layer the changes that make it alone narrow again.
 */
#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/imports.h"
#include "core/graph/order.h"
#include "core/ops/traits.h"
#include "passes/measure/match.h"
#include "passes/measure/quantised/quantised.h"
#include "passes/measure/quantised/ranking.h"
#include "passes/rewrites/restore/restore.h"

#include <float.h>
#include <math.h>

static bool is_in_function(const mt_graph *graph, const mt_node *node)
{
    return mt_graph_scope(graph, node->scope)->root != MT_MAIN;
}

static void note_left_out(mt_arena *lasting, mt_ranking *ranking, size_t count, const char *why)
{
    if (count)
        MT_PUSH(lasting, ranking->notes,
                mt_arena_printf(lasting, "%zu %s not ranked: %s.", count, count == 1 ? "is" : "are", why));
}

/* ---- Quantisers */

/* A weight takes effect where it is read, however early the file decodes it. */
static mt_id_list in_running_order(mt_arena *arena, const mt_graph *wide, mt_switches switches,
                                   const mt_candidates *found)
{
    mt_node_id *sites = MT_NEW_ARRAY(arena, mt_node_id, mt_graph_value_limit(wide));
    for (size_t i = 0; i < switches.count; i++)
        sites[switches.items[i].value] = switches.items[i].site;
    bool *listed = MT_NEW_ARRAY(arena, bool, mt_graph_node_limit(wide));
    uint32_t *due = MT_NEW_ARRAY(arena, uint32_t, mt_graph_node_limit(wide));
    mt_id_list order = {0};
    MT_EACH_SCOPE (scope, wide) {
        mt_id_list nodes = mt_shadow_schedule(arena, wide, scope->id, due);
        for (size_t i = 0; i < nodes.count; i++) {
            const mt_node *node = mt_graph_node(wide, nodes.items[i]);
            for (size_t slot = 0; slot < node->input_count + node->output_count; slot++) {
                mt_node_id site = sites[slot < node->input_count ? node->inputs[slot]
                                                                 : node->outputs[slot - node->input_count]];
                if (found->changes[site].count && !listed[site])
                    MT_PUSH(arena, order, site);
                listed[site] = true;
            }
        }
    }
    return order;
}

/* Tools give each scalar a quantiser of its own, whose scale fits it. */
static bool is_exact(mt_arena *arena, const mt_graph *wide, const mt_switch *s)
{
    const mt_node *copy = mt_value_producer(wide, mt_graph_value(wide, s->value));
    const mt_tensor *stored = copy ? mt_value_constant(wide, mt_node_input(wide, copy, 0)) : NULL;
    if (!stored || stored->count != 1 || !s->rounder.element)
        return false;
    const mt_tensor *number = mt_tensor_copy(arena, mt_tensor_derive(arena, stored, MT_F32, NULL));
    float rounded;
    return mt_rounder_apply(&s->rounder, number, &rounded, NULL) &&
           fabs(rounded - mt_tensor_at(number, 0)) <= FLT_EPSILON * fabsf(rounded);
}

static void find_quantisers(mt_arena *arena, mt_arena *lasting, const mt_graph *graph,
                            const mt_graph *original, mt_id_list sites, mt_ranking *ranking,
                            mt_candidates *out)
{
    const mt_origins *origins = mt_origins_find(arena, graph, original);
    mt_id_list possible = {0};
    const char *why = NULL;
    for (size_t i = 0; i < sites.count; i++) {
        const mt_node *site = mt_graph_node(graph, sites.items[i]);
        const char *refusal = is_in_function(graph, site)
                                  ? "it is in a function; apply inline-functions first"
                                  : mt_restore_refusal(arena, origins, site);
        if (!refusal)
            MT_PUSH(arena, possible, site->id);
        else if (!why)
            why = mt_arena_printf(arena, "for %s, %s", mt_node_label(arena, graph, site), refusal);
    }
    note_left_out(lasting, ranking, sites.count - possible.count, why);
    mt_switches switches = {0};
    out->wide = mt_restored(arena, origins, possible, &switches);
    size_t weights = 0, unfollowed = 0;
    for (size_t i = 0; i < switches.count; i++) {
        const mt_switch *s = &switches.items[i];
        if (s->narrow && !original)
            weights++;
        else if (!s->narrow && !s->rounder.element)
            unfollowed++;
        else if (is_exact(arena, out->wide, s))
            MT_PUSH(arena, out->exact, s->site);
        else
            MT_PUSH(arena, out->changes[s->site],
                    (mt_alteration){s->value, s->narrow, s->narrow ? NULL : &s->rounder});
    }
    note_left_out(lasting, ranking, weights, "a weight's effect shows only --against the original");
    note_left_out(lasting, ranking, unfollowed, "the graph computes the scales");
    out->nodes = in_running_order(arena, out->wide, switches, out);
}

/* ---- Layers */

typedef struct {
    mt_arena *arena;
    const mt_graph *graph, *reference;
    const mt_value_id *matches;
    mt_sizing sizing;
    mt_dtype as;
    mt_edit *edit;
} layering;

static mt_dtype narrow_type(const layering *l, const mt_value *value)
{
    mt_dtype dtype = mt_value_dtype(value);
    return mt_dtype_is_half(dtype)                           ? dtype
           : dtype == MT_F32 && !l->sizing.values[value->id] ? l->as
                                                             : MT_UNKNOWN;
}

static const mt_tensor *wide_weight(const layering *l, const mt_value *weight)
{
    const mt_value *twin = mt_graph_value(l->reference, l->matches[weight->id]);
    bool fits = twin && twin->tensor && twin->tensor->storage != MT_STORED_SPARSE &&
                mt_tensor_same_shape(twin->tensor, weight->tensor);
    return mt_tensor_derive(l->arena, fits ? twin->tensor : weight->tensor, MT_F32, NULL);
}

/* The node gets an operand of its own, so that other readers stay wide. */
static mt_alteration narrow_operand(const layering *l, const mt_node *node, size_t slot, mt_dtype dtype)
{
    const mt_value *input = mt_node_input(l->graph, node, slot);
    mt_alteration change = {0};
    if (input->tensor && input->tensor->storage != MT_STORED_SPARSE &&
        !mt_value_is_default(l->graph, input)) {
        change.value = mt_edit_add_value(l->edit, MT_MAIN, input->name, NULL);
        change.numbers = mt_tensor_derive(l->arena, input->tensor, dtype, NULL);
        mt_edit_set_tensor(l->edit, change.value, wide_weight(l, input));
    } else {
        mt_standard_import(l->edit, node->scope);
        change.value = mt_build_op(l->edit, mt_edit_before(l->edit, node->id), "Identity", MT_IDS(input->id),
                                   MT_NO_ATTRS, input->name);
        change.round_to = dtype;
        mt_edit_set_type(l->edit, change.value, input->type);
    }
    mt_edit_set_input(l->edit, node->id, slot, change.value);
    return change;
}

/* What only moves numbers adds nothing to their error, unless they are a weight's. */
static bool is_layer(const layering *l, const mt_node *node)
{
    const mt_value *first = mt_node_input(l->graph, node, 0), *result = mt_node_output(l->graph, node, 0);
    return !node->body_count && !node->callee && !is_in_function(l->graph, node) &&
           !(result && result->tensor) && !l->sizing.nodes[node->id] &&
           (!mt_node_has(node, MT_MOVES | MT_CASTS | MT_INSPECTS) || (first && first->tensor));
}

static mt_status find_layers(mt_arena *arena, const mt_reference *baseline, const mt_graph *graph,
                             mt_candidates *out, mt_error *err)
{
    mt_runnable runnable;
    MT_TRY(mt_make_runnable(arena, graph, &runnable, err));
    layering l = {arena,
                  runnable.graph,
                  baseline->model.graph,
                  mt_match_values(arena, &runnable, &baseline->model),
                  mt_sizing_find(arena, runnable.graph),
                  baseline->options.as,
                  mt_edit_begin(arena, runnable.graph)};
    mt_edit_need_ir(l.edit, 4);
    mt_id_list order = mt_sort_graph(arena, l.graph);
    for (size_t i = 0; i < order.count; i++) {
        const mt_node *node = mt_graph_node(l.graph, order.items[i]);
        if (!mt_graph_node(graph, node->id) || !is_layer(&l, node))
            continue;
        mt_variant *changes = &out->changes[node->id];
        for (size_t slot = 0; slot < node->input_count; slot++) {
            mt_dtype dtype = narrow_type(&l, mt_node_input(l.graph, node, slot));
            if (dtype && !mt_node_ignores_elements(node, slot) && !mt_sizing_reads(&l.sizing, node, slot))
                MT_PUSH(arena, *changes, narrow_operand(&l, node, slot, dtype));
        }
        for (size_t slot = 0; slot < node->output_count; slot++) {
            mt_dtype dtype = narrow_type(&l, mt_node_output(l.graph, node, slot));
            if (dtype)
                MT_PUSH(arena, *changes, (mt_alteration){node->outputs[slot], .round_to = dtype});
        }
        if (changes->count)
            MT_PUSH(arena, out->nodes, node->id);
    }
    out->wide = mt_graph_owned_by(arena, mt_edit_finish(l.edit));
    return MT_OK;
}

mt_status mt_find_candidates(mt_arena *arena, mt_arena *lasting, const mt_reference *baseline,
                             const mt_graph *graph, mt_ranking *ranking, mt_candidates *out, mt_error *err)
{
    *out = (mt_candidates){.changes = MT_NEW_ARRAY(arena, mt_variant, mt_graph_node_limit(graph))};
    mt_id_list sites = mt_quant_sites(arena, graph);
    ranking->of_layers = !sites.count || baseline->options.as;
    if (!ranking->of_layers) {
        find_quantisers(arena, lasting, graph, mt_original_of(baseline, graph), sites, ranking, out);
        return MT_OK;
    }
    if (mt_has_functions(graph))
        MT_PUSH(lasting, ranking->notes, "Nodes in functions are not ranked: apply inline-functions first.");
    return find_layers(arena, baseline, graph, out, err);
}
