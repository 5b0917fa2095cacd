/* The causes that only a run on a provider shows. */
#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/measure/blame/causes.h"
#include "passes/measure/device/device.h"
#include "passes/measure/device/staged.h"
#include "passes/measure/rescaling.h"
#include "passes/select.h"

#include <math.h>

/* Narrow sums are many. In a model that fails, each that brings this share of the bound is a cause. */
static const double least_share = 0.2;

const char *mt_extract_line(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    if (!node || node->scope != MT_MAIN)
        return NULL;
    mt_id_list inputs = {0};
    mt_text from = {.arena = arena}, to = {.arena = arena};
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *input = mt_node_input(graph, node, slot);
        if (input && !input->tensor)
            MT_PUSH(arena, inputs, input->id);
    }
    mt_ids_sort_unique(&inputs);
    for (size_t i = 0; i < inputs.count; i++)
        mt_text_printf(&from, "%s%s", i ? "," : "",
                       mt_term_escape(arena, mt_graph_value(graph, inputs.items[i])->name));
    for (size_t slot = 0, count = 0; slot < node->output_count; slot++)
        if (node->outputs[slot])
            mt_text_printf(&to, "%s%s", count++ ? "," : "",
                           mt_term_escape(arena, mt_node_output(graph, node, slot)->name));
    return mt_arena_printf(arena, "apply extract%s%s --to %s", inputs.count ? " --from " : "",
                           inputs.count ? mt_quote(arena, mt_text_string(&from)) : "",
                           mt_quote(arena, mt_text_string(&to)));
}

static const char *kernel_message(const mt_finder *f, const mt_value *value, const mt_conduct *conduct)
{
    const mt_graph *graph = f->measurement->graph;
    const char *provider = /* a kernel that fails may also be predicted */
        f->measurement->provider ? f->measurement->provider : f->measurement->backend->name;
    mt_dtype half = mt_half_type_of(graph, mt_value_producer(graph, value));
    if (conduct->kind == MT_KERNEL_FAILS)
        return mt_arena_printf(f->arena, "cannot be computed on %s in %s, but can in f32: %s", provider,
                               mt_dtype_name(half ? half : f->measurement->as), conduct->complaint);
    const char *fault = isinf(conduct->error) ? "has NaN, inf or another shape, unlike"
                                              : mt_arena_printf(f->arena, "is %.2g off from", conduct->error);
    return mt_arena_printf(f->arena, "%s what its own inputs give: %s's kernel is wrong%s", fault, provider,
                           conduct->right_wide
                               ? mt_arena_printf(f->arena, " in %s, and right in f32", mt_dtype_name(half))
                           : half ? ", in f32 too"
                                  : "");
}

static const char *sum_message(const mt_finder *f, const mt_value *value, const mt_conduct *conduct)
{
    const mt_graph *graph = f->measurement->graph;
    const mt_dtype_info *type = mt_dtype_row(mt_half_type_of(graph, mt_value_producer(graph, value)));
    if (conduct->kind == MT_SUM_OVERFLOWS)
        return mt_arena_printf(f->arena,
                               "fits %s, but %s sums in that type, and the sum on the way passes %s",
                               type->name, f->measurement->provider, mt_number_text(type->max).chars);
    return mt_arena_printf(f->arena, "is %.2g off from what its own inputs give, as %s sums in %s",
                           conduct->error, f->measurement->provider, type->name);
}

static void find_conduct(mt_finder *f, mt_conduct_kind kind)
{
    const mt_measurement *measurement = f->measurement;
    MT_EACH_VALUE (value, measurement->graph) {
        const mt_measured *measured = measurement->values[value->id];
        if (!measured || measured->conduct.kind != kind ||
            mt_value_producer(measurement->graph, value)->callee)
            continue;
        double harm = fmax(fmin(measured->conduct.error, measured->reach), measured->harm);
        if (kind == MT_SUMS_NARROW && f->fails && harm > least_share * f->bound)
            harm = fmax(harm, f->bound * (1 + harm));
        if (kind == MT_KERNEL_WRONG || kind == MT_KERNEL_FAILS)
            mt_cause_add(f, value, harm, kernel_message(f, value, &measured->conduct));
        else if (kind == MT_SUM_OVERFLOWS || harm > f->bound)
            mt_cause_add(f, value, harm, sum_message(f, value, &measured->conduct));
    }
}

static void find_kernel_errors(mt_finder *f)
{
    find_conduct(f, MT_KERNEL_FAILS);
    find_conduct(f, MT_KERNEL_WRONG);
}

static void find_sum_overflows(mt_finder *f)
{
    find_conduct(f, MT_SUM_OVERFLOWS);
}

static void find_narrow_sums(mt_finder *f)
{
    find_conduct(f, MT_SUMS_NARROW);
}

const mt_cause_kind mt_cause_kernel_error = {"kernel-error", find_kernel_errors, .keep = mt_cause_keep_node};
const mt_cause_kind mt_cause_device_overflow = {
    "sum-overflow", find_sum_overflows, .remedies = MT_RESCALING_REMEDIES, .keep = mt_cause_keep_node};
const mt_cause_kind mt_cause_device_sum = {"drift", find_narrow_sums, .keep = mt_cause_keep_node};
