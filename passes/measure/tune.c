/* The search has two halves. It widens until the tolerance is met: first what the measured ranges and the
 * file's hazards call for, then ever longer chains around the nodes that do most harm. Then it narrows back,
 * a group at a time; a group that cannot go is split by where that very run put the blame. Every trial is a
 * real conversion, so the model that comes out is one that was measured. */
#include "passes/measure/tune.h"

#include "core/base/text.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "passes/measure/bench.h"
#include "passes/measure/keep.h"
#include "passes/rewrites/convert/chains.h"
#include "passes/rewrites/convert/roles.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_ROUNDS = 6 };
#define MOST_BLAME 1e3 /* stands for inf, so that it can be divided */

typedef struct {
    mt_plan *plan;
    mt_measurement *measurement;
} outcome;

typedef struct {
    mt_id_list nodes;
    double promise; /* roughly, the chance that it can be narrowed */
} group;

typedef struct {
    uint64_t key; /* of the set of wide nodes */
    double error;
} failure;

typedef struct {
    mt_arena *arena;
    const mt_graph *graph, *reference;
    const mt_tune_options *options;
    mt_tuning *result;
    mt_bench bench;
    mt_id_list order; /* each node after those that it reads from */
    mt_keep keep;     /* all that was ever widened */
    size_t grouped;   /* how many of those are in a group, or must stay */
    mt_hazards hazards;
    mt_chains *hazard_chains;
    bool *narrowed;      /* by node: it was narrowed back */
    double *blame;       /* by node: from the last failed trial in which it was narrow */
    double *earliness;   /* by node: falls along `order` */
    const char **proofs; /* by node: what narrowing it did */
    MT_LIST(group) groups;
    MT_LIST(failure) failures;
    outcome trial, passed, closest;
} search;

static void drop(outcome *o)
{
    mt_plan_free(o->plan);
    mt_measurement_free(o->measurement);
    *o = (outcome){0};
}

static void move_outcome(outcome *to, outcome *from)
{
    drop(to);
    *to = *from;
    *from = (outcome){0};
}

static void drop_outcomes(void *resource)
{
    search *s = resource;
    drop(&s->trial);
    drop(&s->passed);
    drop(&s->closest);
}

static bool is_wide(const search *s, mt_node_id node)
{
    return s->keep.reasons[node] && !s->narrowed[node];
}

/* ---- Trials */

static bool narrows_anything(const search *s, const mt_plan *plan)
{
    MT_EACH_NODE (node, plan->result)
        for (size_t slot = 0; slot < node->output_count && !mt_node_is_any(node, "Cast Constant Identity");
             slot++)
            if (mt_compute_type_of(mt_node_output(plan->result, node, slot)) == s->options->to)
                return true;
    return false;
}

static double harm_of(const mt_measurement *measurement, const mt_node *node)
{
    const mt_value *output = node ? mt_measured_output(measurement, node) : NULL;
    const mt_measured *measured = output ? measurement->values[output->id] : NULL;
    return measured ? fmin(fmin(measured->added_error, measured->reach), MOST_BLAME) : 0;
}

/* A node also answers for the Casts that the conversion put before it. */
static double harm_in_trial(const search *s, const mt_measurement *measurement, mt_node_id id)
{
    const mt_node *node = mt_graph_node(measurement->graph, id);
    double harm = harm_of(measurement, node);
    for (size_t slot = 0; node && slot < node->input_count; slot++) {
        const mt_node *maker =
            mt_value_producer(measurement->graph, mt_node_input(measurement->graph, node, slot));
        if (maker && !mt_graph_node(s->graph, maker->id))
            harm = fmax(harm, harm_of(measurement, maker));
    }
    return harm;
}

/* A node that does harm may only magnify what it was given, so its sources get a share. */
static void assign_blame(search *s, const mt_measurement *measurement, double *passed_up)
{
    for (size_t i = s->order.count; i-- > 0;) {
        const mt_node *node = mt_graph_node(s->graph, s->order.items[i]);
        double blame = fmax(harm_in_trial(s, measurement, node->id), passed_up[node->id]);
        if (!is_wide(s, node->id))
            s->blame[node->id] = blame;
        for (size_t slot = 0; slot < node->input_count; slot++) {
            const mt_value *input = mt_node_input(s->graph, node, slot);
            if (input)
                passed_up[input->producer] =
                    fmax(passed_up[input->producer], blame / (mt_node_moves_data(node) ? 1 : 3));
        }
    }
}

static mt_status convert(const search *s, mt_arena *arena, mt_plan **plan, mt_error *err)
{
    mt_id_list wide = {0};
    for (size_t i = 0; i < s->order.count; i++)
        if (is_wide(s, s->order.items[i]))
            MT_PUSH(arena, wide, s->order.items[i]);
    const char *words[] = {"convert", "--to",   mt_dtype_name(s->options->to),
                           "--all",   "--keep", mt_nodes_operand(arena, s->graph, wide)};
    return mt_plan_from_words(s->graph, words, MT_COUNT(words) - (wide.count ? 0 : 2), plan, err);
}

static uint64_t key_of_wide_nodes(const search *s)
{
    uint64_t key = 0;
    for (size_t i = 0; i < s->order.count; i++)
        if (is_wide(s, s->order.items[i]))
            key = (key ^ key >> 29 ^ s->order.items[i]) * 0x9e3779b97f4a7c15U;
    return key;
}

static const failure *failed_before(const search *s)
{
    uint64_t key = key_of_wide_nodes(s);
    for (size_t i = 0; i < s->failures.count; i++)
        if (s->failures.items[i].key == key)
            return &s->failures.items[i];
    return NULL;
}

static mt_status judge_trial(search *s, mt_arena *arena, double *error, mt_error *err)
{
    *error = s->trial.measurement->output_error;
    if (isnan(*error))
        return mt_fail(err, MT_ERR_MODEL, "no output holds numbers that could be compared");
    if (*error <= s->options->tolerance) {
        move_outcome(&s->passed, &s->trial);
    } else {
        assign_blame(s, s->trial.measurement, MT_NEW_ARRAY(arena, double, mt_graph_node_limit(s->graph)));
        MT_PUSH(s->arena, s->failures, (failure){key_of_wide_nodes(s), *error});
    }
    return MT_OK;
}

static void retire_trial(search *s)
{
    if (s->trial.measurement &&
        (!s->closest.plan || (s->trial.measurement->output_error < s->closest.measurement->output_error &&
                              narrows_anything(s, s->trial.plan))))
        move_outcome(&s->closest, &s->trial);
    drop(&s->trial);
}

/* Converts and measures, leaving the outcome in s->passed or else in s->trial. */
static mt_status run_trial(search *s, double *error, mt_error *err)
{
    retire_trial(s);
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    const char *activity =
        mt_arena_printf(arena, "Tuning, run %zu of at most %zu", ++s->result->runs, s->options->most_runs);
    mt_status status = convert(s, arena, &s->trial.plan, err);
    if (status == MT_OK)
        status = mt_bench_measure(&s->bench, s->trial.plan->result, MT_UNKNOWN, activity,
                                  &s->trial.measurement, err);
    if (status == MT_OK)
        status = judge_trial(s, arena, error, err);
    mt_scratch_close(&scratch);
    return status;
}

static size_t runs_left(const search *s)
{
    return s->options->most_runs - s->result->runs;
}

/* ---- Widening */

typedef struct {
    double score;
    uint32_t position;
    mt_node_id node;
} scored;

static int compare_scores(const void *left, const void *right)
{
    const scored *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

/* Sorts in place, the highest score first. */
static void sort_by(mt_arena *arena, mt_id_list nodes, const double *scores)
{
    scored *items = MT_NEW_ARRAY(arena, scored, nodes.count);
    for (uint32_t i = 0; i < nodes.count; i++)
        items[i] = (scored){scores[nodes.items[i]], i, nodes.items[i]};
    qsort(items, nodes.count, sizeof *items, compare_scores);
    for (size_t i = 0; i < nodes.count; i++)
        nodes.items[i] = items[i].node;
}

static void add_group(search *s, uint32_t *nodes, size_t count, double promise)
{
    if (count)
        MT_PUSH(s->arena, s->groups, (group){{nodes, count, count}, promise});
}

/* What was widened since the last call will be tried together. */
static void close_group(search *s, double promise)
{
    size_t count = s->keep.nodes.count - s->grouped;
    if (count)
        add_group(s, mt_arena_copy(s->arena, s->keep.nodes.items + s->grouped, count, sizeof(uint32_t)),
                  count, promise);
    s->grouped += count;
}

static void find_hazards(search *s)
{
    s->hazard_chains = mt_chains_new(s->arena, s->graph);
    s->hazards = mt_hazards_find(s->arena, s->graph, s->options->to);
    for (size_t i = 0; i < s->hazards.count; i++)
        mt_chains_add_hazard(s->hazard_chains, &s->hazards.items[i]);
}

/* A branch that these inputs do not take cannot be measured. There, what the file shows must decide. */
static void keep_unmeasured(search *s)
{
    const mt_flat *flat = &s->bench.reference;
    bool *ran = MT_NEW_ARRAY(s->arena, bool, mt_graph_scope_limit(s->graph));
    for (size_t i = 0; i < flat->copies.count; i++) {
        const mt_value *value = mt_graph_value(s->graph, flat->copies.items[i].original);
        if (value && value->producer)
            ran[value->scope] |= s->bench.trace.values[flat->copies.items[i].copy].ran;
    }
    mt_id_list nodes = mt_chains_nodes(s->hazard_chains);
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_node *node = mt_graph_node(s->graph, nodes.items[i]);
        if (node->scope != MT_MAIN && !ran[node->scope])
            mt_keep_node(&s->keep, node,
                         mt_arena_printf(s->arena, "not run on these inputs; %s",
                                         mt_chains_node_reason(s->hazard_chains, node->id)));
    }
    s->grouped = s->keep.nodes.count;
}

static void keep_if_too_large(search *s, mt_value_id value)
{
    const mt_measurement *measurement = s->trial.measurement;
    if (mt_graph_value(measurement->graph, value) &&
        mt_measured_exceeds(measurement->values[value], s->options->to))
        mt_keep_range(&s->keep, measurement, value, s->options->to);
}

/* Most of a mask's chain does as well with -inf. Any other overflow is seldom harmless. */
static void keep_out_of_range(search *s)
{
    for (size_t i = 0; i < s->hazards.count; i++)
        if (s->hazards.items[i].kind == MT_HAZARD_MASK)
            keep_if_too_large(s, s->hazards.items[i].value);
    close_group(s, 1);
    MT_EACH_VALUE (value, s->graph)
        keep_if_too_large(s, value->id);
    close_group(s, 0.05);

    mt_id_list nodes = mt_chains_nodes(s->hazard_chains);
    for (size_t i = 0; i < nodes.count; i++)
        mt_keep_node(&s->keep, mt_graph_node(s->graph, nodes.items[i]),
                     mt_chains_node_reason(s->hazard_chains, nodes.items[i]));
}

/* Each round takes three times the culprits of the one before, and twice as much around each. */
static void keep_culprits(search *s, unsigned round)
{
    const mt_measurement *measurement = s->trial.measurement;
    double *harm = MT_NEW_ARRAY(s->arena, double, mt_graph_node_limit(s->graph));
    mt_id_list nodes = {0};
    for (size_t i = 0; i < s->order.count; i++) {
        mt_node_id id = s->order.items[i];
        harm[id] = s->keep.links.is_conduit[id] ? 0 : harm_in_trial(s, measurement, id);
        if (harm[id] > 0)
            MT_PUSH(s->arena, nodes, id);
    }
    sort_by(s->arena, nodes, harm);
    for (size_t i = 0; i < nodes.count && (double)i < 3 * pow(3, round); i++) {
        double added = harm[nodes.items[i]];
        const char *type = mt_dtype_name(s->options->to);
        const char *reason = added >= MOST_BLAME
                                 ? mt_arena_printf(s->arena, "it makes NaN or inf in %s", type)
                                 : mt_arena_printf(s->arena, "it adds an error of %.2g in %s", added, type);
        mt_keep_around(&s->keep, mt_graph_node(s->graph, nodes.items[i]), 2U << round, 1U << round, reason);
    }
}

static void keep_everything(search *s)
{
    MT_EACH_NODE (node, s->graph)
        mt_keep_node(&s->keep, node, "the error builds up over many nodes");
}

static mt_status widen(search *s, mt_error *err)
{
    size_t last_run = s->result->runs + (runs_left(s) + 1) / 2; /* the other half is for narrowing back */
    for (unsigned round = 0; !s->passed.plan && round <= MOST_ROUNDS + 1; round++) {
        size_t before = s->keep.nodes.count;
        bool is_last = round > MOST_ROUNDS || (round > 0 && s->result->runs + 1 >= last_run);
        if (is_last)
            keep_everything(s);
        else if (round == 0)
            keep_out_of_range(s);
        else
            keep_culprits(s, round - 1);
        double error;
        if (s->keep.nodes.count > before)
            MT_TRY(run_trial(s, &error, err));
    }
    return MT_OK;
}

/* ---- Narrowing back */

static group take_most_promising(search *s)
{
    group *best = &s->groups.items[0];
    for (group *g = best; g < s->groups.items + s->groups.count; g++)
        if (g->promise * (double)g->nodes.count > best->promise * (double)best->nodes.count)
            best = g;
    group taken = *best;
    *best = s->groups.items[--s->groups.count];
    return taken;
}

static double total_blame(const search *s, const uint32_t *nodes, size_t count)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += s->blame[nodes[i]];
    return total;
}

/* Where a few nodes have most of the blame, they go one way. Where it is spread, the group is cut in running
 * order, since a value escapes rounding only between two wide nodes. */
static void split(search *s, group failed)
{
    mt_id_list nodes = failed.nodes;
    if (nodes.count < 2)
        return;
    sort_by(s->arena, nodes, s->blame);
    size_t cut = 1;
    while (cut < nodes.count && s->blame[nodes.items[cut]] >= s->blame[nodes.items[0]] / 10)
        cut++;
    bool suspects_first = cut <= (nodes.count + 1) / 2 && (cut <= 4 || cut <= nodes.count / 8);
    if (!suspects_first) {
        sort_by(s->arena, nodes, s->earliness);
        cut = nodes.count / 2;
        suspects_first =
            total_blame(s, nodes.items, cut) >= total_blame(s, nodes.items + cut, nodes.count - cut);
    }
    add_group(s, nodes.items, cut, failed.promise * (suspects_first ? 0.4 : 0.8));
    add_group(s, nodes.items + cut, nodes.count - cut, failed.promise * (suspects_first ? 0.8 : 0.4));
}

static void set_narrowed(search *s, mt_id_list nodes, bool narrowed)
{
    for (size_t i = 0; i < nodes.count; i++)
        s->narrowed[nodes.items[i]] = narrowed;
}

static void note_proof(search *s, mt_id_list nodes, double error)
{
    size_t others = nodes.count - 1;
    const char *proof = others
                            ? mt_arena_printf(s->arena, "narrowing it and %zu more gives %.3g", others, error)
                            : mt_arena_printf(s->arena, "narrowing it gives %.3g", error);
    for (size_t i = 0; i < nodes.count; i++)
        s->proofs[nodes.items[i]] = proof;
}

static mt_status narrow_back(search *s, mt_error *err)
{
    close_group(s, 1);
    size_t fruitless = 0; /* runs in a row that could narrow no group of several nodes */
    while (s->groups.count) {
        group next = take_most_promising(s);
        set_narrowed(s, next.nodes, true);
        const failure *known = failed_before(s);
        double error = known ? known->error : INFINITY;
        if (!known && (!runs_left(s) || fruitless > s->options->most_runs / 3)) {
            set_narrowed(s, next.nodes, false);
            s->result->ran_out = true;
            break;
        }
        if (!known)
            MT_TRY(run_trial(s, &error, err));
        if (error <= s->options->tolerance) {
            fruitless = 0;
        } else {
            fruitless += !known && next.nodes.count > 2;
            set_narrowed(s, next.nodes, false);
            note_proof(s, next.nodes, error);
            split(s, next);
        }
    }
    return MT_OK;
}

/* ---- The whole */

static void give_reasons(const search *s, mt_plan *plan, bool with_proofs)
{
    for (size_t i = 0; i < plan->skipped.count; i++) {
        mt_site *site = &plan->skipped.items[i];
        if (!mt_graph_node(s->graph, site->node) || !s->keep.reasons[site->node] ||
            (with_proofs && s->narrowed[site->node]))
            continue;
        const char *proof = with_proofs ? s->proofs[site->node] : NULL;
        site->reason = mt_arena_printf(&plan->arena, "%s%s%s", s->keep.reasons[site->node], proof ? "; " : "",
                                       proof ? proof : "");
    }
}

static mt_status run_search(search *s, mt_error *err)
{
    mt_tuning *result = s->result;
    MT_TRY(mt_bench_open(s->arena, s->graph, s->reference, &s->options->inputs, &s->bench, err));
    result->runs = 1;
    uint32_t limit = mt_graph_node_limit(s->graph);
    s->order = mt_sort_graph(s->arena, s->graph);
    s->keep = mt_keep_new(s->arena, s->graph);
    s->narrowed = MT_NEW_ARRAY(s->arena, bool, limit);
    s->blame = MT_NEW_ARRAY(s->arena, double, limit);
    s->proofs = MT_NEW_ARRAY(s->arena, const char *, limit);
    s->earliness = MT_NEW_ARRAY(s->arena, double, limit);
    for (size_t i = 0; i < s->order.count; i++)
        s->earliness[s->order.items[i]] = -(double)i;

    find_hazards(s);
    keep_unmeasured(s);
    MT_TRY(run_trial(s, &result->narrow_error, err));
    bool has_choice = !s->passed.plan && s->trial.plan->result != s->graph;
    if (has_choice)
        MT_TRY(widen(s, err));
    if (has_choice && s->passed.plan)
        MT_TRY(narrow_back(s, err));
    retire_trial(s);

    /* Keeping everything meets any tolerance, but is no conversion. */
    result->met = s->passed.plan && (!s->closest.plan || narrows_anything(s, s->passed.plan));
    outcome *chosen = result->met ? &s->passed : &s->closest;
    give_reasons(s, chosen->plan, result->met);
    result->plan = chosen->plan;
    result->measurement = chosen->measurement;
    result->measurement->runs = result->runs;
    *chosen = (outcome){0};
    return MT_OK;
}

static mt_status tune(void *context, mt_error *err)
{
    search *s = context;
    mt_scratch scratch;
    s->arena = mt_scratch_open(&scratch);
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, drop_outcomes, s);
    mt_status status = run_search(s, err);
    mt_cleanup_pop(&cleanup, true);
    mt_scratch_close(&scratch);
    return status;
}

mt_status mt_tune(const mt_graph *graph, const mt_graph *reference, const mt_tune_options *options,
                  mt_tuning *out, mt_error *err)
{
    *out = (mt_tuning){0};
    return mt_guard(
        tune, &(search){.graph = graph, .reference = reference, .options = options, .result = out}, err);
}
