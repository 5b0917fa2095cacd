/* What a measurement has to list. Nodes and outputs are of the part that is entered, and the rest of the
 * whole. */
#include "core/graph/query.h"
#include "passes/measure/quantised/quantised.h"
#include "passes/measure/quantised/ranking.h"
#include "tui/views/measured.h"
#include "tui/views/widgets.h"

#include <math.h>

enum { FIGURE = 8, WIDE_FIGURE = 11, OP = 14 };

static mt_cell error_cell(double error)
{
    return (mt_cell){error, mt_error_style(error)};
}

static mt_cell text_cell(const char *text)
{
    return (mt_cell){.text = text};
}

static mt_cell node_cell(const mt_graph *graph, mt_node_id id, bool op)
{
    const mt_node *node = mt_graph_node(graph, id);
    return text_cell(!node ? "" : op ? node->op : mt_display_name(graph, node));
}

/* ---- Nodes */

const mt_measurement *mt_app_counterpart(const mt_app *app)
{
    return mt_app_measurement(app) == app->session->measurement ? app->session->counterpart : NULL;
}

double mt_counterpart_error(const mt_app *app, const mt_value *value)
{
    const mt_measured *measured = value ? mt_app_counterpart(app)->values[value->id] : NULL;
    return measured ? measured->error : NAN;
}

static mt_row_subject node_row(const mt_app *app, size_t item)
{
    return (mt_row_subject){mt_app_measurement(app)->culprits.items[item]};
}

static mt_cell culprit_cell(mt_app *app, size_t item, size_t column)
{
    enum { HARM, ADDS, ERROR, OTHER, OPERATOR };
    const mt_measurement *measurement = mt_app_measurement(app);
    mt_node_id id = measurement->culprits.items[item];
    column += column >= OTHER && !mt_app_counterpart(app);
    if (column >= OPERATOR)
        return node_cell(measurement->graph, id, column == OPERATOR);
    const mt_value *value = mt_measured_output(measurement, mt_graph_node(measurement->graph, id));
    const mt_measured *measured = value ? measurement->values[value->id] : NULL;
    if (!measured || column == OTHER)
        return error_cell(measured ? mt_counterpart_error(app, value) : NAN);
    if (column == HARM)
        return (mt_cell){measured->harm, mt_error_style(measured->harm) | MT_BOLD};
    return error_cell(column == ADDS ? measured->added_error : measured->error);
}

static mt_sheet nodes(const mt_app *app)
{
    /* clang-format off */
#define ERRORS {"harm", FIGURE, mt_error_cell}, {"adds", FIGURE, mt_error_cell}, {"error", FIGURE, mt_error_cell}
    static const mt_column alone[] = {ERRORS, {"operator", OP}, {"node"}, {0}},
        with_real[] = {ERRORS, {"real", WIDE_FIGURE, mt_error_cell}, {"operator", OP}, {"node"}, {0}},
        with_predicted[] = {ERRORS, {"predicted", WIDE_FIGURE, mt_error_cell}, {"operator", OP}, {"node"}, {0}};
    /* clang-format on */
    const mt_measurement *other = mt_app_counterpart(app);
    return (mt_sheet){!other            ? alone
                      : other->provider ? with_real
                                        : with_predicted,
                      mt_app_measurement(app)->culprits.count, culprit_cell};
}

/* ---- Outputs */

static mt_row_subject output_row(const mt_app *app, size_t item)
{
    return (mt_row_subject){.value = mt_app_measurement(app)->outputs.items[item]};
}

static mt_cell output_cell(mt_app *app, size_t item, size_t column)
{
    enum { ERROR, MOST, SQNR, CHANGED, NAME };
    const mt_measurement *measurement = mt_app_measurement(app);
    const mt_output_result *output = &measurement->output_results[item];
    mt_style style = output->judged ? MT_PLAIN : MT_DIM;
    if (column == NAME)
        return (mt_cell){0, style,
                         mt_graph_value(measurement->graph, measurement->outputs.items[item])->name};
    if (column == ERROR)
        return error_cell(mt_comparison_score(&output->all, MT_METRIC_L2));
    return (mt_cell){column == SQNR
                         ? mt_comparison_sqnr(&output->all)
                         : mt_comparison_score(&output->all, column == MOST ? MT_METRIC_MAX : MT_METRIC_TOP1),
                     style};
}

static mt_sheet outputs(const mt_app *app)
{
    static const mt_column columns[] = {{"error", FIGURE, mt_error_cell},
                                        {"max", FIGURE, mt_error_cell},
                                        {"SQNR dB", FIGURE, mt_error_cell, true},
                                        {"top1", FIGURE, mt_share_cell},
                                        {"output"},
                                        {0}};
    return (mt_sheet){columns, mt_app_measurement(app)->outputs.count, output_cell};
}

/* ---- Samples and steps */

static mt_row_subject run_row(const mt_measurement *whole, size_t sample, size_t step)
{
    mt_row_subject row = {.is_run = true, .run = {sample, step}};
    size_t run = sample * whole->step_count + (step == MT_EVERY_STEP ? mt_worst_step(whole, sample) : step);
    double worst = -1;
    for (size_t i = 0; i < whole->outputs.count; i++) {
        const mt_output_result *output = &whole->output_results[i];
        double error = mt_comparison_score(&output->by_run[run], MT_METRIC_L2);
        if (output->judged && !(output->is_state && whole->decodes) && error > worst) {
            worst = error;
            row.value = whole->outputs.items[i];
        }
    }
    return row;
}

static mt_cell worst_output_cell(const mt_measurement *whole, mt_row_subject row)
{
    return (mt_cell){0, MT_DIM, row.value ? mt_graph_value(whole->graph, row.value)->name : ""};
}

static mt_row_subject sample_row(const mt_app *app, size_t item)
{
    return run_row(mt_whole_measurement(app), item, MT_EVERY_STEP);
}

static mt_cell sample_cell(mt_app *app, size_t item, size_t column)
{
    enum { ERROR, SCORE, OUTPUT, NAME };
    const mt_measurement *whole = mt_whole_measurement(app);
    const mt_sample_result *sample = &whole->by_sample[item];
    return column == ERROR ? error_cell(sample->error)
           : column == SCORE
               ? (mt_cell){sample->score, sample->score <= whole->goal.tolerance ? MT_PLAIN : MT_RISKY}
           : column == OUTPUT ? worst_output_cell(whole, sample_row(app, item))
                              : text_cell(sample->name);
}

static mt_sheet samples(const mt_app *app)
{
    static const mt_column columns[] = {{"error", FIGURE, mt_error_cell},
                                        {"score", FIGURE, mt_error_cell},
                                        {"worst output", 20},
                                        {"sample"},
                                        {0}};
    size_t count = mt_whole_measurement(app)->samples;
    return (mt_sheet){count > 1 ? columns : NULL, count, sample_cell};
}

/* In the sample that is entered, or else in the one that is worst at this step. */
static mt_row_subject step_row(const mt_app *app, size_t step)
{
    const mt_measurement *whole = mt_whole_measurement(app);
    const mt_entered *entered = mt_part_entered(app);
    size_t sample = entered ? entered->place.sample : 0;
    for (size_t other = 1; !entered && other < whole->samples; other++)
        if (mt_run_error(whole, other, step, !whole->decodes) >
            mt_run_error(whole, sample, step, !whole->decodes))
            sample = other;
    return run_row(whole, sample, step);
}

static mt_cell step_cell(mt_app *app, size_t item, size_t column)
{
    enum { STEP, ERROR, NAME, TOKEN };
    const mt_measurement *whole = mt_whole_measurement(app);
    const mt_step_result *step = &whole->steps[item];
    if (column == STEP)
        return (mt_cell){(double)item};
    size_t sample = step_row(app, item).run.sample;
    if (column <= NAME)
        return column == ERROR ? error_cell(mt_run_error(whole, sample, item, !whole->decodes))
                               : text_cell(whole->made_up_inputs ? "made up" : whole->by_sample[sample].name);
    int64_t token = column == TOKEN ? step->token : step->reference_token;
    return (mt_cell){token < 0 ? NAN : (double)token, step->token == step->reference_token ? MT_DIM : MT_BAD};
}

static mt_sheet steps(const mt_app *app)
{
    /* clang-format off */
#define STEPS {"step", FIGURE, mt_whole_cell, true}, {"error", FIGURE, mt_error_cell}, {"sample"}
    static const mt_column plain[] = {STEPS, {0}},
        decoded[] = {STEPS, {"token", FIGURE, mt_whole_cell}, {"reference", WIDE_FIGURE, mt_whole_cell}, {0}};
    /* clang-format on */
    const mt_measurement *whole = mt_whole_measurement(app);
    return (mt_sheet){!whole->steps ? NULL : whole->decodes ? decoded : plain, whole->step_count, step_cell};
}

/* ---- Quantisers */

static const mt_ranking *ranking_of(const mt_app *app)
{
    const mt_quantised *quantised = mt_whole_measurement(app)->quantised;
    return quantised ? quantised->ranking : NULL;
}

static mt_row_subject ranked_row(const mt_app *app, size_t item)
{
    return (mt_row_subject){ranking_of(app)->list.items[item].node};
}

static mt_cell ranked_cell(mt_app *app, size_t item, size_t column)
{
    enum { ERROR, GROUP, OPERATOR };
    mt_ranked ranked = ranking_of(app)->list.items[item];
    return column == ERROR ? (mt_cell){ranked.error, ranked.group > 1 ? MT_DIM : mt_error_style(ranked.error)}
           : column == GROUP ? (mt_cell){ranked.group, MT_DIM, ranked.group > 1 ? NULL : "alone"}
                             : node_cell(mt_whole_measurement(app)->graph, ranked.node, column == OPERATOR);
}

static mt_sheet ranking(const mt_app *app)
{
    static const mt_column columns[] = {{"effect", FIGURE, mt_error_cell},
                                        {"among", FIGURE, mt_whole_cell, true},
                                        {"operator", OP + 2},
                                        {"node"},
                                        {0}};
    return (mt_sheet){columns, ranking_of(app) ? ranking_of(app)->list.count : 0, ranked_cell};
}

static mt_row_subject quantiser_row(const mt_app *app, size_t item)
{
    return (mt_row_subject){mt_whole_measurement(app)->quantised->quantisers.items[item].node};
}

static mt_cell quantiser_cell(mt_app *app, size_t item, size_t column)
{
    enum { ERROR, CLIPPING, CLIPPED, LEVELS, PEAK, FORMAT };
    const mt_measurement *whole = mt_whole_measurement(app);
    const mt_quantiser_seen *seen = &whole->quantised->quantisers.items[item];
    switch (column) {
    case ERROR:
    case CLIPPING:
        return error_cell(column == ERROR ? seen->error : seen->clip_error);
    case CLIPPED:
        return (mt_cell){(seen->rectifies ? 0 : seen->below) + seen->above};
    case LEVELS:
        return (mt_cell){seen->levels.possible ? (double)seen->levels.used : NAN};
    case PEAK:
        return (mt_cell){fmax(-seen->min, seen->max)};
    case FORMAT:
        return (mt_cell){0, MT_DIM, seen->format};
    default:
        return node_cell(whole->graph, seen->node, false);
    }
}

static mt_sheet quantisers(const mt_app *app)
{
    static const mt_column columns[] = {{"error", FIGURE - 1, mt_error_cell},
                                        {"of clips", FIGURE + 1, mt_error_cell},
                                        {"clipped", FIGURE, mt_share_cell},
                                        {"levels", FIGURE - 1, mt_whole_cell, true},
                                        {"peak", FIGURE - 2, mt_error_cell},
                                        {"format", FIGURE - 1},
                                        {"node"},
                                        {0}};
    const mt_quantised *quantised = mt_whole_measurement(app)->quantised;
    size_t count = quantised ? quantised->quantisers.count : 0;
    return (mt_sheet){count ? columns : NULL, count, quantiser_cell};
}

/* ---- Placement: the nodes that fell back, and then the Casts */

static mt_row_subject placed_row(const mt_app *app, size_t item)
{
    const mt_measurement *whole = mt_whole_measurement(app);
    const mt_placement *placement = whole->placement;
    if (item < placement->fallbacks.count)
        return (mt_row_subject){placement->fallbacks.items[item].node};
    const mt_value *cast =
        mt_graph_resolve(whole->graph, MT_MAIN, placement->casts.items[item - placement->fallbacks.count]);
    return (mt_row_subject){.value = cast ? cast->id : MT_NONE};
}

static mt_cell placed_cell(mt_app *app, size_t item, size_t column)
{
    enum { WHAT, OPERATOR };
    const mt_placement *placement = mt_whole_measurement(app)->placement;
    if (item >= placement->fallbacks.count)
        return column == WHAT       ? (mt_cell){0, MT_RISKY, "inserted"}
               : column == OPERATOR ? text_cell("Cast")
                                    : text_cell(placement->casts.items[item - placement->fallbacks.count]);
    const mt_placed *placed = &placement->fallbacks.items[item];
    if (column == WHAT)
        return placed->gives_floats ? (mt_cell){0, MT_RISKY, "CPU, floats"}
                                    : (mt_cell){0, MT_DIM, "CPU, integers"};
    return text_cell(column == OPERATOR ? placed->op : placed->name);
}

static mt_sheet placement(const mt_app *app)
{
    static const mt_column columns[] = {{"where", OP}, {"operator", OP}, {"node or value"}, {0}};
    const mt_placement *placed = mt_whole_measurement(app)->placement;
    return placed ? (mt_sheet){columns, placed->fallbacks.count + placed->casts.count, placed_cell}
                  : (mt_sheet){0};
}

const mt_measured_list mt_measured_lists[MT_MEASURED_LISTS] = {
    [MT_LIST_NODES] = {"nodes", NULL, nodes, node_row},
    [MT_LIST_OUTPUTS] = {"outputs",
                         "Relative L2, the largest absolute error, and the rows whose argmax changes.",
                         outputs, output_row},
    [MT_LIST_SAMPLES] = {"samples", "Relative L2 of the worst output, and the score by the chosen metric.",
                         samples, sample_row},
    [MT_LIST_STEPS] = {"steps", "Relative L2 at each step. Tokens are of the text that changes first.", steps,
                       step_row},
    [MT_LIST_RANKING] = {"ranking",
                         "The outputs' error when only this is narrow, or only the group that it is among.",
                         ranking, ranked_row},
    [MT_LIST_QUANTISERS] = {"quantisers",
                            "What each does to the activation that it reads, and the levels that it uses.",
                            quantisers, quantiser_row},
    [MT_LIST_PLACEMENT] = {"placement",
                           "What did not run on the provider, and the Casts that the runtime inserted.",
                           placement, placed_row},
};
