#include "passes/input_ranges.h"

#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* A name may hold an equals sign, and a number cannot. The ends are written as any list is: "[0, 1]" too. */
bool mt_range_parse(mt_arena *arena, const char *word, const char **name, mt_span *span)
{
    static const char separators[] = ", \t[]";
    const char *equals = strrchr(word, '=');
    if (!equals)
        return false;
    *name = mt_arena_strndup(arena, word, (size_t)(equals - word));
    char *after_low, *after_high;
    span->low = strtod(equals + 1 + strspn(equals + 1, separators), &after_low);
    const char *high = after_low + strspn(after_low, separators);
    span->high = strtod(high, &after_high);
    return high > after_low && after_high > high && !after_high[strspn(after_high, separators)] &&
           span->high - span->low >= 0;
}

/* A glob passes over a weight that is also an input: its default may lie outside the range. */
static bool is_named(const mt_graph *graph, const mt_value *input, const char *name)
{
    if (!input || mt_value_constant(graph, input))
        return false;
    return strcmp(name, input->name) == 0 || (!input->tensor && fnmatch(name, input->name, 0) == 0);
}

static mt_status assume(mt_arena *arena, const mt_graph *graph, mt_bounds *bounds, const char *text,
                        mt_error *err)
{
    const char *name;
    mt_span span;
    if (!mt_range_parse(arena, text, &name, &span))
        return mt_fail(err, MT_ERR_USAGE, "--range takes NAME=LOW,HIGH with LOW not above HIGH, not '%s'",
                       text);
    const mt_scope *model = mt_graph_scope(graph, MT_MAIN);
    bool is_found = false;
    for (size_t i = 0; i < model->input_count; i++) {
        const mt_value *input = mt_graph_value(graph, model->inputs[i].value);
        if (!is_named(graph, input, name))
            continue;
        mt_bounds_assume(bounds, input, span);
        is_found = true;
    }
    return is_found ? MT_OK : mt_fail(err, MT_ERR_USAGE, "--range: no input matches '%s'", name);
}

mt_status mt_bounds_in_ranges(mt_arena *arena, const mt_flow *flow, const mt_args *args, mt_bounds **out,
                              mt_error *err)
{
    mt_words ranges = mt_args_all(arena, args, "--range");
    *out = mt_bounds_new(arena, flow, (mt_bounds_effort){0});
    for (size_t i = 0; i < ranges.count; i++)
        MT_TRY(assume(arena, flow->graph, *out, ranges.items[i], err));
    mt_scan_weights(flow->graph);
    return MT_OK;
}
