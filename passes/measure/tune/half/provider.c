/* What a trial on a provider shows of single nodes (device/conduct.h). */
#include "core/graph/query.h"
#include "passes/measure/tune/half/search.h"

static const char *fault_of(const mt_tuner *s, const mt_conduct *conduct)
{
    const char *provider = s->seen->provider, *type = mt_dtype_name(s->options->to);
    if (conduct->kind == MT_SUM_OVERFLOWS)
        return mt_arena_printf(s->arena, "%s sums in %s, and the sum overflows", provider, type);
    if (conduct->kind == MT_KERNEL_FAILS)
        return mt_arena_printf(s->arena, "it does not run on %s in %s", provider, type);
    if (conduct->kind == MT_KERNEL_WRONG && conduct->right_wide)
        return mt_arena_printf(s->arena, "%s's %s kernel is wrong, by %.2g", provider, type, conduct->error);
    return NULL;
}

void mt_tuner_heed_provider(mt_tuner *s, mt_measurement *seen)
{
    const mt_graph *graph = seen->graph;
    MT_EACH_VALUE (value, graph) {
        const mt_measured *measured = seen->values[value->id];
        if (!measured)
            continue;
        const char *fault = fault_of(s, &measured->conduct);
        if (fault)
            mt_keep_node(&s->pins, mt_graph_node(s->graph, value->producer), fault);
        if (!mt_is_wrong_in_f32(&measured->conduct))
            continue;
        s->is_hopeless |= seen->score > s->tolerance && measured->harm >= seen->output_error;
        MT_PUSH(
            &seen->arena, seen->notes,
            mt_arena_printf(&seen->arena,
                            "%s is off by %.2g on %s, and no type mends that kernel. `measure --on` cuts it "
                            "out for a bug report.",
                            mt_node_label(s->arena, graph, mt_value_producer(graph, value)),
                            measured->conduct.error, seen->provider));
    }
}
