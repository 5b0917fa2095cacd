/* Which nodes are sites, and which of them can be restored. */
#include "core/analysis/match.h"
#include "core/base/text.h"
#include "core/graph/order.h"
#include "core/ops/traits.h"
#include "passes/rewrites/restore/parts.h"
#include "passes/select.h"

enum { MOST_MOVES = 16 };

static bool moves_codes(const mt_graph *graph, const mt_node *node)
{
    const mt_traits moves = MT_KEEPS_ALL | MT_PICKS | MT_LOOKS_UP | MT_EXTREMES | MT_INTERPOLATES;
    return mt_node_has(node, moves) && !mt_node_has(node, MT_ON_CODES) && mt_node_input(graph, node, 0);
}

const mt_value *mt_codes_source(const mt_graph *graph, const mt_quant *quant)
{
    const mt_value *codes = quant->codes;
    for (int i = 0; i < MOST_MOVES && !codes->tensor; i++) {
        const mt_node *node = mt_value_producer(graph, codes);
        if (!moves_codes(graph, node) ||
            (!mt_node_has(node, MT_COPIES) && (!mt_quant_is_per_tensor(quant) || quant->packed)))
            break;
        codes = mt_node_input(graph, node, 0);
    }
    return codes;
}

bool mt_makes_codes(const mt_graph *graph, const mt_node *node, const mt_value *codes, mt_quant *out)
{
    for (size_t i = 0; mt_quant_at(graph, node, i, out); i++)
        if (out->codes == codes && (out->role == MT_QUANT_ENCODES || out->role == MT_QUANT_RESULT))
            return true;
    return false;
}

static bool is_scale(const mt_graph *graph, const mt_value *value)
{
    mt_quant reader;
    return value && value->use_count && value->uses[0].slot == MT_SCALE_SLOT &&
           mt_quant_at(graph, mt_graph_node(graph, value->uses[0].node), 0, &reader) && reader.second_scale;
}

/* The site that the node is, or is part of; or NULL. */
static const mt_node *site_of(const mt_graph *graph, const mt_node *node)
{
    mt_quant quant, made;
    if (!mt_quant_at(graph, node, 0, &quant))
        return NULL;
    if (quant.role != MT_QUANT_DECODES)
        return node;
    if (is_scale(graph, quant.wide)) /* NVFP4's scales go with the codes that they scale */
        return NULL;
    const mt_value *source = mt_codes_source(graph, &quant);
    const mt_node *maker = mt_value_producer(graph, source);
    return mt_makes_codes(graph, maker, source, &made) ? maker : node;
}

mt_id_list mt_quant_sites(mt_arena *arena, const mt_graph *graph)
{
    mt_id_list sites = {0};
    MT_EACH_NODE (node, graph)
        if (site_of(graph, node) == node)
            MT_PUSH(arena, sites, node->id);
    return sites;
}

static void add_site(mt_arena *arena, const mt_graph *graph, const mt_node *node, mt_id_list *sites)
{
    const mt_node *site = site_of(graph, node);
    if (site)
        MT_PUSH(arena, *sites, site->id);
}

static void add_readers(mt_arena *arena, const mt_graph *graph, const mt_value *codes, int moves,
                        mt_id_list *sites)
{
    for (size_t i = 0; codes && i < codes->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, codes->uses[i].node);
        mt_quant quant;
        if (mt_quant_read_by(graph, reader, codes->uses[i].slot, &quant))
            add_site(arena, graph, reader, sites);
        else if (moves && codes->uses[i].slot == 0 && moves_codes(graph, reader))
            add_readers(arena, graph, mt_node_output(graph, reader, 0), moves - 1, sites);
    }
}

mt_id_list mt_quant_readers(mt_arena *arena, const mt_graph *graph, const mt_node *site)
{
    mt_id_list found = {0}, readers = {0};
    mt_quant quant;
    if (mt_makes_codes(graph, site, mt_node_output(graph, site, 0), &quant))
        add_readers(arena, graph, quant.codes, MOST_MOVES, &found);
    mt_ids_sort_unique(&found);
    for (size_t i = 0; i < found.count; i++)
        if (found.items[i] != site->id)
            MT_PUSH(arena, readers, found.items[i]);
    return readers;
}

static void add_around(mt_arena *arena, const mt_graph *graph, const mt_node *node, mt_id_list *sites)
{
    mt_quant quant;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *input = mt_node_input(graph, node, slot);
        const mt_node *source = mt_value_producer(graph, input);
        if (mt_is_fence(source) || mt_node_has(source, MT_KEEPS_ALL | MT_CASTS))
            source = mt_input_producer(graph, source, 0);
        const mt_node *site = site_of(graph, source);
        if (mt_quant_at(graph, site, 0, &quant) &&
            (quant.role == MT_QUANT_DECODES || (quant.wide && quant.wide->tensor)))
            MT_PUSH(arena, *sites, site->id);
    }
    if (mt_quant_of_wide(graph, mt_node_output(graph, node, 0), &quant))
        MT_PUSH(arena, *sites, quant.node->id);
}

mt_id_list mt_quant_sites_of(mt_arena *arena, const mt_graph *graph, mt_id_list nodes)
{
    mt_id_list sites = {0};
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_node *node = mt_graph_node(graph, nodes.items[i]);
        mt_quant quant;
        if (!mt_quant_at(graph, node, 0, &quant)) {
            add_around(arena, graph, node, &sites);
            continue;
        }
        add_site(arena, graph, node, &sites);
        if (quant.role == MT_QUANT_ENCODES)
            add_readers(arena, graph, quant.codes, MOST_MOVES, &sites);
    }
    mt_ids_sort_unique(&sites);
    return mt_in_file_order(arena, graph, sites);
}

static const char *operand_refusal(mt_arena *arena, const mt_origins *origins, const mt_quant *quant)
{
    const mt_graph *graph = origins->graph;
    const mt_value *source = mt_codes_source(graph, quant);
    const mt_tensor *weight;
    mt_quant made;
    if (source->tensor)
        return mt_origin_weight(origins, quant, &weight);
    bool is_made = mt_makes_codes(graph, mt_value_producer(graph, source), source, &made);
    if (quant->role == MT_QUANT_DECODES)
        return mt_arena_printf(arena, "nothing in the model makes '%s' from wide numbers", source->name);
    bool can_decode = quant->scale && !quant->second_scale && !quant->packed && mt_quant_is_per_tensor(quant);
    return can_decode || (is_made && made.role == MT_QUANT_ENCODES)
               ? NULL
               : mt_arena_printf(arena, "'%s' is computed, and has no single scale", source->name);
}

const char *mt_restore_refusal(mt_arena *arena, const mt_origins *origins, const mt_node *site)
{
    const mt_graph *graph = origins->graph;
    mt_quant quant;
    mt_quant_at(graph, site, 0, &quant);
    if (quant.role == MT_QUANT_ENCODES || quant.role == MT_QUANT_ROUNDS) {
        if (!quant.wide || !mt_node_output(graph, site, 0))
            return "it lacks an input or a result";
        return quant.codes && quant.codes->output_count ? "its codes are an output" : NULL;
    }
    if (quant.role == MT_QUANT_DECODES)
        return quant.wide ? operand_refusal(arena, origins, &quant) : "it has no result";
    const char *refusal = mt_wide_form_refusal(graph, site);
    for (size_t i = 0; !refusal && mt_quant_at(graph, site, i, &quant); i++)
        if (quant.role != MT_QUANT_RESULT)
            refusal = operand_refusal(arena, origins, &quant);
    return refusal;
}

const char *mt_restore_command(mt_arena *arena, const mt_graph *graph, mt_id_list sites, const char *original)
{
    return mt_arena_printf(arena, "apply restore %s --from %s",
                           mt_quote(arena, mt_nodes_word(arena, graph, sites)), mt_quote(arena, original));
}
