/* `preview` and `apply`. */
#include "core/graph/query.h"
#include "tui/commands/table.h"

enum { MOST_SITES_SHOWN = 20, MOST_SKIPS_SHOWN = 40 };

static const char *site_label(mt_arena *arena, const mt_site *site)
{
    const mt_node *node = mt_graph_node(site->graph, site->node);
    const mt_value *value = mt_graph_value(site->graph, site->value);
    return value  ? mt_arena_printf(arena, "'%s'", value->name)
           : node ? mt_node_label(arena, site->graph, node)
                  : "the model";
}

typedef struct {
    const char *key, *heading;
    bool left;
    size_t most_shown;
} site_list;

static void report_sites(mt_reply *reply, site_list kind, const mt_site *sites, size_t count)
{
    json_t *list = mt_json_array(reply->json, kind.key);
    mt_table table = {.reply = reply, .indent = 2};
    size_t listed = 0;
    for (size_t i = 0; i < count; i++) {
        if (sites[i].left != kind.left)
            continue;
        json_t *entry = mt_json_object(list, NULL);
        mt_json_place(&reply->arena, entry, sites[i].graph, sites[i].node, sites[i].value);
        mt_json_text(entry, "reason", sites[i].reason);
        if (listed++ < kind.most_shown)
            mt_table_row(&table, "%s\t%s", site_label(&reply->arena, &sites[i]), sites[i].reason);
    }
    if (table.rows.count && kind.heading)
        mt_say(reply, "%s (%zu):", kind.heading, listed);
    mt_table_end(&table);
    if (kind.most_shown && listed > kind.most_shown)
        mt_say(reply, "  and %zu more; --json lists all", listed - kind.most_shown);
}

void mt_reply_plan(mt_reply *reply, const mt_plan *plan, bool applied)
{
    bool changes = plan->result != plan->base;
    mt_json_text(reply->json, "pass", plan->pass->name);
    mt_json_bool(reply->json, "changed", changes);
    if (changes)
        mt_say(reply, "%s %s: %s", applied ? "applied" : "preview of", plan->pass->name,
               mt_plan_effect(&reply->arena, plan));
    else
        mt_say(reply, "%s: nothing to do", plan->pass->name);
    report_sites(reply, (site_list){"sites", NULL, false, applied ? 0 : MOST_SITES_SHOWN}, plan->sites.items,
                 plan->sites.count);
    report_sites(reply, (site_list){"left", "left", true, applied ? 0 : MOST_SITES_SHOWN}, plan->sites.items,
                 plan->sites.count);
    report_sites(reply, (site_list){"skipped", "skipped", false, MOST_SKIPS_SHOWN}, plan->skipped.items,
                 plan->skipped.count);
    json_t *notes = mt_json_array(reply->json, "notes");
    for (size_t i = 0; i < plan->notes.count; i++) {
        mt_json_text(notes, NULL, plan->notes.items[i]);
        mt_say(reply, "note: %s", plan->notes.items[i]);
    }
}

static bool is_among(const mt_param *params, const mt_param *wanted)
{
    while (params && params->name && params != wanted)
        params++;
    return params == wanted;
}

/* The plan gets only the pass's own arguments, so that -o and --json stay out of recipes. */
static mt_status make_plan(const mt_call *call, mt_plan **plan, mt_error *err)
{
    mt_args args = {0};
    for (size_t i = 0; i < call->args->count; i++) {
        mt_arg arg = call->args->items[i];
        if (is_among(call->pass->params, arg.param) || is_among(mt_pass_common_params, arg.param))
            MT_PUSH(call->arena, args, arg);
    }
    return mt_plan_make(call->graph, call->pass, &args, plan, err);
}

static mt_status run_preview(const mt_call *call, mt_error *err)
{
    mt_plan *plan = NULL;
    MT_TRY(make_plan(call, &plan, err));
    mt_session_set_preview(call->session, plan);
    mt_reply_plan(call->reply, plan, false);
    if (plan->sites.count)
        call->reply->outcome = MT_DID_PREVIEW;
    else
        mt_session_set_preview(call->session, NULL);
    return MT_OK;
}

static mt_status run_apply(const mt_call *call, mt_error *err)
{
    mt_plan *plan = NULL;
    MT_TRY(make_plan(call, &plan, err));
    mt_reply_plan(call->reply, mt_plan_owned_by(call->arena, plan), true);
    if (mt_session_apply(call->session, plan))
        call->reply->outcome = MT_DID_APPLY;
    return MT_OK;
}

static const mt_param pass_params[] = {
    {"PASS", MT_ARG_PASS, .help = "a pass, followed by its own options; `passes` lists them",
     .required = true},
    {0},
};

const mt_command mt_command_preview = {
    .name = "preview",
    .summary = "Show the sites that a pass would change or skip, and why",
    .help = "Nothing changes. On the screen the sites appear in the graph, where each can be taken or left.\n"
            "Every pass takes --only NODES and --leave NODES. NODES is a comma-separated list of node names, "
            "globs (/encoder/layer.3/*), op:Softmax, value:NAME, or #N as the screen numbers nodes. A term "
            "that matches nothing is an error.\n"
            "JSON: `sites`, `left` and `skipped` (what the pass refused), each with `node`, `value`, `scope` "
            "and `reason`; `notes`; and `changed`.",
    .params = pass_params,
    .takes_pass = true,
    .run = run_preview,
};

const mt_command mt_command_apply = {
    .name = "apply",
    .summary = "Run a pass, and make its result the current snapshot",
    .help =
        "The result is verified: a pass that would add an error fails and changes nothing. One that finds "
        "nothing to do says so, and adds no step to the history. Options and JSON are those of `preview`.\n"
        "  mantissa apply encoder.onnx convert --to f16 -o half.onnx",
    .params = pass_params,
    .takes_pass = true,
    .changes_model = true,
    .run = run_apply,
};
