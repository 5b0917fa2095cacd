/* Which layer an outlier appears in depends on the input: one prompt makes a residual stream overflow from
 * layer 6 on, and another from layer 2, where the first was 50 times smaller. No headroom covers that. So
 * what overflowed in one layer stays wide in all. */
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/measure/tune/half/search.h"
#include "passes/node_sets.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *place; /* of its producer, in any layer */
    const mt_value *value;
} overflow;

typedef MT_LIST(overflow) overflows;

static int compare_places(const void *left, const void *right)
{
    const overflow *a = left, *b = right;
    int order = strcmp(a->place, b->place);
    return order ? order : (int)a->value->slot - (int)b->value->slot;
}

static bool is_computed(const mt_tuner *s, const mt_value *value)
{
    return value->producer && !value->tensor && mt_tuner_can_stay_wide(s, value) &&
           !mt_chains_value_reason(s->masks, value->id);
}

static overflow overflow_of(const mt_tuner *s, mt_arena *arena, const mt_value *value)
{
    return (overflow){mt_node_place_in_layer(arena, mt_value_producer(s->graph, value)), value};
}

/* This needs no names. Once one sum of squares has overflowed, samples clear no other. */
static void pin_squares(mt_tuner *s, const mt_value *example)
{
    const char *reason =
        mt_arena_printf(s->arena, "it is part of a sum of squares, and one overflows: '%s'", example->name);
    mt_id_list nodes = mt_chains_nodes(s->squares);
    for (size_t i = 0; i < nodes.count; i++)
        mt_keep_node(&s->pins, mt_graph_node(s->graph, nodes.items[i]), reason);
}

static void pin_twin(mt_tuner *s, const mt_value *value, const mt_value *example)
{
    size_t before = s->pins.nodes.count;
    mt_tuner_pin_around(s, value,
                        mt_arena_printf(s->arena, "it overflows in another layer: '%s'", example->name));
    for (size_t i = before; i < s->pins.nodes.count; i++) {
        mt_node_id node = s->pins.nodes.items[i];
        s->is_precaution[node] = mt_node_has(mt_graph_node(s->graph, node), MT_PRODUCT);
    }
}

void mt_tuner_pin_twins(mt_tuner *s)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    overflows found = {0};
    const mt_value *square = NULL;
    MT_EACH_VALUE (value, s->graph) {
        if (!is_computed(s, value) || !mt_measured_exceeds(s->seen->values[value->id], s->options->to))
            continue;
        if (!square && mt_chains_value_reason(s->squares, value->id))
            square = value;
        overflow one = overflow_of(s, arena, value);
        if (one.place)
            MT_PUSH(arena, found, one);
    }
    if (square)
        pin_squares(s, square);
    if (found.count)
        qsort(found.items, found.count, sizeof *found.items, compare_places);
    MT_EACH_VALUE (value, s->graph) {
        if (!found.count || s->pins.followed[value->id] || !is_computed(s, value) ||
            !s->seen->values[value->id])
            continue;
        overflow key = overflow_of(s, arena, value);
        const overflow *twin =
            key.place ? bsearch(&key, found.items, found.count, sizeof *found.items, compare_places) : NULL;
        if (twin)
            pin_twin(s, value, twin->value);
    }
    mt_scratch_close(&scratch);
}
