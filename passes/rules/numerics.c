/* Legal but harmful numerics. Six of these rules put hazards into words, with a severity and a way out; the
 * two that look for damage already done to weights are in damaged_weights.c. */
#include "passes/rules/damaged_weights.h"
#include "passes/rules/groups.h"
#include "passes/rules/islands.h"

#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "passes/hazards/chains.h"
#include "passes/rewrites/float8/float8.h"
#include "passes/select.h"

enum { LONGEST_SHARED_FIX = 64 }; /* nodes */

typedef struct {
    mt_hazards present;  /* in the model as it is */
    mt_hazards foreseen; /* in the target */
    mt_islands islands;  /* for a half target */
    uint8_t *marks;      /* by value */
} survey;

enum { HARMED_ALREADY = 1, OVERFLOWS_TARGET = 2 };

static bool is_overflowing_weight(const mt_graph *graph, const mt_hazard *hazard)
{
    return (hazard->kind == MT_HAZARD_WEIGHT_OVERFLOW || hazard->kind == MT_HAZARD_MASK) &&
           mt_graph_value(graph, hazard->value)->tensor;
}

static bool is_suspect_node(const mt_lint *lint, const mt_node *node)
{
    return mt_node_is_suspect(lint->graph, node);
}

static bool is_suspect_now(const mt_lint *lint, const mt_value *value)
{
    return mt_value_is_suspect(lint->graph, value, MT_UNKNOWN);
}

static bool is_suspect_in_target(const mt_lint *lint, const mt_value *value)
{
    return mt_value_is_suspect(lint->graph, value, lint->options->target);
}

static mt_hazards find_hazards(const mt_lint *lint, mt_dtype target)
{
    mt_suspects suspects = {mt_lint_nodes(lint, is_suspect_node),
                            mt_lint_values(lint, target ? is_suspect_in_target : is_suspect_now)};
    return mt_hazards_among(lint->arena, lint->graph, target, suspects);
}

static const void *take_survey(mt_lint *lint)
{
    const mt_graph *graph = lint->graph;
    mt_dtype target = lint->options->target;
    survey *found = MT_NEW(lint->arena, survey);
    found->present = find_hazards(lint, MT_UNKNOWN);
    if (target)
        found->foreseen = find_hazards(lint, target);
    if (!found->foreseen.count)
        return found;

    if (mt_dtype_is_half(target))
        found->islands = mt_islands_find(lint->arena, graph, target);
    found->marks = MT_NEW_ARRAY(lint->arena, uint8_t, mt_graph_value_limit(graph));
    for (size_t i = 0; i < found->present.count; i++)
        if (found->present.items[i].value && found->present.items[i].dtype == target)
            found->marks[found->present.items[i].value] |= HARMED_ALREADY;
    for (size_t i = 0; i < found->foreseen.count; i++)
        if (is_overflowing_weight(graph, &found->foreseen.items[i]))
            found->marks[found->foreseen.items[i].value] |= OVERFLOWS_TARGET;
    return found;
}

/* ---- Ways out */

static const char *clamping_fix(const mt_lint *lint, const mt_hazard *hazard)
{
    const char *term = mt_value_term(lint->arena, lint->graph, mt_graph_value(lint->graph, hazard->value));
    return mt_arena_printf(lint->arena, "apply clamp-constants --to %s --only %s",
                           mt_dtype_name(hazard->dtype), mt_quote(lint->arena, term));
}

/* Float8 holds weights only with a scale, and nothing computes in it: the rest of a model has no way there.
 */
static const char *quantizing_fix(const mt_lint *lint, const mt_hazard *hazard)
{
    const mt_value *weight = mt_graph_value(lint->graph, hazard->value);
    if (!weight || !mt_fp8_can_quantize(lint->arena, lint->graph, weight))
        return NULL;
    return mt_arena_printf(lint->arena, "apply fp8-quantize --format %s --per-channel",
                           mt_dtype_name(hazard->dtype));
}

static const char *foreseen_fix(const mt_lint *lint, const survey *found, const mt_hazard *hazard)
{
    if (mt_dtype_is_float8(hazard->dtype))
        return quantizing_fix(lint, hazard);
    if (hazard->kind == MT_HAZARD_MASK && mt_dtype_is_half(hazard->dtype))
        return clamping_fix(lint, hazard);
    if (hazard->value && !hazard->nodes.count &&
        !mt_value_is_used(mt_graph_value(lint->graph, hazard->value)))
        return "apply prune";
    if (!found->islands.can_convert) {
        bool can_raise =
            hazard->kind == MT_HAZARD_EPSILON && hazard->value && mt_dtype_is_half(hazard->dtype);
        return can_raise ? clamping_fix(lint, hazard) : NULL;
    }
    if (is_overflowing_weight(lint->graph, hazard) &&
        mt_hazard_island(&found->islands, hazard) != MT_ISLAND_OPEN)
        return NULL;
    return hazard->dtype == MT_F16 ? "apply convert --to f16" : "apply convert --to bf16";
}

/* Nodes that must be widened together. Hazards whose chains meet, like two squares in one sum, share one. */
typedef struct {
    mt_id_list nodes;
    const char *fix;
} widening;

typedef struct {
    mt_arena *arena;
    mt_chains *chains;
    widening **by_node;
} widenings;

static void take_into(widenings *all, widening *group, mt_node_id node)
{
    if (all->by_node[node] != group)
        MT_PUSH(all->arena, group->nodes, node);
    all->by_node[node] = group;
}

static widening *plan_widening(widenings *all, const mt_hazard *hazard)
{
    widening *group = NULL;
    for (size_t i = 0; i < hazard->nodes.count && !group; i++)
        group = all->by_node[hazard->nodes.items[i]];
    if (!group || group->nodes.count > LONGEST_SHARED_FIX)
        group = MT_NEW(all->arena, widening);

    size_t before = mt_chains_nodes(all->chains).count;
    mt_chains_add_hazard(all->chains, hazard);
    mt_id_list reached = mt_chains_nodes(all->chains);
    for (size_t i = before; i < reached.count; i++)
        take_into(all, group, reached.items[i]);
    for (size_t i = 0; i < hazard->nodes.count; i++)
        take_into(all, group, hazard->nodes.items[i]);
    return group;
}

static const char *widening_fix(const mt_lint *lint, mt_arena *scratch, widening *group)
{
    if (!group->fix && group->nodes.count) {
        group->fix = mt_arena_printf(lint->arena, "apply set-precision %s --to f32",
                                     mt_quote(scratch, mt_nodes_word(scratch, lint->graph, group->nodes)));
    }
    return group->fix;
}

/* A mask needs no widening, and widening cannot bring back an epsilon that is zero already. */
static bool needs_clamping(const mt_graph *graph, const mt_hazard *hazard)
{
    const mt_value *value = mt_graph_value(graph, hazard->value);
    return hazard->kind == MT_HAZARD_MASK ||
           (hazard->kind == MT_HAZARD_EPSILON && mt_value_dtype(value) == hazard->dtype);
}

/* ---- Reporting */

static mt_finding *report(mt_lint *lint, const mt_hazard *hazard, const char *ending)
{
    const mt_node *node = mt_graph_node(lint->graph, hazard->culprit);
    const mt_value *value = mt_graph_value(lint->graph, hazard->value);
    const char *readers = value ? mt_readers_text(lint->arena, lint->graph, value, node) : "";
    return mt_report(lint, node, value, "%s%s%s%s", hazard->reason, value ? "; " : "", readers, ending);
}

static void report_present(mt_lint *lint, const survey *found, mt_hazard_kind kind)
{
    mt_scratch scratch;
    widenings all = {mt_scratch_open(&scratch)};
    const mt_hazards *hazards = &found->present;
    widening **groups = MT_NEW_ARRAY(all.arena, widening *, hazards->count);
    for (size_t i = 0; i < hazards->count; i++) {
        if (hazards->items[i].kind != kind)
            continue;
        if (!all.chains) {
            all.chains = mt_chains_new(all.arena, lint->graph);
            all.by_node = MT_NEW_ARRAY(all.arena, widening *, mt_graph_node_limit(lint->graph));
        }
        groups[i] = plan_widening(&all, &hazards->items[i]);
    }
    for (size_t i = 0; i < hazards->count; i++) {
        const mt_hazard *hazard = &hazards->items[i];
        if (!groups[i])
            continue;
        const char *fix = needs_clamping(lint->graph, hazard) ? clamping_fix(lint, hazard)
                                                              : widening_fix(lint, all.arena, groups[i]);
        bool is_error = found->marks && hazard->dtype == lint->options->target &&
                        (found->marks[hazard->value] & OVERFLOWS_TARGET);
        mt_finding *finding = report(lint, hazard, "");
        finding->severity = is_error ? MT_ERROR : MT_WARNING;
        finding->fix = fix;
    }
    mt_scratch_close(&scratch);
}

static void report_kept_wide(mt_lint *lint, const mt_hazard *hazard)
{
    const mt_node *reader = mt_graph_node(lint->graph, hazard->culprit);
    const mt_value *weight = mt_graph_value(lint->graph, hazard->value);
    mt_range range = mt_tensor_range(weight->tensor);
    mt_finding *finding = mt_report(
        lint, reader, weight, "'%s' is kept in %s: its magnitude of %s would overflow %s; %s", weight->name,
        mt_dtype_name(weight->tensor->dtype), mt_number_text(mt_range_peak(&range)).chars,
        mt_dtype_name(hazard->dtype), mt_readers_text(lint->arena, lint->graph, weight, reader));
    finding->severity = MT_NOTE;
}

/* With nothing narrow around it, an overflowing weight shows no sign that anyone has dealt with it. A mere
 * risk is given the benefit of the doubt in a model that is narrow elsewhere. */
static bool is_kept_wide(const survey *found, const mt_hazard *hazard, bool overflows)
{
    if (!mt_dtype_is_half(hazard->dtype))
        return false;
    mt_island_state state = mt_hazard_island(&found->islands, hazard);
    return state == MT_ISLAND_KEPT ||
           (state == MT_ISLAND_REMOTE && !overflows && found->islands.mostly_converted);
}

/* The scales of float8 data are never float8 themselves. */
static bool is_scale_of_target(const mt_graph *graph, const mt_hazard *hazard)
{
    const mt_value *value = mt_graph_value(graph, hazard->value);
    return value && mt_dtype_row(hazard->dtype)->bits <= 8 && mt_first_reader(graph, value, mt_takes_scale);
}

static void report_foreseen(mt_lint *lint, const survey *found, const mt_hazard *hazard)
{
    bool overflows = is_overflowing_weight(lint->graph, hazard);
    if ((found->marks[hazard->value] & HARMED_ALREADY) || is_scale_of_target(lint->graph, hazard))
        return;
    if (is_kept_wide(found, hazard, overflows)) {
        if (overflows)
            report_kept_wide(lint, hazard);
        return;
    }
    const char *fix = foreseen_fix(lint, found, hazard);
    mt_finding *finding = report(lint, hazard, fix ? "" : "; keep it in a wider type");
    finding->severity = overflows ? MT_ERROR : MT_WARNING;
    finding->fix = fix;
}

static void report_kind(mt_lint *lint, mt_hazard_kind kind)
{
    const survey *found = mt_lint_shared(lint, take_survey);
    report_present(lint, found, kind);
    for (size_t i = 0; i < found->foreseen.count; i++)
        if (found->foreseen.items[i].kind == kind)
            report_foreseen(lint, found, &found->foreseen.items[i]);
}

static void check_overflow(mt_lint *lint)
{
    report_kind(lint, MT_HAZARD_WEIGHT_OVERFLOW);
}

static void check_underflow(mt_lint *lint)
{
    report_kind(lint, MT_HAZARD_WEIGHT_UNDERFLOW);
}

static void check_epsilons(mt_lint *lint)
{
    report_kind(lint, MT_HAZARD_EPSILON);
}

static void check_masks(mt_lint *lint)
{
    report_kind(lint, MT_HAZARD_MASK);
}

static void check_squares(mt_lint *lint)
{
    report_kind(lint, MT_HAZARD_SQUARE);
}

static void check_indices(mt_lint *lint)
{
    report_kind(lint, MT_HAZARD_INDEX);
}

static const mt_rule weight_overflow = {
    .id = "weight-overflow",
    .severity = MT_ERROR,
    .summary = "A weight holds values beyond the target's range",
    .help = "A finite element that rounds past the target's largest value becomes inf or NaN, and clamping "
            "it gives a wrong "
            "answer instead. For example, a BatchNormalization whose variance is 9.8e7 cannot be stored in "
            "f16, which ends at 65504.\n\n"
            "`convert` keeps such a weight wide, with the nodes that depend on its size. For float8, "
            "`fp8-quantize` stores it with a scale.\n\n"
            "Without a target it is a warning, about a weight that the model itself casts to a half type. A "
            "weight that was kept wide among narrow nodes, so that `convert` finds nothing more to narrow "
            "around it, is only a note.",
    .scans_weights = true,
    .check_graph = check_overflow,
};

static const mt_rule weight_underflow = {
    .id = "weight-underflow",
    .severity = MT_WARNING,
    .summary = "A weight vanishes in the target, or loses much of itself",
    .help = "Magnitudes up to half of the target's least value (3e-8 in f16) become 0, and those just above "
            "keep only a few bits. "
            "For example, a factor of 1e-9 turns everything that it multiplies into 0.\n\n"
            "A few flushed elements are normal and not reported. The rule fires when half of the elements "
            "that are not zero "
            "are flushed, when a flushed element is a divisor, or when the weight is so small that rounding "
            "changes it by 5% "
            "(12.5% in e4m3, 25% in e5m2).\n\n"
            "`convert` keeps such a weight wide. For float8, `fp8-quantize` stores it with a scale.",
    .scans_weights = true,
    .check_graph = check_underflow,
};

static const mt_rule epsilon_lost = {
    .id = "epsilon-lost",
    .severity = MT_WARNING,
    .summary = "A constant that keeps a divisor from zero becomes zero",
    .help = "An epsilon is added to a norm, or bounds it from below, so that a division or a logarithm never "
            "meets 0. "
            "For example, x / max(norm, 1e-12) gives NaN for an all-zero row in f16, where 1e-12 is 0.\n\n"
            "The rule also reads the epsilon attributes of normalisations that compute in their input's "
            "type, and finds "
            "epsilons that an earlier conversion flushed.\n\n"
            "`convert` keeps the guard and the division wide. `clamp-constants` raises the epsilon instead, "
            "which costs no Casts.",
    .scans_weights = true,
    .check_graph = check_epsilons,
};

static const mt_rule mask_overflow = {
    .id = "mask-overflow",
    .severity = MT_WARNING,
    .summary = "The fill of an attention mask becomes infinite",
    .help = "Exporters hide positions from a Softmax with a huge negative number. For example, (1 - mask) * "
            "-3.4e38 is "
            "0 * -inf in f16, which is NaN at every position that is not masked.\n\n"
            "Any large number hides a position as well, so `clamp-constants` moves the fill into range.\n\n"
            "A fill that is a weight and overflows the target is an error, reported here in place of "
            "weight-overflow.",
    .scans_weights = true,
    .check_graph = check_masks,
};

static const mt_rule square_overflow = {
    .id = "square-overflow",
    .severity = MT_WARNING,
    .summary = "A sum of squares is computed in a type with a small range",
    .help = "Pow by 2 or Mul(x, x) feeds a sum or a mean, as in a LayerNorm or an RMSNorm that is spelt out. "
            "For example, one "
            "activation of 300 has the square 90000, which is inf in f16; the division by the deviation then "
            "gives 0, so the "
            "result is finite and wrong.\n\n"
            "The file cannot tell whether activations get that large; `measure` can. `convert` keeps the "
            "chain wide up to its "
            "square root, and `set-precision` widens it in a model that is narrow already.",
    .scans_weights = true,
    .check_graph = check_squares,
};

static const mt_rule index_precision = {
    .id = "index-precision",
    .severity = MT_WARNING,
    .summary = "Positions or sizes pass through a float that cannot count that far",
    .help = "f16 holds every whole number only up to 2048, and bf16 up to 256. For example, rotary "
            "embeddings cast positions "
            "to float before Sin and Cos: in f16, positions near 6000 fall on multiples of 4, and nothing "
            "overflows to show it.\n\n"
            "The rule follows floats that become indices, shapes, Resize scales or such angles, and float "
            "Ranges and running sums of masks.\n\n"
            "`convert` keeps that arithmetic wide, and `set-precision` widens it in a model that is narrow "
            "already.",
    .scans_weights = true,
    .check_graph = check_indices,
};

static const mt_rule *const rules[] = {
    &weight_overflow,        &weight_underflow, &mt_rule_weight_nonfinite,
    &mt_rule_weight_clamped, &epsilon_lost,     &mask_overflow,
    &square_overflow,        &index_precision,  NULL,
};

const mt_rule_group mt_rules_numerics = {.title = "Numerics", .rules = rules};
