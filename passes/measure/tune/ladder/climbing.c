/* The trials. Each has a budget, and what it scored corrects the guess for the next. */
#include "core/analysis/quant.h"
#include "core/graph/census.h"
#include "core/onnx/size.h"
#include "core/runtime/load.h"
#include "passes/measure/tune/ladder/ladder.h"
#include "passes/sequence.h"

#include <math.h>

enum { MOST_ROUNDS = 10, MOST_REFITS = 6, CURVE_HALVINGS = 4 };

#define PRICE_OF_MARGIN 0.05 /* of the smallest file */
#define NEARLY_ALL 0.98      /* of all that can be spent: beyond it, the wide model is as good */

typedef struct {
    mt_choice choice;
    double score;
} point;

typedef struct {
    mt_ladder *ladder;
    mt_trials *trials;
    mt_chooser chooser;
    double power; /* of the score, that goes with the harm */
    double lowest_bytes;
    point lowest;
    mt_choice highest;
    MT_LIST(double) tried; /* the costs of the trials */
} climber;

/* ---- One trial */

static void list_changes(const mt_ladder *ladder, const uint8_t *rungs, mt_trial *trial)
{
    mt_arena *arena = &trial->plan->arena;
    trial->narrowness.nodes = ladder->units.count;
    for (size_t i = 0; i < ladder->units.count; i++) {
        const mt_unit *unit = &ladder->units.items[i];
        trial->narrowness.narrow_nodes += unit->rungs[rungs[i]].left > 0;
        if (rungs[i])
            MT_PUSH(arena, trial->raised,
                    (mt_raised){unit->node, mt_arena_strdup(arena, unit->rungs[rungs[i]].name),
                                ladder->metric == MT_METRIC_KL ? unit->harm : sqrt(unit->harm)});
    }
}

static mt_status make(const mt_ladder *ladder, const uint8_t *rungs, mt_error *err)
{
    static const mt_pass title = {.name = "tune"};
    mt_trials *trials = ladder->trials;
    mt_trials_retire(trials);
    trials->latest.plan = mt_sequence_begin(trials->graph, &title);
    mt_scratch scratch;
    mt_status status = ladder->make(ladder, mt_scratch_open(&scratch), rungs, trials->latest.plan, err);
    mt_scratch_close(&scratch);
    MT_TRY(status);
    list_changes(ladder, rungs, &trials->latest);
    return mt_onnx_size(trials->latest.plan->result, &trials->latest.bytes, err);
}

static bool fits(const mt_trials *trials)
{
    return !trials->options->size || trials->latest.bytes <= trials->options->size;
}

static mt_status measure(mt_trials *trials, double *score, mt_error *err)
{
    MT_TRY(mt_trials_measure(trials, err));
    mt_tuning *result = trials->result;
    *score = trials->latest.measurement->score;
    if (!trials->latest.raised.count) /* a search begins */
        result->curve_count = 0;
    if (result->curve_count < MT_COUNT(result->curve))
        result->curve[result->curve_count++] =
            (mt_curve_point){trials->latest.bytes, *score, trials->latest.raised.count};
    return MT_OK;
}

static mt_status try_budget(climber *c, double budget, point *tried, mt_error *err)
{
    tried->choice = mt_choose_within(&c->chooser, budget);
    MT_PUSH(c->trials->arena, c->tried, tried->choice.cost);
    MT_TRY(make(c->ladder, c->chooser.rungs, err));
    MT_TRY(measure(c->trials, &tried->score, err));
    c->trials->latest.is_unsafe = !fits(c->trials) || tried->choice.cost > NEARLY_ALL * c->highest.cost;
    return MT_OK;
}

static bool is_new(climber *c, double budget)
{
    double cost = mt_choose_within(&c->chooser, budget).cost;
    for (size_t i = 0; i < c->tried.count; i++)
        if (c->tried.items[i] == cost)
            return false;
    return cost > 0;
}

static bool is_better(const mt_trials *trials, double score)
{
    return trials->accepted.plan ? score < trials->accepted.measurement->score : isfinite(score);
}

/* ONNX Runtime fuses the quantisers of activations into other arithmetic than the file spells, so such a
 * model is really run, as a user would load it. A CPU would hide what f16 does, though. */
static mt_status choose_provider(mt_trials *trials, mt_error *err)
{
    mt_measure_options *options = &trials->baseline.options;
    const mt_graph *graph = trials->latest.plan->result;
    bool encodes = false;
    MT_EACH_NODE (node, graph)
        encodes |= mt_is_quantize(node);
    mt_census census = mt_census_take(graph);
    if (!encodes || options->provider || options->backend || census.by_dtype[MT_F16].values ||
        census.by_dtype[MT_BF16].values)
        return MT_OK;
    mt_load_outcome outcome;
    MT_TRY(mt_runtime_try_load(graph, (mt_export_options){0}, &outcome, err));
    options->provider = outcome.loads ? "cpu" : NULL;
    return MT_OK;
}

mt_status mt_ladder_start(mt_ladder *ladder, bool *climbs, mt_error *err)
{
    mt_trials *trials = ladder->trials;
    const mt_tune_options *options = trials->options;
    trials->result->ran_out = false;
    MT_TRY(mt_onnx_size(ladder->is_repair ? trials->baseline.model.source : trials->graph,
                        &trials->result->wide_bytes, err));
    MT_TRY(make(ladder, MT_NEW_ARRAY(trials->arena, uint8_t, ladder->units.count), err));
    MT_TRY(choose_provider(trials, err));
    MT_TRY(measure(trials, &trials->result->narrow_error, err));
    ladder->lowest = trials->latest.measurement;
    double score = ladder->lowest->score, tolerance = options->measure.goal.tolerance;
    *climbs = options->size ? fits(trials) : score > (ladder->is_repair ? tolerance : trials->aim);
    if (options->size ? fits(trials) && isfinite(score) : score <= tolerance)
        mt_trials_accept(trials);
    return MT_OK;
}

/* ---- Within a size */

/* Costs are estimates, so the budget follows the size that a choice turns out to have. */
static mt_status fill_size(climber *c, mt_error *err)
{
    mt_trials *trials = c->trials;
    double size = (double)trials->options->size, budget = size - c->lowest_bytes, score;
    for (int round = 0; round < MOST_REFITS && mt_trials_left(trials); round++) {
        double cost = mt_choose_within(&c->chooser, budget).cost;
        if (cost <= 0)
            break;
        MT_TRY(make(c->ladder, c->chooser.rungs, err));
        double spare = size - (double)trials->latest.bytes;
        if (spare < 0) {
            budget = cost + ldexp(spare, round);
        } else if (!round && mt_choose_within(&c->chooser, cost + spare).cost > cost) {
            budget = cost + spare;
        } else {
            MT_PUSH(trials->arena, c->tried, cost);
            MT_TRY(measure(trials, &score, err));
            if (is_better(trials, score))
                mt_trials_accept(trials);
            break;
        }
    }
    return MT_OK;
}

/* ---- Within a tolerance */

/* The harm at which the score should be `bar`, if the two go together as they did at `known`. */
static double harm_at(const climber *c, point known, double bar)
{
    return known.choice.harm * (isfinite(known.score) ? pow(bar / known.score, c->power) : 0.01);
}

static double budget_between(climber *c, point missed, point met, double bar)
{
    double low = missed.choice.cost, gap = met.choice.cost - low, budget = low + gap / 2;
    if (isfinite(missed.score) && met.score > 0 && met.choice.harm > 0) {
        double along = log(missed.score / bar) / log(missed.score / met.score);
        budget =
            mt_budget_for(&c->chooser, missed.choice.harm * pow(met.choice.harm / missed.choice.harm, along));
    }
    return fmin(fmax(budget, low + 0.2 * gap), low + 0.8 * gap);
}

static bool is_settled(const climber *c, point missed, point met)
{
    return met.choice.cost - missed.choice.cost <= fmax(0.03 * met.choice.cost, 0.002 * c->lowest_bytes);
}

/* Leaves `met` without a cost if nothing meets it. */
static mt_status find_cheapest(climber *c, point *met, mt_error *err)
{
    mt_trials *trials = c->trials;
    double bar = trials->options->measure.goal.tolerance, most = NEARLY_ALL * c->highest.cost;
    point missed = c->lowest, tried;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        bool has_met = met->choice.cost > 0;
        size_t left = mt_trials_left(trials);
        if (has_met && (is_settled(c, missed, *met) || left <= 1))
            break;
        if (!left) {
            trials->result->ran_out = true;
            break;
        }
        double limit = has_met ? met->choice.cost - 1 : most, budget = limit;
        if (has_met)
            budget = budget_between(c, missed, *met, bar);
        else if (left > 1 && round < MOST_ROUNDS - 1) /* each miss makes the next step bolder */
            budget = mt_budget_for(&c->chooser, harm_at(c, missed, bar) * pow(0.8, 1 + round * round));
        if (budget > limit || mt_choose_within(&c->chooser, budget).cost <= missed.choice.cost)
            budget = limit;
        if (mt_choose_within(&c->chooser, budget).cost <= missed.choice.cost)
            break;
        MT_TRY(try_budget(c, budget, &tried, err));
        *(tried.score <= bar ? met : &missed) = tried;
        if (tried.score <= bar)
            mt_trials_accept(trials);
    }
    return MT_OK;
}

static mt_status buy_margin(climber *c, point met, mt_error *err)
{
    mt_trials *trials = c->trials;
    double most = fmin(met.choice.cost + PRICE_OF_MARGIN * c->lowest_bytes, NEARLY_ALL * c->highest.cost);
    for (int round = 0; round < 2 && mt_trials_left(trials); round++) {
        if (trials->accepted.measurement->score <= trials->aim)
            break;
        double budget = round ? most : mt_budget_for(&c->chooser, 0.9 * harm_at(c, met, trials->aim));
        budget = fmin(budget, most);
        if (!is_new(c, budget) || mt_choose_within(&c->chooser, budget).harm > 0.9 * met.choice.harm)
            continue;
        MT_TRY(try_budget(c, budget, &met, err));
        if (is_better(trials, met.score))
            mt_trials_accept(trials);
    }
    return MT_OK;
}

static mt_status meet_tolerance(climber *c, mt_error *err)
{
    point met = {0};
    if (c->trials->accepted.plan)
        met = c->lowest;
    else
        MT_TRY(find_cheapest(c, &met, err));
    if (c->trials->accepted.plan)
        return buy_margin(c, met, err);
    if (mt_trials_left(c->trials) && c->highest.cost > 0) {
        MT_TRY(try_budget(c, INFINITY, &met, err));
        c->trials->result->wide_error = met.score;
    }
    return MT_OK;
}

/* ---- The curve */

static bool has_point_near(const mt_tuning *result, double score)
{
    for (size_t i = 0; i < result->curve_count; i++)
        if (fabs(log2(result->curve[i].score / score)) < 0.5)
            return true;
    return false;
}

/* Runs that are left show what each halving of the error would cost. */
static mt_status fill_curve(climber *c, mt_error *err)
{
    point tried;
    for (int i = 1; i <= CURVE_HALVINGS && isfinite(c->lowest.score) && mt_trials_left(c->trials); i++) {
        double score = ldexp(c->lowest.score, -i);
        double budget = mt_budget_for(&c->chooser, harm_at(c, c->lowest, score));
        if (has_point_near(c->trials->result, score) || !is_new(c, budget) ||
            budget > NEARLY_ALL * c->highest.cost)
            continue;
        MT_TRY(try_budget(c, budget, &tried, err));
        if (c->trials->options->size && fits(c->trials) && is_better(c->trials, tried.score))
            mt_trials_accept(c->trials);
    }
    return MT_OK;
}

mt_status mt_ladder_climb(mt_ladder *ladder, mt_error *err)
{
    mt_trials *trials = ladder->trials;
    climber c = {ladder, trials, mt_chooser_new(trials->arena, ladder),
                 trials->options->measure.goal.metric == MT_METRIC_KL ? 1 : 2,
                 (double)trials->result->curve[0].bytes};
    c.lowest = (point){mt_choose_within(&c.chooser, 0), ladder->lowest->score};
    c.highest = mt_choose_within(&c.chooser, INFINITY);
    MT_TRY((trials->options->size ? fill_size : meet_tolerance)(&c, err));
    return ladder->is_repair ? MT_OK : fill_curve(&c, err);
}
