#include "passes/rules/headroom.h"

#include "core/ops/traits.h"
#include "passes/measure/blame/keep.h"
#include "passes/measure/headroom.h"

enum { MOST_FIXES = 50 };

static void keep_with_readers(mt_keep *keep, const mt_value *value)
{
    mt_keep_node(keep, mt_value_producer(keep->graph, value), "");
    for (size_t i = 0; i < value->use_count; i++) {
        const mt_node *reader = mt_graph_node(keep->graph, value->uses[i].node);
        if (mt_node_moves_data(reader))
            mt_keep_around(keep, reader, 0, 1, "");
        else if (!mt_node_ignores_elements(reader, value->uses[i].slot))
            mt_keep_node(keep, reader, "");
    }
}

static bool is_narrow_port(const mt_value *value)
{
    return value->scope == MT_MAIN && (value->is_input || value->output_count) &&
           mt_dtype_is_half(mt_value_dtype(value));
}

/* A reader of such a value often gives the next, so one fix serves them all. */
static void check_headroom(mt_lint *lint)
{
    const mt_measurement *measurement = lint->options->measurement;
    if (!measurement || measurement->graph != lint->graph)
        return;
    mt_id_list near = mt_values_near_limit(lint->arena, measurement);
    if (!near.count)
        return;
    mt_keep keep = mt_keep_new(lint->arena, lint->graph);
    for (size_t i = 0; i < near.count; i++)
        if (!is_narrow_port(mt_graph_value(lint->graph, near.items[i])))
            keep_with_readers(&keep, mt_graph_value(lint->graph, near.items[i]));
    const char *fix = mt_keep_fix(&keep, measurement);
    for (size_t i = 0; i < near.count; i++) {
        const mt_value *value = mt_graph_value(lint->graph, near.items[i]);
        const mt_measured *measured = measurement->values[value->id];
        const char *text = mt_headroom_text(lint->arena, mt_measured_peak(measured), measured->rounded_to,
                                            measurement->goal.headroom);
        mt_report(lint, NULL, value, "'%s' %s", value->name, text)->fix =
            i < MOST_FIXES && !is_narrow_port(value) ? fix : NULL;
    }
}

const mt_rule mt_rule_low_headroom = {
    .id = "low-headroom",
    .severity = MT_WARNING,
    .summary = "A narrow value was measured near its type's limit",
    .help = "In a run by `measure`, an f16 value fits, but would not if it were 4 times as large (--headroom "
            "sets the factor). Other inputs may well make it so. Constants cannot grow, and are left out, as "
            "is all that `values --bounds` proves to fit.\n"
            "The fix keeps the producers and readers of all such values in f32. There is none for a narrow "
            "input or output of the model: widen that with `set-io-type`.",
    .check_graph = check_headroom,
};
