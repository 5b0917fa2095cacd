#include "tui/commands/device.h"

#include "core/graph/query.h"
#include "passes/measure/reference.h"
#include "passes/select.h"

enum { MOST_LISTED = 5 };

static void json_placement(const mt_call *call, const mt_measurement *measurement)
{
    const mt_placement *placement = measurement->placement;
    json_t *object = mt_json_object(call->reply->json, "placement");
    mt_json_count(object, "on_provider", placement->on_provider);
    mt_json_count(object, "copies", placement->copies);
    json_t *list = mt_json_array(object, "fallbacks");
    for (size_t i = 0; i < placement->fallbacks.count; i++) {
        const mt_placed *placed = &placement->fallbacks.items[i];
        const mt_node *node = mt_graph_node(measurement->graph, placed->node);
        json_t *item = mt_json_object(list, NULL);
        mt_json_text(item, "node", node ? mt_node_term(call->arena, measurement->graph, node) : placed->name);
        mt_json_text(item, "op", placed->op);
        mt_json_bool(item, "floats", placed->gives_floats);
    }
    list = mt_json_array(object, "inserted_casts");
    for (size_t i = 0; i < placement->casts.count; i++)
        mt_json_text(list, NULL, placement->casts.items[i]);
}

/* Gives how many of them give floats. */
static size_t say_fallbacks(const mt_call *call, const mt_measurement *measurement, size_t most)
{
    size_t count = 0;
    for (size_t i = 0; i < measurement->placement->fallbacks.count; i++) {
        const mt_placed *placed = &measurement->placement->fallbacks.items[i];
        const mt_node *node = mt_graph_node(measurement->graph, placed->node);
        if (placed->gives_floats && count++ < most)
            mt_say(call->reply, "  %s",
                   node ? mt_node_label(call->arena, measurement->graph, node)
                        : mt_arena_printf(call->arena, "%s '%s', which the runtime made", placed->op,
                                          placed->name));
    }
    return count;
}

static void say_placement(const mt_call *call, const mt_measurement *measurement)
{
    const mt_placement *placement = measurement->placement;
    size_t most = mt_args_has(call->args, "--all") ? SIZE_MAX : MOST_LISTED;
    size_t floats = say_fallbacks(call, measurement, 0), others = placement->fallbacks.count - floats;
    mt_text line = {.arena = call->arena};
    mt_text_printf(&line, "Once the runtime had optimised the model, %zu node%s ran on %s",
                   placement->on_provider, mt_plural(placement->on_provider), measurement->provider);
    if (others)
        mt_text_printf(&line, ", and %zu on the CPU for shapes and other integers", others);
    if (floats)
        mt_text_printf(&line, ". With floats, %zu fell back to the CPU", floats);
    mt_say(call->reply, "%s%s", mt_text_string(&line), floats ? ":" : ".");
    if (say_fallbacks(call, measurement, most) > most)
        mt_say(call->reply, "  and %zu more, which `measure --all` lists", floats - most);

    mt_words casts = {placement->casts.items, placement->casts.count};
    if (casts.count)
        mt_say(call->reply, "It inserted %zu Cast%s, to run in f32 what has no f16 kernel, at %s.",
               casts.count, mt_plural(casts.count), mt_names_text(call->arena, casts));
    if (placement->copies)
        mt_say(call->reply, "It copies %zu value%s between the CPU and the device in each run.",
               placement->copies, mt_plural(placement->copies));
}

void mt_reply_placement(const mt_call *call, const mt_measurement *measurement)
{
    mt_json_text(call->reply->json, "on", measurement->provider);
    if (!measurement->placement)
        return;
    json_placement(call, measurement);
    say_placement(call, measurement);
}
