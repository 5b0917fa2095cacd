#include "passes/rewrites/rescale/rescale.h"

#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/input_ranges.h"
#include "passes/rewrites/rescale/fold.h"
#include "passes/rewrites/rescale/words.h"
#include "passes/select.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    mt_rewrite *rw;
    const mt_regions *regions;
    mt_dtype target;
    size_t wide_squares, unproved;
} rescaler;

/* ---- Sites */

static void add_producers(const rescaler *r, mt_id_list regions, mt_id_list *nodes)
{
    for (size_t i = 0; i < regions.count; i++) {
        mt_id_list members = r->regions->list.items[regions.items[i]].members;
        for (size_t k = 0; k < members.count; k++)
            MT_PUSH(r->rw->scratch, *nodes, mt_graph_value(r->rw->graph, members.items[k])->producer);
    }
}

static bool takes(void *context, const mt_move *move)
{
    rescaler *r = context;
    mt_rewrite *rw = r->rw;
    if (move->refusal) {
        if (move->extent->fate == MT_AMONG_SQUARES && !mt_args_has(rw->args, "--all"))
            r->wide_squares++;
        else
            mt_skip_value(rw, move->value, "%s", mt_move_text(rw->scratch, move));
        return false;
    }
    mt_id_list nodes = {0};
    add_producers(r, move->regions, &nodes);
    bool is_taken = mt_site_at_operand(rw, move->value, nodes, "%s", mt_move_text(rw->scratch, move));
    r->unproved += is_taken && move->falls_short;
    return is_taken;
}

static mt_status read_shift(rescaler *r, const char *term, int *numbers, mt_error *err)
{
    mt_rewrite *rw = r->rw;
    const char *sign = strrchr(term, '=');
    char *end = NULL;
    long shift = sign ? strtol(sign + 1, &end, 10) : 0;
    double peak = sign && end > sign + 1 && *end == '@' && end[1] ? strtod(end + 1, &end) : NAN;
    if (!sign || end == sign + 1 || *end || shift < MT_ANY_SHIFT.low || shift > MT_ANY_SHIFT.high)
        return mt_fail(err, MT_ERR_USAGE, "--shifts: '%s' is not VALUE=N with a whole number from %d to %d",
                       term, MT_ANY_SHIFT.low, MT_ANY_SHIFT.high);
    const mt_value *value;
    const char *name =
        mt_term_unescape(rw->scratch, mt_arena_strndup(rw->scratch, term, (size_t)(sign - term)));
    MT_TRY(mt_select_value(rw->scratch, rw->graph, name, &value, err));
    mt_membership member = r->regions->by_value[value->id];
    if (!member.region)
        return mt_fail(err, MT_ERR_USAGE,
                       "--shifts: '%s' is in no region; name a value that a homogeneous operator computes",
                       name);
    if (shift % member.degree)
        return mt_fail(err, MT_ERR_USAGE,
                       "--shifts: '%s' is a power of another value, and needs a multiple of %d", name,
                       abs(member.degree));
    if (numbers[member.region])
        return mt_fail(err, MT_ERR_USAGE, "--shifts: '%s' shares its scale with a value that has one already",
                       name);
    mt_id_list nodes = {0};
    add_producers(r, (mt_id_list){&member.region, 1}, &nodes);
    const char *range = peak > 0
                            ? mt_arena_printf(rw->scratch, "peak %s becomes %s: ", mt_number_text(peak).chars,
                                              mt_number_text(ldexp(peak, (int)shift)).chars)
                            : "";
    if (shift && mt_site_at_operand(rw, value, nodes, "%stimes 2^%ld, %zu value%s", range, shift, nodes.count,
                                    mt_plural(nodes.count)))
        numbers[member.region] = (int)shift / member.degree;
    return MT_OK;
}

/* ---- The pass */

static mt_status replay(rescaler *r, const char *shifts, mt_error *err)
{
    mt_rewrite *rw = r->rw;
    int *numbers = MT_NEW_ARRAY(rw->scratch, int, r->regions->list.count);
    mt_words terms = mt_terms_split(rw->scratch, shifts);
    for (size_t i = 0; i < terms.count; i++)
        MT_TRY(read_shift(r, terms.items[i], numbers, err));
    return mt_fold_shifts(rw, r->regions, numbers, err);
}

typedef struct {
    const mt_graph *graph;
    bool has_sums;
    const mt_observed *seen;
} observation;

/* Taking or leaving a site does not run the model again. */
static mt_status observe(mt_rewrite *rw, const mt_calibration *asked, const mt_observed **out, mt_error *err)
{
    mt_study *study = mt_rewrite_study(rw);
    observation *known = study->state;
    if (!known || known->graph != rw->graph || known->has_sums != asked->sums) {
        known = MT_NEW(&study->arena, observation);
        *known = (observation){mt_graph_owned_by(&study->arena, mt_graph_retain(rw->graph)), asked->sums};
        MT_TRY(mt_calibrate(&study->arena, rw->graph, asked, &known->seen, err));
        study->state = known;
    }
    *out = known->seen;
    return MT_OK;
}

static mt_status find_sources(const rescaler *r, mt_extent_sources *out, mt_error *err)
{
    mt_rewrite *rw = r->rw;
    *out = (mt_extent_sources){r->target, mt_backend_named(mt_args_text(rw->args, "--for")),
                               .headroom = mt_args_number(rw->args, "--headroom", MT_USUAL_HEADROOM)};
    if (!(out->headroom >= 1) || isinf(out->headroom))
        return mt_fail(err, MT_ERR_USAGE, "--headroom must be a number from 1 up");
    mt_calibration asked = {mt_args_text(rw->args, "--inputs"),
                            .sums = out->backend && out->backend->narrow_sums};
    return asked.inputs ? observe(rw, &asked, &out->seen, err)
                        : mt_bounds_in_ranges(rw->scratch, r->regions->flow, rw->args, &out->bounds, err);
}

static void add_notes(const rescaler *r, const mt_extent_sources *sources)
{
    const char *type = mt_dtype_name(r->target);
    if (r->wide_squares)
        mt_rewrite_note(
            r->rw,
            "in %zu region%s the squares are not brought into %s: `convert` keeps those wide, and "
            "--all puts a Mul ahead of them",
            r->wide_squares, mt_plural(r->wide_squares), type);
    if (!sources->seen)
        mt_rewrite_note(r->rw,
                        "nothing was run, so the shifts follow the weights and the bounds%s; --inputs F "
                        "goes by the real ranges",
                        r->unproved ? ", and not every bound could be brought into range" : "");
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    if (mt_args_has(rw->args, "--inputs") + mt_args_has(rw->args, "--range") +
            mt_args_has(rw->args, "--shifts") >
        1)
        return mt_fail(err, MT_ERR_USAGE, "give only one of --inputs, --range and --shifts");
    bool all_squares = mt_args_has(rw->args, "--all");
    rescaler r = {rw, mt_regions_find(rw->scratch, rw->graph, all_squares),
                  mt_args_dtype(rw->args, "--to", MT_F16)};
    if (mt_args_has(rw->args, "--shifts"))
        return replay(&r, mt_args_text(rw->args, "--shifts"), err);

    mt_extent_sources sources;
    MT_TRY(find_sources(&r, &sources, err));
    mt_shift_request request = {r.regions,
                                &sources,
                                mt_extents_find(rw->scratch, r.regions->flow, &sources),
                                all_squares,
                                .pins_left = !mt_args_has(rw->args, "--only"),
                                takes,
                                &r};
    const int *numbers = mt_shifts_choose(rw->scratch, &request);
    add_notes(&r, &sources);
    const char *settled = mt_shift_arguments(rw->scratch, &request, numbers);
    if (settled)
        mt_rewrite_settle(rw, settled);
    return mt_fold_shifts(rw, r.regions, numbers, err);
}

const mt_pass mt_pass_rescale = {
    .name = "rescale",
    .summary = "Move values into a narrow type's range by powers of two",
    .help =
        "Values that must share a scale, such as a residual stream, form a region. A region that overflows "
        "T, or vanishes in it, is multiplied by the least power of two that brings it into range. The factor "
        "is folded into weights, biases, statistics, constants and epsilons, and normalisations absorb it. "
        "A Mul is added only at a shared weight, an input, an output or an operator that is not homogeneous. "
        "The f32 results do not change, and no type does: `convert` comes next.\n\n"
        "With --inputs the ranges are those of a run, and the shift leaves headroom. Without, they are the "
        "weights' and the bounds that hold for any input. No shift pushes a value's bulk into the "
        "subnormals.\n\n"
        "Each region is a site. A scaled value is renamed NAME_over16 or NAME_times16. A recipe holds the "
        "result as --shifts, which needs no runtime.\n\n"
        "  mantissa apply encoder.onnx rescale --to f16 --inputs encoder-inputs.npz -o rescaled.onnx",
    .params =
        (const mt_param[]){
            {"--to", MT_ARG_DTYPE, "T", "the type whose range the values must fit", "f16|bf16",
             .required = true},
            {"--inputs", MT_ARG_PATH, "F", "samples to take the ranges from: a file or a folder"},
            {"--range", MT_ARG_TEXT, "NAME=LOW,HIGH",
             "or go by the bounds for inputs within this range; NAME may be a glob", .repeats = true},
            {"--for", MT_ARG_CHOICE, "BACKEND", "also fit the sums that this back end keeps in T",
             MT_BACKEND_NAMES},
            {"--headroom", MT_ARG_NUMBER, "N", "how many times over a value seen in a run should fit (4)"},
            {"--all", MT_ARG_FLAG, NULL, "fit every sum of squares too, with a Mul ahead of it if need be"},
            {"--shifts", MT_ARG_TEXT, "VALUE=N,...",
             "multiply each value's region by 2^N, and choose nothing; N@PEAK also tells the preview its "
             "peak"},
            {0},
        },
    .run = run,
};
