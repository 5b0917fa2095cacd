#include "passes/hazards/unproved.h"

#include "core/analysis/bounds.h"
#include "core/analysis/constant.h"
#include "core/base/text.h"

#include <math.h>

enum { MOST_NAMED = 3, MOST_NODES = 4096 };
static const mt_bounds_effort effort = {.reach = MOST_NODES, .elements = 1 << 25};

typedef enum { UNSEEN, PROVED, UNPROVED } standing;

typedef struct {
    const mt_graph *graph;
    mt_bounds *bounds;
    mt_id_table standings; /* by value */
    mt_text names;
    size_t named, unproved;
} survey;

static bool reads_unproved(const survey *s, const mt_node *node)
{
    for (size_t slot = 0; node && slot < node->input_count; slot++)
        if (*(standing *)mt_id_table_at(&s->standings, node->inputs[slot]) == UNPROVED)
            return true;
    return false;
}

/* Only where the doubt begins is a value named. `sum` is its node, if any sums inside that count. */
static void judge(survey *s, const mt_value *value, const mt_node *sum)
{
    if (!value || value->tensor)
        return;
    standing *known = mt_id_table_at(&s->standings, value->id);
    if (*known)
        return;
    double bound = mt_bound_of(s->bounds, value);
    bool fits = mt_bound_fits(bound, MT_F16) || (value->is_input && mt_value_dtype(value) == MT_F16);
    double sums = fits && sum ? mt_bound_of_sums(s->bounds, sum) : 0;
    *known = fits && mt_bound_fits(sums, MT_F16) ? PROVED : UNPROVED;
    if (*known == PROVED || mt_bounds_were_cut_short(s->bounds))
        return;
    s->unproved++;
    if (s->named == MOST_NAMED || (s->named && reads_unproved(s, mt_value_producer(s->graph, value))))
        return;
    bound = fits ? sums : bound;
    bound = bound < (double)INT64_MAX ? bound : INFINITY; /* all that an integer input shows */
    mt_text_printf(&s->names, "%s%s'%s' (%s%s)", s->named++ ? ", " : "", fits ? "the sums for " : "",
                   value->name, isinf(bound) ? "no bound" : "up to ",
                   isinf(bound) ? "" : mt_bound_text(s->names.arena, bound));
}

static bool is_f16(const mt_value *value)
{
    return mt_compute_type_of(value) == MT_F16;
}

const char *mt_unproved_text(mt_arena *arena, const mt_graph *before, const mt_graph *after)
{
    survey s = {before,
                mt_bounds_new(arena, mt_flow_of(arena, before), effort),
                mt_id_table_new(arena, mt_graph_value_limit(before), sizeof(standing)),
                {.arena = arena}};
    const mt_node *node = mt_graph_next_node(before, NULL);
    for (size_t seen = 0; node && seen < MOST_NODES && !mt_bounds_were_cut_short(s.bounds); seen++) {
        const mt_node *narrow = mt_graph_node(after, node->id);
        for (size_t slot = 0; narrow && slot < node->input_count; slot++)
            if (is_f16(mt_node_input(after, narrow, slot)))
                judge(&s, mt_node_input(before, node, slot), NULL);
        for (size_t slot = 0; narrow && slot < node->output_count; slot++)
            if (is_f16(mt_node_output(after, narrow, slot)))
                judge(&s, mt_node_output(before, node, slot),
                      mt_node_has(node, MT_SOFTMAX | MT_NORMALISES) ? NULL : node);
        node = mt_graph_next_node(before, node);
    }
    bool is_partial = node || mt_bounds_were_cut_short(s.bounds);
    if (!s.unproved && !is_partial)
        return "every f16 value is proved to fit, for any input; `measure --inputs F` shows what rounding "
               "costs";
    if (s.unproved > s.named)
        mt_text_printf(&s.names, " and %zu more", s.unproved - s.named);
    if (is_partial)
        mt_text_printf(&s.names, "%sall past the first layers of this large model (see `values --bounds`)",
                       s.named ? ", and " : "");
    return mt_arena_printf(
        arena,
        "not proved to fit f16: %s. `measure --inputs F` on the result shows an overflow, and "
        "`tune --to f16 --inputs F` on the original avoids it",
        mt_text_string(&s.names));
}
