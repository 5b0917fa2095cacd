/* Casts that do nothing, and pairs of them that only lose. */
#include "core/analysis/match.h"
#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/rewrites/retype/casting.h"
#include "passes/rules/groups.h"
#include "passes/select.h"

static void check_redundant(mt_lint *lint, const mt_node *node)
{
    mt_cast_types types = mt_cast_types_of(lint->graph, node);
    if (!types.from || types.from != types.to || !mt_cast_is_exact(lint->graph, node))
        return;
    mt_finding *finding =
        mt_report(lint, node, NULL, "'%s' is %s already, so this %s does nothing",
                  mt_node_input(lint->graph, node, 0)->name, mt_dtype_name(types.to), node->op);
    finding->fix = "apply fold-casts";
    finding->is_aside = true;
}

static void report_lossy_trip(mt_lint *lint, const mt_node *back, const mt_node *there, mt_cast_types types)
{
    const mt_dtype_info *wide = mt_dtype_row(types.from), *narrow = mt_dtype_row(types.to);
    mt_text loss = {.arena = lint->arena};
    if (narrow->mantissa_bits < wide->mantissa_bits)
        mt_text_printf(&loss, "keeps %d of its %d significant bits", narrow->mantissa_bits + 1,
                       wide->mantissa_bits + 1);
    if (narrow->exponent_bits < wide->exponent_bits)
        mt_text_printf(&loss, "%soverflows beyond %s", loss.length ? " and " : "",
                       mt_number_text(narrow->max).chars);

    const char *term = mt_quote(lint->arena, mt_node_term(lint->arena, lint->graph, there));
    mt_report(lint, back, NULL, "'%s' goes from %s to %s and straight back: it %s",
              mt_node_input(lint->graph, there, 0)->name, wide->name, narrow->name, mt_text_string(&loss))
        ->fix = mt_arena_printf(lint->arena, "apply set-precision --to %s %s%s", wide->name,
                                term[0] == '-' || term[1] == '-' ? "-- " : "", term);
}

/* A trip through an integer or a float8 type is how a model truncates or quantises on purpose. */
static void check_round_trip(mt_lint *lint, const mt_node *node)
{
    mt_cast_types back = mt_cast_types_of(lint->graph, node);
    if (back.from == back.to)
        return;
    const mt_node *first = mt_input_producer(lint->graph, node, 0);
    mt_cast_types there = mt_cast_types_of(lint->graph, first);
    if (there.from != back.to || back.to == MT_E5M2)
        return;
    if (mt_cast_is_exact(lint->graph, first)) {
        mt_finding *finding = mt_report(
            lint, node, NULL, "'%s' goes from %s to %s and straight back, which changes nothing",
            mt_node_input(lint->graph, first, 0)->name, mt_dtype_name(there.from), mt_dtype_name(there.to));
        finding->severity = MT_NOTE;
        finding->fix = "apply fold-casts";
    } else if (mt_is_compute_type(there.from) && mt_is_compute_type(there.to)) {
        report_lossy_trip(lint, node, first, there);
    }
}

static const mt_rule cast_redundant = {
    .id = "cast-redundant",
    .severity = MT_NOTE,
    .summary = "A Cast to the type that its input has",
    .help =
        "Exporters write such a Cast for every conversion in the source code, needed or not. It changes no "
        "result, but it can keep a runtime from fusing the nodes around it.\n\n"
        "fold-casts removes it.",
    .check_node = check_redundant,
};

static const mt_rule cast_round_trip = {
    .id = "cast-round-trip",
    .severity = MT_WARNING,
    .summary = "A value is cast to another type and straight back",
    .help =
        "Converters leave f32 to f16 to f32 between two nodes that they kept wide. The value is rounded, and "
        "overflows, just as if the nodes were narrow. ONNX Runtime on a CPU may drop the pair and hide that; "
        "other runtimes do not. set-precision on the first Cast removes the pair.\n\n"
        "A trip through a wider type changes nothing. That is a note, and fold-casts removes it. Trips "
        "through integers and float8 types are taken to be meant, and are not reported.",
    .check_node = check_round_trip,
};

static const mt_rule *const rules[] = {&cast_redundant, &cast_round_trip, NULL};

const mt_rule_group mt_rules_casts = {.title = "Casts", .rules = rules};
