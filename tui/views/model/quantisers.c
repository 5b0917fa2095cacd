#include "tui/views/model/quantisers.h"

#include "core/analysis/match.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_READERS = 16 };

bool mt_may_be_quantiser(const mt_graph *graph, const mt_node *node)
{
    const mt_value *first = mt_node_input(graph, node, 0), *result = mt_node_output(graph, node, 0);
    if (!first || !result)
        return false;
    if (mt_value_dtype(first) == mt_value_dtype(result)) /* spares nearly every node a lookup */
        return mt_is_fence(node);
    return mt_is_quantize(node) || mt_is_dequantize(node);
}

/* The first reader, if there are only such readers, each of which takes it as data. */
static const mt_node *read_only_by(const mt_graph *graph, const mt_value *value,
                                   bool (*test)(const mt_node *))
{
    if (!value || !value->use_count || value->use_count > MOST_READERS || value->output_count)
        return NULL;
    for (size_t i = 0; i < value->use_count; i++)
        if (value->uses[i].slot != 0 || !test(mt_graph_node(graph, value->uses[i].node)))
            return NULL;
    return mt_graph_node(graph, value->uses[0].node);
}

static const mt_node *decoder_of(const mt_graph *graph, const mt_node *node)
{
    return mt_is_quantize(node) ? read_only_by(graph, mt_node_output(graph, node, 0), mt_is_dequantize)
                                : NULL;
}

static const mt_node *past_fence(const mt_graph *graph, const mt_node *node)
{
    return mt_is_fence(node) ? read_only_by(graph, mt_node_output(graph, node, 0), mt_is_quantize) : node;
}

static bool ends_pair(const mt_graph *graph, const mt_node *node)
{
    return mt_is_dequantize(node) && decoder_of(graph, mt_input_producer(graph, node, 0));
}

bool mt_is_quantiser(const mt_graph *graph, const mt_node *node)
{
    if (decoder_of(graph, past_fence(graph, node)) ||
        ends_pair(graph, mt_is_fence(node) ? mt_input_producer(graph, node, 0) : node))
        return true;
    const mt_value *codes = mt_node_input(graph, node, 0), *result = mt_node_output(graph, node, 0);
    return mt_is_dequantize(node) && codes && codes->tensor && result && result->use_count;
}

const mt_value *mt_after_pair(const mt_graph *graph, const mt_value *value, mt_quant *quant)
{
    for (size_t i = 0; value && i < value->use_count && i < MOST_READERS; i++) {
        const mt_node *encoder = past_fence(graph, mt_graph_node(graph, value->uses[i].node));
        const mt_node *decoder = value->uses[i].slot == 0 ? decoder_of(graph, encoder) : NULL;
        if (decoder && mt_quant_at(graph, encoder, 0, quant))
            return mt_node_output(graph, decoder, 0);
    }
    return NULL;
}

const mt_value *mt_weight_behind(const mt_graph *graph, const mt_node *node, size_t slot, mt_quant *quant)
{
    const mt_value *value = mt_node_input(graph, node, slot);
    const mt_node *producer = mt_input_producer(graph, node, slot);
    if (mt_is_fence(producer))
        producer = mt_input_producer(graph, producer, 0);
    if (mt_is_dequantize(producer) && mt_quant_at(graph, producer, 0, quant))
        value = ends_pair(graph, producer) ? mt_node_input(graph, mt_input_producer(graph, producer, 0), 0)
                                           : quant->codes;
    else if (!value || !value->tensor || !mt_quant_read_by(graph, node, slot, quant))
        *quant = (mt_quant){0};
    return value && value->tensor ? value : NULL;
}

const char *mt_quant_label(mt_arena *arena, const mt_quant *quant, int width)
{
    const char *name = mt_quant_format_name(quant);
    if (strcmp(mt_quant_text(arena, quant), name) == 0)
        return name;
    const char *label = quant->block ? mt_arena_printf(arena, "%s/%" PRId64, name, quant->block)
                                     : mt_arena_printf(arena, "%s per channel", name);
    if (!quant->block && (int)strlen(label) > width)
        label = mt_arena_printf(arena, "%s/ch", name);
    return (int)strlen(label) <= width ? label : name;
}
