/* What makes a float8 model wrong: its values here, and its operators in float8/scaled.c. */
#include "core/base/text.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "passes/rewrites/float8/float8.h"
#include "passes/rewrites/float8/repair.h"
#include "passes/rules/float8/rules.h"
#include "passes/rules/groups.h"
#include "passes/select.h"

/* On the value, because a pair of nodes usually shares it. */
static void check_zero_point(mt_lint *lint, const mt_value *value)
{
    if (!value->tensor || !mt_dtype_is_float8(value->tensor->dtype))
        return;
    mt_bad_zero_point bad = mt_find_bad_zero_point(lint->graph, mt_lint_flow_from(lint, value), value);
    if (!bad.reader)
        return;
    double number;
    mt_convert(value->tensor->dtype, &bad.code, MT_F64, &number, 1, MT_OVERFLOW);
    mt_finding *finding =
        mt_report(lint, bad.reader, value, "%s: its %s zero point '%s' holds %s (0x%02X); expected 0 (0x00)",
                  mt_node_label(lint->arena, lint->graph, bad.reader), mt_type_text(lint->arena, value->type),
                  value->name, bad.only_negative_zero ? "-0" : mt_number_text(number).chars, bad.code);
    const char *name = mt_value_operand(lint->arena, lint->graph, value);
    if (bad.only_negative_zero && value->tensor->storage != MT_STORED_SPARSE)
        finding->fix = MT_REPAIR;
    else
        finding->fix = mt_arena_printf(lint->arena, "apply set-value %s%s 0", *name == '-' ? "-- " : "",
                                       mt_quote(lint->arena, name));
}

/* " from Cast 'c'", " read by Add 'a'" or "" */
static const char *whereabouts(const mt_lint *lint, const mt_value *value)
{
    const mt_node *producer = value->tensor ? NULL : mt_value_producer(lint->graph, value);
    const mt_node *node = producer ? producer : mt_first_reader(lint->graph, value, NULL);
    return node ? mt_arena_printf(lint->arena, ", %s %s,", producer ? "from" : "read by",
                                  mt_node_label(lint->arena, lint->graph, node))
                : "";
}

static const void *find_first_early(mt_lint *lint)
{
    return mt_first_early_float8(lint->graph);
}

/* The opset is one cause, however many values show it. */
static void check_opset(mt_lint *lint, const mt_value *value)
{
    if (!mt_float8_is_early(lint->graph, value) || mt_lint_shared(lint, find_first_early) != value)
        return;
    mt_report(lint, NULL, value,
              "'%s'%s is %s in opset %lld; expected opset %d or later for any float8 value", value->name,
              whereabouts(lint, value), mt_type_text(lint->arena, value->type),
              (long long)mt_scope_opset(lint->graph, value->scope, ""), MT_FLOAT8_OPSET)
        ->fix = "apply raise-opset --to 19";
}

static const char *nan_codes(mt_dtype format)
{
    if (format == MT_E4M3FN)
        return "0x7F or 0xFF";
    if (format == MT_E5M2)
        return "0x7D-0x7F or 0xFD-0xFF";
    return "0x80, which is -0 in e4m3fn and e5m2";
}

static void check_nan(mt_lint *lint, const mt_value *value)
{
    const mt_tensor *tensor = value->tensor;
    if (!tensor || !mt_dtype_is_float8(tensor->dtype) || !mt_tensor_has_stats(tensor))
        return;
    mt_stats stats;
    mt_tensor_stats(tensor, &stats);
    if (stats.nan)
        mt_lint_looks_far(lint);
    if (stats.nan && !mt_find_bad_zero_point(lint->graph, mt_lint_flow_from(lint, value), value).reader)
        mt_report(lint, NULL, value,
                  "'%s'%s has %llu NaN among %llu %s elements (code %s); expected none. '" MT_REQUANTIZE
                  "' makes it again",
                  value->name, whereabouts(lint, value), (unsigned long long)stats.nan,
                  (unsigned long long)stats.count, mt_dtype_name(tensor->dtype), nan_codes(tensor->dtype));
}

static const mt_rule zero_point = {
    .id = "fp8-zero-point",
    .severity = MT_ERROR,
    .summary = "A float8 zero point is not zero",
    .help = "A float8 zero point only names the format. QuantizeLinear ignores its value, and ONNX Runtime's "
            "DequantizeLinear fails on any byte but 0x00, even on -0.\n\n"
            "Example: the code 0x80, left over from a u8 scheme whose zero point was 128.\n\n"
            "'" MT_REPAIR "' turns -0 into 0. For another value, 'apply set-value NAME 0' is the fix: it is "
            "right unless the codes were shifted, which a QuantizeLinear never does.",
    .check_value = check_zero_point,
};

static const mt_rule opset = {
    .id = "fp8-opset",
    .severity = MT_ERROR,
    .summary = "A float8 value appears below opset 19",
    .help =
        "No standard operator takes float8 before opset 19. The rule names the first such value and stays "
        "quiet about the rest.\n\n"
        "Example: QuantizeLinear with an e4m3fn zero point in opset 18.\n\n"
        "'apply raise-opset --to 19' carries the model there.",
    .check_value = check_opset,
};

static const mt_rule nan_code = {
    .id = "fp8-nan",
    .severity = MT_ERROR,
    .summary = "A float8 weight holds NaN",
    .help = "One NaN in a weight spreads to all that is computed from it. Three of the four formats have no "
            "infinity, so a cast without saturation turns overflow into NaN. Bits under the wrong format do "
            "the same: 0x80 is -0 in e4m3fn but NaN in e4m3fnuz.\n\n"
            "Example: 500 cast to e4m3fn, whose largest value is 448.\n\n"
            "The number is not in the file. '" MT_REQUANTIZE "' takes it from the wide model.",
    .scans_weights = true,
    .check_value = check_nan,
};

static const mt_rule *const rules[] = {
    &mt_rule_fp8_mixed_operands,
    &mt_rule_fp8_scale_missing,
    &mt_rule_fp8_scale_unexpected,
    &mt_rule_fp8_scale_type,
    &mt_rule_fp8_scale_rank,
    &mt_rule_fp8_scale_range,
    &zero_point,
    &opset,
    &nan_code,
    NULL,
};

const mt_rule_group mt_rules_float8_errors = {.title = "Float8 errors", .rules = rules};
