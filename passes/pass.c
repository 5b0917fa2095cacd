#include "passes/pass.h"

#include "core/base/progress.h"
#include "core/graph/changes.h"
#include "core/graph/query.h"
#include "core/infer/infer.h"
#include "passes/loadable.h"
#include "passes/plan_text.h"
#include "passes/rule.h"
#include "passes/verify.h"

#include <stdlib.h>
#include <string.h>

const mt_param mt_pass_common_params[] = {
    {"--only", MT_ARG_NODES, "NODES", "change only the sites at these nodes"},
    {"--leave", MT_ARG_NODES, "NODES", "leave the sites at these nodes as they are"},
    {0},
};

struct mt_run {
    mt_plan *plan;
    bool restricted; /* by --only */
    mt_selection only, leave;
    mt_id_list leave_unplaced[MT_UNPLACED_KINDS];
    uint32_t whole_sites;
};

/* ---- Sites */

static bool reads_chosen_value(const struct mt_run *run, const mt_node *node)
{
    for (uint32_t i = 0; run->only.values.count && i < node->input_count; i++)
        if (mt_ids_contain(&run->only.values, node->inputs[i]) &&
            !mt_graph_value(run->plan->base, node->inputs[i])->producer)
            return true;
    return false;
}

static bool covers_node(const struct mt_run *run, const mt_node *node)
{
    return !run->restricted || mt_ids_contain(&run->only.nodes, node->id) || reads_chosen_value(run, node);
}

static bool covers_value(const struct mt_run *run, const mt_value *value)
{
    bool covered = !run->restricted || mt_ids_contain(&run->only.values, value->id) ||
                   mt_ids_contain(&run->only.nodes, value->producer);
    for (uint32_t i = 0; !covered && i < value->use_count; i++)
        covered = mt_ids_contain(&run->only.nodes, value->uses[i].node);
    return covered;
}

static bool leaves_node(const struct mt_run *run, mt_node_id id)
{
    uint32_t limit = mt_graph_node_limit(run->plan->base);
    return id < limit ? mt_ids_contain(&run->leave.nodes, id)
                      : mt_ids_contain(&run->leave_unplaced[MT_UNPLACED_NODE], id - limit);
}

static bool leaves_value(const struct mt_run *run, const mt_value *value)
{
    uint32_t limit = mt_graph_value_limit(run->plan->base);
    if (value->id >= limit)
        return mt_ids_contain(&run->leave_unplaced[MT_UNPLACED_VALUE], value->id - limit);
    return mt_ids_contain(&run->leave.values, value->id) ||
           mt_ids_contain(&run->leave.nodes, value->producer);
}

MT_PRINTF(4, 0)
static bool record(mt_rewrite *rw, mt_site site, bool refused, const char *format, va_list args)
{
    mt_plan *plan = rw->run->plan;
    site.graph = rw->graph;
    site.reason = mt_arena_vprintf(&plan->arena, format, args);
    if (refused)
        MT_PUSH(&plan->arena, plan->skipped, site);
    else
        MT_PUSH(&plan->arena, plan->sites, site);
    if ((plan->sites.count + plan->skipped.count) % 1024 == 0)
        mt_progress(plan->pass->name, plan->sites.count + plan->skipped.count, 0);
    return !site.left;
}

bool mt_site_wanted(const mt_rewrite *rw, const mt_node *node)
{
    return covers_node(rw->run, node) && !leaves_node(rw->run, node->id);
}

bool mt_site_at(mt_rewrite *rw, const mt_node *node, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    mt_site site = {.node = node->id, .left = leaves_node(rw->run, node->id)};
    bool taken = covers_node(rw->run, node) && record(rw, site, false, format, args);
    va_end(args);
    return taken;
}

bool mt_site_at_value(mt_rewrite *rw, const mt_value *value, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    mt_site site = {.node = value->producer, .value = value->id, .left = leaves_value(rw->run, value)};
    bool taken = covers_value(rw->run, value) && record(rw, site, false, format, args);
    va_end(args);
    return taken;
}

bool mt_site_at_operand(mt_rewrite *rw, const mt_value *value, mt_id_list nodes, const char *format, ...)
{
    mt_site site = {.node = value->producer, .value = value->id, .left = leaves_value(rw->run, value)};
    bool covered = covers_value(rw->run, value);
    for (size_t i = 0; i < nodes.count; i++) {
        covered |= mt_ids_contain(&rw->run->only.nodes, nodes.items[i]);
        site.left |= leaves_node(rw->run, nodes.items[i]);
    }
    va_list args;
    va_start(args, format);
    bool taken = covered && record(rw, site, false, format, args);
    va_end(args);
    return taken;
}

bool mt_site_whole(mt_rewrite *rw, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    mt_site site = {.left =
                        mt_ids_contain(&rw->run->leave_unplaced[MT_UNPLACED_WHOLE], rw->run->whole_sites++)};
    bool taken = record(rw, site, false, format, args);
    va_end(args);
    return taken;
}

void mt_skip(mt_rewrite *rw, const mt_node *node, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (covers_node(rw->run, node))
        record(rw, (mt_site){.node = node->id}, true, format, args);
    va_end(args);
}

void mt_skip_value(mt_rewrite *rw, const mt_value *value, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (covers_value(rw->run, value))
        record(rw, (mt_site){.node = value->producer, .value = value->id}, true, format, args);
    va_end(args);
}

void mt_rewrite_note(mt_rewrite *rw, const char *format, ...)
{
    mt_plan *plan = rw->run->plan;
    va_list args;
    va_start(args, format);
    const char *note = mt_arena_vprintf(&plan->arena, format, args);
    va_end(args);
    MT_PUSH(&plan->arena, plan->notes, note);
}

void mt_rewrite_settle(mt_rewrite *rw, const char *arguments)
{
    rw->run->plan->settled = mt_arena_strdup(&rw->run->plan->arena, arguments);
}

/* ---- What needs a run */

static void release_study(void *resource)
{
    mt_study *study = resource;
    if (--study->holders)
        return;
    mt_arena_free(&study->arena);
    free(study);
}

static void hold_study(mt_plan *plan, mt_study *study)
{
    study->holders++;
    mt_arena_own(&plan->arena, release_study, study);
    plan->study = study;
}

mt_study *mt_rewrite_study(mt_rewrite *rw)
{
    if (!rw->run->plan->study)
        hold_study(rw->run->plan, mt_calloc(1, sizeof(mt_study)));
    return rw->run->plan->study;
}

const uint8_t *mt_rewrite_keep_fit(mt_rewrite *rw, const mt_fit *fit)
{
    mt_arena *arena = mt_edit_arena(rw->edit);
    mt_fit copy = {mt_arena_strdup(arena, fit->key), mt_arena_copy(arena, fit->bytes, fit->size, 1),
                   fit->size};
    MT_PUSH(&rw->run->plan->arena, rw->run->plan->fits, copy);
    return copy.bytes;
}

/* ---- Running */

void mt_rewrite_stage(mt_rewrite *rw)
{
    mt_infer_changes(rw->edit, rw->outputs_follow);
    rw->graph = mt_graph_owned_by(&rw->run->plan->arena, mt_edit_finish(rw->edit));
    rw->edit = mt_edit_begin(rw->scratch, rw->graph);
}

static mt_status read_choices(mt_arena *arena, struct mt_run *run, mt_error *err)
{
    const mt_plan *plan = run->plan;
    const char *only = mt_args_text(&plan->args, "--only"), *leave = mt_args_text(&plan->args, "--leave");
    run->restricted = only != NULL;
    if (only)
        MT_TRY(mt_select(arena, plan->base, only, &run->only, err));
    return leave ? mt_leave_read(arena, plan->base, leave, &run->leave, run->leave_unplaced, err) : MT_OK;
}

/* Inside, an edge is an id. In a file it is a name, which must lead to the same value. */
static mt_status check_edge(const mt_graph *graph, const mt_node *reader, const mt_value *value,
                            mt_error *err)
{
    if (!value || reader->scope == value->scope ||
        mt_graph_resolve(graph, reader->scope, value->name) == value)
        return MT_OK;
    return mt_fail(err, MT_ERR_MODEL,
                   "a %s in a subgraph would have to read the outer '%s', a name that means another value "
                   "there; rename one of them first",
                   reader->op, value->name);
}

static mt_status check_names(mt_arena *arena, const mt_graph *before, const mt_graph *after, mt_error *err)
{
    if (mt_graph_scope_limit(after) == MT_MAIN + 1)
        return MT_OK;
    mt_changes changes = mt_graph_changes(arena, before, after);
    for (size_t i = 0; i < changes.nodes.count; i++) {
        const mt_node *node = mt_graph_node(after, changes.nodes.items[i]);
        for (uint32_t slot = 0; node && slot < node->input_count; slot++)
            MT_TRY(check_edge(after, node, mt_node_input(after, node, slot), err));
    }
    for (size_t i = 0; i < changes.values.count; i++) {
        const mt_value *was = mt_graph_value(before, changes.values.items[i]);
        const mt_value *value = mt_graph_value(after, changes.values.items[i]);
        for (uint32_t k = 0; was && value && was->name != value->name && k < value->use_count; k++)
            MT_TRY(check_edge(after, mt_graph_node(after, value->uses[k].node), value, err));
    }
    return MT_OK;
}

/* A node in --leave that is no site itself stands for the sites of the values that it reads, as in --only.
 * Which nodes those are shows only after a run. True if there is now more to leave. */
static bool leave_operands(mt_arena *arena, struct mt_run *run)
{
    const mt_plan *plan = run->plan;
    mt_id_list own = {0};
    for (size_t i = 0; run->leave.nodes.count && i < plan->sites.count; i++)
        if (plan->sites.items[i].left)
            MT_PUSH(arena, own, plan->sites.items[i].node);
    mt_ids_sort_unique(&own);
    size_t before = run->leave.values.count;
    for (size_t i = 0; run->leave.nodes.count && i < plan->sites.count; i++) {
        const mt_site *site = &plan->sites.items[i];
        const mt_value *value = site->left ? NULL : mt_graph_value(plan->base, site->value);
        for (uint32_t k = 0; value && k < value->use_count; k++)
            if (mt_ids_contain(&run->leave.nodes, value->uses[k].node) &&
                !mt_ids_contain(&own, value->uses[k].node))
                MT_PUSH(arena, run->leave.values, value->id);
    }
    mt_ids_sort_unique(&run->leave.values);
    return run->leave.values.count > before;
}

static mt_status run_and_verify(mt_arena *scratch, mt_plan *plan, mt_error *err)
{
    struct mt_run run = {.plan = plan};
    MT_TRY(read_choices(scratch, &run, err));
    mt_rewrite rw;
    do {
        plan->sites.count = plan->skipped.count = plan->notes.count = plan->fits.count = run.whole_sites = 0;
        rw = (mt_rewrite){.graph = plan->base,
                          .edit = mt_edit_begin(scratch, plan->base),
                          .args = &plan->args,
                          .scratch = scratch,
                          .run = &run};
        MT_TRY(plan->pass->run(&rw, err));
    } while (leave_operands(scratch, &run));
    if (plan->sites.count && !mt_plan_taken(plan)) { /* what it did to prepare for its sites goes with them */
        plan->notes.count = 0;
        return MT_OK;
    }
    mt_rewrite_stage(&rw);
    mt_keep_loadable(&rw, plan->base);
    MT_TRY(check_names(scratch, plan->base, rw.graph, err));
    MT_TRY(mt_check_no_new_error(plan->base, rw.graph, err));
    plan->result = rw.graph;
    return mt_files_intact(mt_graph_source(plan->base)->files, err);
}

typedef struct {
    const mt_graph *graph;
    const mt_pass *pass;
    const mt_args *args;
    const mt_plan *earlier; /* if set, --leave is made anew from its sites and `left` */
    const bool *left;
    mt_study *study; /* or NULL */
    mt_plan *plan;
} request;

static void copy_args(mt_plan *plan, const request *asked)
{
    mt_arena *arena = &plan->arena;
    for (size_t i = 0; i < asked->args->count; i++) {
        mt_arg arg = asked->args->items[i];
        if (!asked->earlier || strcmp(arg.param->name, "--leave") != 0)
            MT_PUSH(arena, plan->args, (mt_arg){arg.param, mt_arena_strdup(arena, arg.text)});
    }
    const char *leave = asked->earlier ? mt_leave_word(arena, asked->earlier, asked->left) : NULL;
    if (leave)
        MT_PUSH(arena, plan->args, (mt_arg){&mt_pass_common_params[1], leave});
}

static mt_status fill_plan(void *context, mt_error *err)
{
    request *asked = context;
    mt_plan *plan = asked->plan = mt_calloc(1, sizeof *plan);
    plan->pass = asked->pass;
    plan->base = plan->result = mt_graph_owned_by(&plan->arena, mt_graph_retain(asked->graph));
    copy_args(plan, asked);
    if (asked->study)
        hold_study(plan, asked->study);
    mt_scratch scratch;
    mt_status status = run_and_verify(mt_scratch_open(&scratch), plan, err);
    mt_scratch_close(&scratch);
    return status;
}

static mt_status make_plan(request asked, mt_plan **out, mt_error *err)
{
    mt_status status = mt_guard(fill_plan, &asked, err);
    if (status == MT_OK) {
        *out = asked.plan;
        return MT_OK;
    }
    mt_plan_free(asked.plan);
    if (strncmp(err->message, asked.pass->name, strlen(asked.pass->name)) != 0)
        mt_error_prefix(err, "%s", asked.pass->name);
    return status;
}

mt_status mt_plan_make(const mt_graph *graph, const mt_pass *pass, const mt_args *args, mt_plan **out,
                       mt_error *err)
{
    return mt_plan_make_reusing(NULL, graph, pass, args, out, err);
}

mt_status mt_plan_make_reusing(const mt_plan *earlier, const mt_graph *graph, const mt_pass *pass,
                               const mt_args *args, mt_plan **out, mt_error *err)
{
    mt_study *study = earlier && earlier->pass == pass ? earlier->study : NULL;
    return make_plan((request){graph, pass, args, .study = study}, out, err);
}

mt_status mt_plan_again(const mt_plan *plan, const mt_graph *base, const bool *left, mt_plan **out,
                        mt_error *err)
{
    return make_plan((request){base, plan->pass, &plan->args, plan, left, plan->study}, out, err);
}

void mt_plan_free(mt_plan *plan)
{
    if (plan)
        mt_arena_free(&plan->arena);
    free(plan);
}

static void release_plan(void *plan)
{
    mt_plan_free(plan);
}

mt_plan *mt_plan_owned_by(mt_arena *arena, mt_plan *plan)
{
    mt_arena_own(arena, release_plan, plan);
    return plan;
}

size_t mt_plan_taken(const mt_plan *plan)
{
    size_t taken = 0;
    for (size_t i = 0; i < plan->sites.count; i++)
        taken += !plan->sites.items[i].left;
    return taken;
}
