#include "passes/measure/device/device.h"

#include "core/diff/compare.h"
#include "core/graph/query.h"
#include "core/runtime/load.h"
#include "passes/measure/device/staged.h"

#include <math.h>
#include <string.h>

/* Where the untouched run is this many times further off than the one in stages, the stages miss the cause.
 */
static const double unexplained_factor = 4, least_unexplained = 0.01;

typedef struct {
    mt_attempt *t;
    const mt_graph *graph; /* the runnable one */
    const char *provider, *activity;
    uint8_t *modes;          /* by node */
    const char **complaints; /* by node: why it does not run narrow */
    mt_twins twins;
    mt_job_outcome outcome; /* of the latest run in stages */
} inquiry;

/* Whether a job's failure says anything about the model. */
static bool is_the_models_fault(mt_status status, const mt_job_outcome *outcome)
{
    return status == MT_ERR_RUNTIME && *outcome->version && !outcome->lacked_provider &&
           !outcome->lacked_memory && !outcome->lacked_time;
}

/* ---- The untouched run */

static const mt_graph *with_names(mt_arena *arena, const mt_graph *graph)
{
    mt_edit *edit = mt_edit_begin(arena, graph);
    MT_EACH_NODE (node, graph)
        if (!mt_name_suits_profile(node->name))
            mt_edit_rename_node(edit, node->id, mt_arena_printf(arena, "mantissa:%u", (unsigned)node->id));
    return mt_graph_owned_by(arena, mt_edit_finish(edit));
}

static mt_status read_placement(const inquiry *q, const char *profile, const mt_graph *named, mt_error *err)
{
    mt_placement *placement = MT_NEW(q->t->lasting, mt_placement);
    MT_TRY(mt_placement_read(q->t->lasting, profile, named, q->provider, placement, err));
    q->t->result.placement = placement;
    for (size_t i = 0; i < placement->fallbacks.count && !placement->on_provider; i++)
        if (placement->fallbacks.items[i].gives_floats)
            return mt_fail(
                err, MT_ERR_RUNTIME,
                "the provider '%s' took no node, so all ran on the CPU: it has no kernel for %s in "
                "these types and at this opset, or it found no device",
                q->provider, placement->fallbacks.items[i].op);
    return MT_OK;
}

/* `files` holds the model's copy. */
static mt_status run_untouched(const inquiry *q, mt_arena *files, mt_trace *trace, mt_job_outcome *outcome,
                               mt_error *err)
{
    mt_attempt *t = q->t;
    const mt_graph *named = with_names(files, t->result.graph);
    const char *path;
    MT_TRY(mt_export_for_runtime(files, named, (mt_export_options){0}, &path, err));
    t->shadow = (mt_shadow){
        .job = {.provider = q->provider,
                .samples = mt_feeds_as_declared(t->scratch, named, t->stepping.runs),
                .profile = t->result.provider ? mt_arena_printf(files, "%s.profile", path) : NULL}};
    mt_job_set_file(t->scratch, &t->shadow.job, named, path);
    mt_attempt_open_trace(t);
    *trace = t->trace;
    mt_status status = mt_trace_run(trace, q->activity, outcome, err);
    if (status == MT_OK)
        return trace->job.profile ? read_placement(q, trace->job.profile, named, err) : MT_OK;
    if (!is_the_models_fault(status, outcome))
        return status;
    mt_drop_file_name(files, err->message, path);
    t->result.failure = mt_arena_printf(t->lasting, "On %s: %s", q->provider, err->message);
    return MT_OK;
}

mt_status mt_run_untouched(mt_attempt *t, const char *provider, const char *activity, mt_error *err)
{
    mt_job_outcome outcome;
    mt_scratch files;
    mt_status status = run_untouched(&(inquiry){t, .provider = provider, .activity = activity},
                                     mt_scratch_open(&files), &t->trace, &outcome, err);
    mt_scratch_close(&files);
    return status;
}

/* ---- In stages */

static mt_status run_staged(inquiry *q, const char *purpose, mt_error *err)
{
    mt_attempt *t = q->t;
    q->outcome = (mt_job_outcome){0};
    q->twins = mt_twins_new(t->scratch, q->graph);
    MT_TRY(mt_staged_build(t->scratch, q->graph, q->provider, t->stepping.runs, q->modes, &q->twins,
                           &t->shadow, err));
    mt_attempt_open_trace(t);
    t->trace.job.activity = mt_arena_printf(t->scratch, "%s: %s", q->activity, purpose);
    t->trace.job.hooks = mt_twins_hooks(&q->twins, &t->trace);
    MT_TRY(mt_job_run(&t->trace.job, &q->outcome, err));
    return mt_trace_check(&t->trace, err);
}

/* The innermost node that the runtime's message names, if it is the only one of that name. */
static const mt_node *node_named_in(const inquiry *q, const char *message)
{
    static const char lead[] = "Name:'";
    const char *name = NULL;
    for (const char *at = message; (at = strstr(at, lead));)
        name = at += strlen(lead);
    if (!name || name[0] == '\'')
        return NULL;
    mt_arena *arena = q->t->scratch;
    mt_id_list named =
        mt_graph_nodes_named(arena, q->graph, mt_arena_strndup(arena, name, strcspn(name, "'")));
    return named.count == 1 ? mt_graph_node(q->graph, named.items[0]) : NULL;
}

static mt_id_list nodes_that_may_have_failed(const inquiry *q, const char *message)
{
    mt_id_list nodes = {0};
    const mt_node *named = node_named_in(q, message);
    if (named)
        MT_PUSH(q->t->scratch, nodes, named->id);
    MT_EACH_NODE_IN (node, q->graph, MT_MAIN)
        if (!named && q->outcome.part && q->t->shadow.job.parts[node->id] == q->outcome.part)
            MT_PUSH(q->t->scratch, nodes, node->id);
    return nodes;
}

static const char *complaint_in(mt_arena *arena, const char *message)
{
    static const char *const leads[] = {" the model: ", "Status Message: "};
    for (size_t i = 0; i < MT_COUNT(leads); i++)
        for (const char *at; (at = strstr(message, leads[i]));)
            message = at + strlen(leads[i]);
    return mt_arena_strdup(arena, message);
}

static void run_wide(const inquiry *q, const mt_node *node, const char *complaint)
{
    q->complaints[node->id] = complaint;
    q->modes[node->id] |= MT_RUN_ALONE | MT_RUN_ONLY_WIDE;
}

static bool is_like(const mt_graph *graph, const mt_node *a, const mt_node *b)
{
    if (!mt_node_is_in(a, b->domain, b->op) || a->attr_count != b->attr_count || !mt_has_twin(graph, a) ||
        mt_half_type_of(graph, a) != mt_half_type_of(graph, b))
        return false;
    for (size_t i = 0; i < a->attr_count; i++) {
        const mt_attr *other = mt_node_attr(b, a->attrs[i].name);
        if (!other || !mt_attr_same(&a->attrs[i], other))
            return false;
    }
    return true;
}

/* Each failure costs a run. So once two nodes of a kind have failed, the rest are taken to. */
static void suspect_its_like(const inquiry *q, const mt_node *failed)
{
    size_t failures = 0;
    MT_EACH_NODE (node, q->graph)
        failures += q->complaints[node->id] && is_like(q->graph, node, failed);
    const char *complaint = mt_arena_printf(q->t->lasting, "it was not tried, as two like it fail: %s",
                                            q->complaints[failed->id]);
    MT_EACH_NODE (node, q->graph)
        if (failures > 1 && !q->complaints[node->id] && is_like(q->graph, node, failed))
            run_wide(q, node, complaint);
}

/* False if f32 is no way out. */
static bool blame_failure(const inquiry *q, const mt_node *node, const char *message)
{
    mt_attempt *t = q->t;
    bool was_wide = q->complaints[node->id];
    bool can_widen = !was_wide && mt_has_twin(q->graph, node) && mt_half_type_of(q->graph, node);
    const char *label = mt_node_label(t->scratch, q->graph, node),
               *complaint = complaint_in(t->lasting, message);
    q->complaints[node->id] = NULL;
    if (can_widen) {
        run_wide(q, node, complaint);
        suspect_its_like(q, node);
    } else if (q->outcome.was_running || q->outcome.crashed || strstr(message, node->op)) {
        /* Otherwise it may be the opset that the runtime refuses, or the like. */
        const char *extract =
            mt_extract_line(t->scratch, t->result.graph, mt_graph_node(t->result.graph, node->id));
        t->result.failure = mt_arena_printf(t->lasting, "%s fails on %s%s: %s%s%s", label, q->provider,
                                            was_wide ? ", and in f32 too" : "", complaint,
                                            extract ? " For a bug report: " : "", extract ? extract : "");
    }
    return can_widen;
}

/* Learns from a failed run in stages. True if the next may get further. */
static bool narrow_down(const inquiry *q, const char *message)
{
    mt_id_list nodes = nodes_that_may_have_failed(q, message);
    if (nodes.count == 1)
        return blame_failure(q, mt_graph_node(q->graph, nodes.items[0]), message);
    bool has_news = false;
    for (size_t i = 0; i < nodes.count; i++) {
        has_news |= !(q->modes[nodes.items[i]] & MT_RUN_ALONE);
        q->modes[nodes.items[i]] |= MT_RUN_ALONE;
    }
    return has_news;
}

static bool mark_suspects(const inquiry *q)
{
    bool found = false;
    MT_EACH_VALUE (value, q->graph) {
        if (!mt_twins_suspect(&q->twins, q->graph, value, q->t->baseline->in_search))
            continue;
        q->modes[value->producer] |= MT_RUN_ALONE | MT_RUN_ALSO_WIDE;
        found = true;
    }
    return found;
}

static mt_status examine_nodes(inquiry *q, mt_error *err)
{
    mt_attempt *t = q->t;
    bool stopped = t->result.failure;
    mt_status status = run_staged(q, "comparing each node", err);
    while (stopped && is_the_models_fault(status, &q->outcome) && narrow_down(q, err->message))
        status = run_staged(q, "finding the nodes that fail", err);
    if (status == MT_OK && !stopped && mark_suspects(q))
        status = run_staged(q, "trying the worst nodes in f32", err);
    if (!is_the_models_fault(status, &q->outcome))
        return status;
    if (!stopped)
        MT_PUSH(t->lasting, t->result.notes,
                mt_arena_printf(t->lasting,
                                "The model runs whole, but not in stages, so some nodes were not "
                                "compared. %s",
                                err->message));
    return MT_OK;
}

/* ---- What they showed */

static void judge_nodes(const inquiry *q)
{
    mt_attempt *t = q->t;
    mt_conduct *conduct = MT_NEW_ARRAY(t->scratch, mt_conduct, mt_graph_value_limit(q->graph));
    mt_twins_tell_losses(&q->twins, &t->trace);
    MT_EACH_VALUE (value, q->graph) {
        mt_tap *tap = &t->trace.values[value->id];
        if (q->complaints[value->producer]) {
            conduct[value->id] =
                (mt_conduct){MT_KERNEL_FAILS, INFINITY, true, q->complaints[value->producer]};
            continue;
        }
        conduct[value->id] = mt_twins_judge(&q->twins, &t->trace, q->graph, value);
        if (t->result.failure && value->scope == MT_MAIN && value->output_count)
            tap->ran = false; /* the model as it is gave none */
    }
    t->conduct = conduct;
}

mt_status mt_device_run(mt_attempt *t, const char *activity, mt_job_outcome *outcome, mt_error *err)
{
    const mt_graph *graph = t->runnable.graph;
    inquiry q = {
        .t = t,
        .graph = graph,
        .provider = t->baseline->options.provider,
        .activity = activity,
        .modes = MT_NEW_ARRAY(t->scratch, uint8_t, mt_graph_node_limit(graph)),
        .complaints = MT_NEW_ARRAY(t->scratch, const char *, mt_graph_node_limit(graph)),
    };
    t->result.provider = mt_arena_strdup(t->lasting, q.provider);
    mt_trace untouched;
    mt_scratch files;
    mt_status status = run_untouched(&q, mt_scratch_open(&files), &untouched, outcome, err);
    mt_scratch_close(&files);
    MT_TRY(status);
    MT_TRY(examine_nodes(&q, err));
    judge_nodes(&q);
    t->trace.outputs = untouched.outputs;
    return MT_OK;
}

void mt_device_note_gap(mt_attempt *t)
{
    double staged = NAN, untouched = t->result.output_error;
    for (size_t i = 0; i < t->result.outputs.count; i++) {
        const mt_tap *tap = &t->trace.values[t->pairs[i].value];
        if (tap->compared)
            staged = fmax(staged, tap->reshaped ? INFINITY : mt_error_of(tap->error));
        else if (t->result.output_results[i].judged)
            return;
    }
    if (!t->result.failure && untouched > least_unexplained && untouched > unexplained_factor * staged)
        MT_PUSH(
            t->lasting, t->result.notes,
            mt_arena_printf(t->lasting,
                            "Node by node, the outputs are off by only %.2g. The rest comes from what the "
                            "runtime fuses, so the causes below may miss it.",
                            staged));
}
