/* Is it a well-formed graph? */
#include "core/graph/query.h"
#include "passes/rewrites/repair/mend.h"
#include "passes/rules/groups.h"

/* For each value, the node with a subgraph that gives it as an output without defining it. */
static const void *find_borrowers(mt_lint *lint)
{
    mt_node_id *borrowers = NULL;
    MT_EACH_SCOPE (scope, lint->graph) {
        for (uint32_t i = 0; scope->parent && i < scope->output_count; i++) {
            const mt_value *value = mt_graph_value(lint->graph, scope->outputs[i].value);
            if (!value || value->scope == scope->id)
                continue;
            if (!borrowers)
                borrowers = MT_NEW_ARRAY(lint->arena, mt_node_id, mt_graph_value_limit(lint->graph));
            borrowers[value->id] = scope->owner;
        }
    }
    return borrowers;
}

static void check_borrowed(mt_lint *lint, const mt_value *value)
{
    const mt_node_id *borrowers = value->output_count ? mt_lint_shared(lint, find_borrowers) : NULL;
    const mt_node *owner = borrowers ? mt_graph_node(lint->graph, borrowers[value->id]) : NULL;
    if (owner)
        mt_report(lint, owner, value,
                  "a subgraph of %s has the outer '%s' as an output, but must define its outputs itself, if "
                  "only with an Identity",
                  mt_node_label(lint->arena, lint->graph, owner), value->name);
}

static void check_undefined(mt_lint *lint, const mt_value *value)
{
    if (mt_value_is_defined(value))
        check_borrowed(lint, value);
    if (mt_value_is_defined(value) || !mt_value_is_used(value))
        return;
    const mt_node *reader = value->use_count ? mt_graph_node(lint->graph, value->uses[0].node) : NULL;
    if (reader)
        mt_report(lint, reader, value, "%s reads '%s', which no node, input or initializer defines",
                  mt_node_label(lint->arena, lint->graph, reader), value->name);
    else
        mt_report(lint, NULL, value, "the output '%s' is defined by no node, input or initializer",
                  value->name);
}

static const mt_rule undefined_value = {
    .id = "undefined-value",
    .severity = MT_ERROR,
    .summary = "A node or an output names a value that nothing defines",
    .help = "No runtime loads such a model. It is usually left by a script that removed or renamed a node "
            "and missed a reader.\n"
            "Example: y = Add(x, bias), with no initializer or input called bias.\n"
            "Define the value again, or take its readers out with `bypass`.",
    .check_value = check_undefined,
};

/* A subgraph's inputs and initializers may hide an outer name. What its nodes make may not. */
static bool hides_outer_value(const mt_lint *lint, const mt_value *value)
{
    const mt_graph *graph = lint->graph;
    mt_scope_id parent = mt_graph_scope(graph, value->scope)->parent;
    const mt_value *outer = parent && value->producer ? mt_graph_resolve(graph, parent, value->name) : NULL;
    if (!outer)
        return false;
    mt_lint_looks_far(lint);
    if (!outer->producer)
        return mt_value_is_defined(outer);
    const mt_node *holder = mt_node_ancestor_in(graph, mt_value_producer(graph, value), outer->scope);
    return mt_value_producer(graph, outer)->position < holder->position;
}

static void check_duplicate(mt_lint *lint, const mt_value *value)
{
    const mt_node *producer = mt_value_producer(lint->graph, value);
    if (value->is_duplicate)
        mt_report(lint, producer, value, "'%s' is defined a second time, by %s", value->name,
                  producer          ? mt_node_label(lint->arena, lint->graph, producer)
                  : value->is_input ? "an input"
                                    : "an initializer");
    else if (value->scope != MT_MAIN && hides_outer_value(lint, value))
        mt_report(lint, producer, value,
                  "%s defines '%s' in a subgraph, and the graph around it already has that name",
                  mt_node_label(lint->arena, lint->graph, producer), value->name);
}

static const mt_rule duplicate_value = {
    .id = "duplicate-value",
    .severity = MT_ERROR,
    .summary = "One name is defined twice",
    .help = "Each name must have one definition, also between a subgraph's nodes and the graph around them. "
            "Mantissa binds readers to the first.\n"
            "Example: y = Neg(x), then y = Abs(x).\n"
            "Give one of them another name: `apply rename y@2 y_abs --value`.",
    .check_value = check_duplicate,
};

static mt_finding *report_fault(mt_lint *lint, const mt_node *node, mt_fault_kind kind)
{
    if (!node->fault || node->fault->kind != kind)
        return NULL;
    return mt_report(lint, node, mt_graph_value(lint->graph, node->fault->value), "%s", node->fault->message);
}

static void check_cycle(mt_lint *lint, const mt_node *node)
{
    report_fault(lint, node, MT_FAULT_CYCLE);
}

/* Sets aside each function that calls only those already set aside. Gives, by scope, how many calls remain.
 */
static const uint32_t *count_endless_calls(mt_arena *arena, const mt_graph *graph, mt_id_list calls)
{
    uint32_t *remaining = MT_NEW_ARRAY(arena, uint32_t, mt_graph_scope_limit(graph));
    mt_id_list *callers = MT_NEW_ARRAY(arena, mt_id_list, mt_graph_scope_limit(graph)), ending = {0};
    for (size_t i = 0; i < calls.count; i++) {
        const mt_node *call = mt_graph_node(graph, calls.items[i]);
        mt_scope_id caller = mt_graph_scope(graph, call->scope)->root;
        remaining[caller]++;
        MT_PUSH(arena, callers[call->callee], caller);
    }
    MT_EACH_SCOPE (scope, graph)
        if (!remaining[scope->id])
            MT_PUSH(arena, ending, scope->id);
    while (ending.count) {
        const mt_id_list *waiting = &callers[ending.items[--ending.count]];
        for (size_t i = 0; i < waiting->count; i++)
            if (--remaining[waiting->items[i]] == 0)
                MT_PUSH(arena, ending, waiting->items[i]);
    }
    return remaining;
}

static bool is_call_in_function(const mt_lint *lint, const mt_node *node)
{
    return node->callee && mt_graph_scope(lint->graph, node->scope)->root != MT_MAIN;
}

static void check_recursion(mt_lint *lint)
{
    const mt_graph *graph = lint->graph;
    mt_id_list calls = mt_lint_nodes(lint, is_call_in_function);
    if (!calls.count)
        return;
    const uint32_t *remaining = count_endless_calls(lint->arena, graph, calls);
    const mt_node **onward = MT_NEW_ARRAY(lint->arena, const mt_node *, mt_graph_scope_limit(graph));
    const mt_node *call = NULL;
    for (size_t i = 0; i < calls.count; i++) {
        const mt_node *node = mt_graph_node(graph, calls.items[i]);
        if (remaining[node->callee])
            call = onward[mt_graph_scope(graph, node->scope)->root] = node;
    }
    /* After as many calls as there are scopes, the walk is on the cycle itself. */
    for (uint32_t steps = mt_graph_scope_limit(graph); call && steps; steps--)
        call = onward[call->callee];
    if (call)
        mt_report(lint, call, NULL,
                  "%s calls the function '%s' from within itself, which ONNX does not allow",
                  mt_node_label(lint->arena, graph, call), call->op);
}

static const mt_rule cycle = {
    .id = "cycle",
    .severity = MT_ERROR,
    .summary = "A node depends on its own result",
    .help = "No order of the nodes can run. ONNX expresses repetition with Loop and Scan, never with an edge "
            "that leads back or a function that calls itself.\n"
            "Example: a = Add(x, y) and y = Neg(a).\n"
            "Break the cycle, for instance with `bypass` on one of its nodes.",
    .check_node = check_cycle,
    .check_graph = check_recursion,
};

/* A flag for each scope. */
static const void *find_cyclic_scopes(mt_lint *lint)
{
    bool *cyclic = MT_NEW_ARRAY(lint->arena, bool, mt_graph_scope_limit(lint->graph));
    MT_EACH_NODE (node, lint->graph)
        cyclic[node->scope] |= node->fault && node->fault->kind == MT_FAULT_CYCLE;
    return cyclic;
}

static void check_order(mt_lint *lint, const mt_node *node)
{
    for (uint32_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *value = mt_node_input(lint->graph, node, slot);
        const mt_node *producer = mt_value_producer(lint->graph, value);
        const mt_node *reader = producer ? mt_node_ancestor_in(lint->graph, node, producer->scope) : NULL;
        if (!reader || producer->position < reader->position)
            continue;
        const bool *cyclic = mt_lint_shared(lint, find_cyclic_scopes);
        if (!cyclic[producer->scope])
            mt_report(lint, node, value, "%s reads '%s', which a later node makes",
                      mt_node_label(lint->arena, lint->graph, node), value->name)
                ->fix = "apply sort";
        return;
    }
}

static const mt_rule unsorted_nodes = {
    .id = "unsorted-nodes",
    .severity = MT_ERROR,
    .summary = "A node comes before one whose result it reads",
    .help = "ONNX requires the nodes in an order in which they can run. ONNX Runtime sorts them for itself, "
            "but onnx's checker and many other tools refuse the model.\n"
            "Example: y = Neg(a), then a = Abs(x).\n"
            "`apply sort` changes nothing but the order.",
    .check_node = check_order,
};

static void report_type_fault(mt_lint *lint, const mt_node *node, mt_fault_kind kind)
{
    mt_finding *finding = report_fault(lint, node, kind);
    if (!finding)
        return;
    mt_scratch scratch;
    if (mt_mending_node(mt_scratch_open(&scratch), lint->graph, node).mends.count ||
        mt_mending_needs_inlining(lint->graph, node))
        finding->fix = "apply repair";
    mt_scratch_close(&scratch);
}

static void check_mismatch(mt_lint *lint, const mt_node *node)
{
    report_type_fault(lint, node, MT_FAULT_MISMATCH);
}

static bool fails_a_reader(const mt_graph *graph, const mt_value *value)
{
    for (uint32_t i = 0; i < value->use_count; i++) {
        const mt_fault *fault = mt_graph_node(graph, value->uses[i].node)->fault;
        if (fault && fault->kind == MT_FAULT_MISMATCH)
            return true;
    }
    return false;
}

/* Inference holds a node's results to their declarations. An initializer has no node. */
static void check_declared_weight(mt_lint *lint, const mt_value *value)
{
    mt_dtype declared = mt_type_leaf(value->declared);
    mt_dtype stored = value->is_initializer ? value->tensor->dtype : MT_UNKNOWN;
    if (declared && stored && declared != stored && !fails_a_reader(lint->graph, value))
        mt_report(lint, NULL, value, "weight '%s' holds %s, but it is declared as %s", value->name,
                  mt_dtype_name(stored), mt_dtype_name(declared))
            ->fix = "apply repair";
}

static const mt_rule type_mismatch = {
    .id = "type-mismatch",
    .severity = MT_ERROR,
    .summary = "Types that must agree do not",
    .help =
        "ONNX never converts by itself: an operator's operands, the two branches of an If, and a value and "
        "its declaration must have the same type. A converter that missed a Cast is the usual cause.\n"
        "Example: y = Add(x, h), with x in f32 and h in f16.\n"
        "`apply repair` settles it with the least change. `insert-cast` places a Cast of your own choice.",
    .check_node = check_mismatch,
    .check_value = check_declared_weight,
};

static void check_unsupported(mt_lint *lint, const mt_node *node)
{
    report_type_fault(lint, node, MT_FAULT_UNSUPPORTED);
}

static const mt_rule type_unsupported = {
    .id = "type-unsupported",
    .severity = MT_ERROR,
    .summary = "An operator does not take this type at the model's opset",
    .help =
        "Each version of an operator lists the types that it takes, and later versions add to them.\n"
        "Example: Conv on bf16 at opset 17; it takes bf16 from 22.\n"
        "Raise the opset with `raise-opset`, or let the node compute in another type with `set-precision`.",
    .check_node = check_unsupported,
};

/* Counting a large tensor's varints is a scan of it. */
static const char *data_problem(const mt_lint *lint, const mt_tensor *tensor)
{
    return lint->options->quick ? tensor->problem : mt_tensor_verify(tensor);
}

static void check_weight_data(mt_lint *lint, const mt_value *value)
{
    const char *problem = value->tensor ? data_problem(lint, value->tensor) : NULL;
    if (problem)
        mt_report(lint, NULL, value, "weight '%s' cannot be read: %s", value->name, problem);
}

static void check_attribute_data(mt_lint *lint, const mt_node *node)
{
    for (const mt_attr *attr = node->attrs; attr && attr < node->attrs + node->attr_count; attr++) {
        bool holds_tensor = !attr->ref && (attr->kind == MT_ATTR_TENSOR || attr->kind == MT_ATTR_SPARSE);
        const char *problem =
            holds_tensor && !mt_node_is(node, "Constant") ? data_problem(lint, attr->tensor) : NULL;
        if (problem)
            mt_report(lint, node, NULL, "attribute '%s' of %s cannot be read: %s", attr->name,
                      mt_node_label(lint->arena, lint->graph, node), problem);
    }
}

static const mt_rule missing_data = {
    .id = "missing-data",
    .severity = MT_ERROR,
    .summary = "A tensor's data is absent, out of reach, or not the size that its shape needs",
    .help = "The graph can still be browsed, but a model whose external data is missing cannot be measured "
            "or exported. A location that is absolute or leaves the model's folder is never read.\n"
            "Example: model.onnx was downloaded without the model.onnx_data beside it.\n"
            "Put the file that the message names beside the model, and open it again.",
    .check_node = check_attribute_data,
    .check_value = check_weight_data,
};

static void check_known(mt_lint *lint, const mt_node *node)
{
    bool lacks_opsets =
        !mt_graph_scope(lint->graph, MT_MAIN)->opset_count && mt_graph_ir_version(lint->graph) >= 3;
    if (!lacks_opsets)
        report_fault(lint, node, MT_FAULT_UNKNOWN_OP);
    else if (node->scope == MT_MAIN && !node->previous)
        mt_report(lint, node, NULL,
                  "the model imports no opset, so no runtime loads it; that list follows the graph, so the "
                  "file may be truncated")
            ->severity = MT_ERROR;
}

static const mt_rule unknown_op = {
    .id = "unknown-op",
    .severity = MT_NOTE,
    .summary = "An operator, or its opset, is not in mantissa's table",
    .help = "The model may well be right. Mantissa takes the node's types from the file's declarations, does "
            "not check it, and leaves it as it is in a conversion. Only a model that imports no opset at all "
            "gets an error.\n"
            "Example: a node of the domain com.example, for a runtime's plug-in.",
    .check_node = check_known,
};

static void check_dead(mt_lint *lint, const mt_node *node)
{
    for (uint32_t slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot] && mt_value_is_used(mt_node_output(lint->graph, node, slot)))
            return;
    const mt_value *output = mt_node_output(lint->graph, node, 0);
    if (output && !output->is_duplicate)
        mt_report(lint, node, output, "nothing reads the result of %s",
                  mt_node_label(lint->arena, lint->graph, node))
            ->fix = "apply prune";
}

static const mt_rule dead_node = {
    .id = "dead-node",
    .severity = MT_NOTE,
    .summary = "Nothing reads a node's results",
    .help = "It is harmless, but takes room, and some runtimes still run it.\n"
            "Example: a training-time head that an exporter left behind.\n"
            "`apply prune` removes it, with all that only it needed.",
    .check_node = check_dead,
};

static const mt_rule *const rules[] = {
    &undefined_value,  &duplicate_value, &cycle,      &unsorted_nodes, &type_mismatch,
    &type_unsupported, &missing_data,    &unknown_op, &dead_node,      NULL,
};

const mt_rule_group mt_rules_structure = {.title = "Structure", .rules = rules};
