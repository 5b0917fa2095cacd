/* What is valid, and yet does not load. */
#include "core/backend/backend.h"
#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/rules/device.h"
#include "passes/rules/groups.h"

static const mt_backend *const backend = &mt_backend_ort_cpu;

static bool is_refused(const mt_lint *lint, const mt_node *node)
{
    return mt_backend_missing_kernel(backend, lint->graph, node).gap ||
           mt_backend_lacks_operator(backend, lint->graph, node) ||
           mt_backend_refused_attr(backend, lint->graph, node);
}

typedef struct {
    const mt_node *first;
    mt_missing_kernel missing;
    size_t others;
} shortage;

/* A type that it does not compute in is one fact about the model, whatever the operators. */
static bool is_same_shortage(mt_missing_kernel a, mt_missing_kernel b)
{
    return a.dtype == b.dtype && (a.gap == b.gap || (a.dtype && mt_missing_kernel_is_expected(backend, a)));
}

static const char *label_and_others(const mt_lint *lint, const mt_node *first, size_t others)
{
    const char *label = mt_node_label(lint->arena, lint->graph, first);
    return others ? mt_arena_printf(lint->arena, "%s and %zu more", label, others) : label;
}

static void report_shortage(mt_lint *lint, shortage found)
{
    const mt_backend *device = lint->options->backend;
    bool expected = mt_missing_kernel_is_expected(backend, found.missing);
    bool lacks_type = expected && found.missing.dtype && device &&
                      !(device->computes_in & MT_DTYPE_BIT(found.missing.dtype));
    mt_finding *finding = mt_report(lint, found.first, NULL, "%s: %s on a CPU %s",
                                    label_and_others(lint, found.first, found.others), backend->version,
                                    mt_missing_kernel_text(lint->arena, found.missing));
    if (lacks_type && device != backend)
        finding->message =
            mt_arena_printf(lint->arena, "%s, and neither has %s", finding->message, device->title);
    if (expected && !lacks_type)
        finding->severity = MT_NOTE;
}

/* An If whose condition is a constant loses a branch, and a function may never be called. */
static bool is_sure_to_be_loaded(const mt_graph *graph, const mt_node *node)
{
    const mt_scope *scope = mt_graph_scope(graph, node->scope);
    for (; scope->owner; scope = mt_graph_scope(graph, scope->parent))
        if (mt_node_is(mt_graph_node(graph, scope->owner), "If"))
            return false;
    return scope->id == MT_MAIN ||
           (scope->input_count && mt_value_dtype(mt_graph_value(graph, scope->inputs[0].value)));
}

static void check_kernels(mt_lint *lint, mt_id_list nodes)
{
    MT_LIST(shortage) all = {0};
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_node *node = mt_graph_node(lint->graph, nodes.items[i]);
        mt_missing_kernel missing = mt_backend_missing_kernel(backend, lint->graph, node);
        if (!missing.gap)
            continue;
        size_t k = 0;
        while (k < all.count && !is_same_shortage(all.items[k].missing, missing))
            k++;
        if (k < all.count)
            all.items[k].others++;
        else
            MT_PUSH(lint->arena, all, (shortage){node, missing});
    }
    for (size_t k = 0; k < all.count; k++)
        report_shortage(lint, all.items[k]);
}

static void check_operators(mt_lint *lint, mt_id_list nodes)
{
    const mt_node *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_node *node = mt_graph_node(lint->graph, nodes.items[i]);
        if (mt_backend_lacks_operator(backend, lint->graph, node) && count++ == 0)
            first = node;
    }
    if (first)
        mt_report(lint, first, NULL,
                  "%s: %s on a CPU has no %s%s%s, unless a library of custom operators adds it",
                  label_and_others(lint, first, count - 1), backend->version, first->domain,
                  *first->domain ? "." : "", first->op)
            ->severity = MT_NOTE;
}

static void check_attributes(mt_lint *lint, mt_id_list nodes)
{
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_node *node = mt_graph_node(lint->graph, nodes.items[i]);
        const mt_attr_limit *limit = mt_backend_refused_attr(backend, lint->graph, node);
        if (limit)
            mt_report(lint, node, NULL, "%s on a CPU will not load the model: %s %s", backend->version,
                      mt_node_label(lint->arena, lint->graph, node), limit->problem);
    }
}

static bool anchors_a_quirk(const mt_lint *lint, const mt_node *node)
{
    return mt_anchors_a_quirk(backend, lint->graph, node);
}

static void check_quirks(mt_lint *lint)
{
    mt_id_list anchors = mt_lint_nodes(lint, anchors_a_quirk);
    const mt_flow *flow = NULL;
    for (const mt_quirk *quirk = backend->quirks; quirk->find; quirk++) {
        mt_id_list found = mt_quirk_find(lint->arena, quirk, lint->graph, &flow, anchors, true);
        for (size_t i = 0; i < found.count; i++) {
            const mt_node *node = mt_graph_node(lint->graph, found.items[i]);
            if (is_sure_to_be_loaded(lint->graph, node))
                mt_report(lint, node, NULL, "%s will not load the model with its default options: %s %s",
                          backend->version, mt_node_label(lint->arena, lint->graph, node), quirk->problem)
                    ->fix = "apply work-around";
        }
    }
}

static void check_loading(mt_lint *lint)
{
    const char *too_new = mt_backend_version_problem(lint->arena, backend, lint->graph);
    if (too_new)
        mt_report(lint, NULL, NULL, "%s %s", backend->version, too_new)->severity = MT_NOTE;
    mt_id_list refused = mt_lint_nodes(lint, is_refused), sure = {0};
    for (size_t i = 0; i < refused.count; i++)
        if (is_sure_to_be_loaded(lint->graph, mt_graph_node(lint->graph, refused.items[i])))
            MT_PUSH(lint->arena, sure, refused.items[i]);
    check_operators(lint, sure);
    check_kernels(lint, sure);
    check_attributes(lint, sure);
    check_quirks(lint);
}

static const mt_rule will_not_load = {
    .id = "will-not-load",
    .severity = MT_WARNING,
    .summary = "The model is valid, but the back end refuses it or has no kernel",
    .help =
        "ONNX allows more than any runtime has kernels for, and ONNX Runtime's optimiser breaks some valid "
        "patterns. The facts are those of version 1.24; another version or another runtime may well load "
        "the model. Where it is plainly meant for one, as with bf16, a newer opset, custom operators or a "
        "GPU's, this is a "
        "note. With `check --for`, the kernels that fail on that back end are reported too.\n\n"
        "Example: there is no f64 kernel for Conv, and none for RoiAlign from opset 22 on.\n\n"
        "'apply work-around' respells a pattern. For a missing kernel, give the node another type with "
        "'set-precision'. The rule speaks only where it is sure: 'export --verify' asks the runtime itself.",
    .check_node = mt_check_device_kernel,
    .check_graph = check_loading,
};

static const mt_rule *const rules[] = {&will_not_load, &mt_rule_long_sum, &mt_rule_cpu_fallback, NULL};

const mt_rule_group mt_rules_backend = {.title = "The runtime", .rules = rules};
