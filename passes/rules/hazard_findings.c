#include "passes/rules/hazard_findings.h"

#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "passes/rules/hazard_fixes.h"

#include <string.h>

typedef struct {
    const mt_flow *flow;
    mt_hazards present;  /* in the model as it is */
    mt_hazards foreseen; /* in the target */
    mt_islands *islands; /* for a half target */
    mt_id_table marks;   /* by value */
} survey;

enum { HARMED_ALREADY = 1, OVERFLOWS_TARGET = 2 };

static uint8_t *marks_of(const survey *found, mt_value_id value)
{
    return mt_id_table_at(&found->marks, value);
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

static mt_hazards find_hazards(const mt_lint *lint, const mt_flow *flow, mt_dtype target)
{
    mt_suspects suspects = {mt_lint_nodes(lint, is_suspect_node),
                            mt_lint_values(lint, target ? is_suspect_in_target : is_suspect_now)};
    return mt_hazards_among(lint->arena, flow, target, suspects);
}

static const void *take_survey(mt_lint *lint)
{
    const mt_graph *graph = lint->graph;
    mt_dtype target = lint->options->target;
    survey *found = MT_NEW(lint->arena, survey);
    found->flow = mt_lint_flow(lint);
    found->marks = mt_id_table_new(lint->arena, mt_graph_value_limit(graph), sizeof(uint8_t));
    found->present = find_hazards(lint, found->flow, MT_UNKNOWN);
    if (target)
        found->foreseen = find_hazards(lint, found->flow, target);
    if (mt_dtype_is_half(target))
        found->islands = mt_islands_new(lint->arena, found->flow, target, found->foreseen);
    for (size_t i = 0; i < found->present.count; i++)
        if (found->present.items[i].value && found->present.items[i].dtype == target)
            *marks_of(found, found->present.items[i].value) |= HARMED_ALREADY;
    for (size_t i = 0; i < found->foreseen.count; i++)
        if (mt_is_overflowing_weight(graph, &found->foreseen.items[i]))
            *marks_of(found, found->foreseen.items[i].value) |= OVERFLOWS_TARGET;
    return found;
}

static bool is_to_report(const mt_lint *lint, const mt_hazard *hazard)
{
    return strcmp(mt_hazard_rule(hazard->kind), lint->rule->id) == 0;
}

static mt_finding *report(mt_lint *lint, const mt_hazard *hazard, const char *ending)
{
    const mt_node *node = mt_graph_node(lint->graph, hazard->culprit);
    const mt_value *value = mt_graph_value(lint->graph, hazard->value);
    const char *readers = value ? mt_readers_text(lint->arena, lint->graph, value, node) : "";
    return mt_report(lint, node, value, "%s%s%s%s", hazard->reason, value ? "; " : "", readers, ending);
}

static void report_present(mt_lint *lint, const survey *found)
{
    const char **fixes = NULL;
    for (size_t i = 0; i < found->present.count; i++) {
        const mt_hazard *hazard = &found->present.items[i];
        if (!is_to_report(lint, hazard))
            continue;
        fixes = fixes ? fixes : mt_present_fixes(lint, lint->rule->id, found->flow, found->present);
        bool is_error =
            hazard->dtype == lint->options->target && (*marks_of(found, hazard->value) & OVERFLOWS_TARGET);
        mt_finding *finding = report(lint, hazard, "");
        finding->severity = is_error ? MT_ERROR : MT_WARNING;
        finding->fix = fixes[i];
    }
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
    mt_island_state state = mt_hazard_island(found->islands, hazard);
    return state == MT_ISLAND_KEPT ||
           (state == MT_ISLAND_REMOTE && !overflows && mt_is_mostly_converted(found->islands));
}

static mt_route_step to_scale(const mt_flow *flow, const mt_node *reader, size_t slot)
{
    (void)flow;
    return mt_node_role(reader, slot) == MT_SCALE ? MT_STEP_ARRIVED : MT_STEP_USUAL;
}

/* The scales of float8 data are never float8 themselves. */
static bool is_scale_of_target(const mt_flow *flow, const mt_hazard *hazard)
{
    return mt_dtype_row(hazard->dtype)->bits <= 8 &&
           mt_route_end(flow, mt_graph_value(flow->graph, hazard->value), &(mt_pattern){.guide = to_scale});
}

static void report_foreseen(mt_lint *lint, const survey *found, const mt_hazard *hazard)
{
    bool overflows = mt_is_overflowing_weight(lint->graph, hazard);
    if ((*marks_of(found, hazard->value) & HARMED_ALREADY) || is_scale_of_target(found->flow, hazard))
        return;
    if (is_kept_wide(found, hazard, overflows)) {
        if (overflows)
            report_kept_wide(lint, hazard);
        return;
    }
    const char *fix = mt_foreseen_fix(lint, found->islands, hazard);
    mt_finding *finding = report(lint, hazard, fix ? "" : "; keep it in a wider type");
    finding->severity = overflows ? MT_ERROR : MT_WARNING;
    finding->fix = fix;
}

void mt_report_hazards(mt_lint *lint)
{
    const survey *found = mt_lint_shared(lint, take_survey);
    report_present(lint, found);
    for (size_t i = 0; i < found->foreseen.count; i++)
        if (is_to_report(lint, &found->foreseen.items[i]))
            report_foreseen(lint, found, &found->foreseen.items[i]);
}
