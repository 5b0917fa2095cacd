/* ONNX Runtime takes time that grows with the square of a graph's length to plan it. So the main graph is cut
 * into stages, each a model of its own that takes the values that it reads as inputs. */
#include "core/base/progress.h"
#include "core/graph/query.h"
#include "core/onnx/messages.h"
#include "core/runtime/anonymous.h"
#include "core/runtime/digest.h"

#include <stdlib.h>
#include <string.h>

enum {
    USUAL_STAGE_NODES = 512,
    FINE_STAGES = 32, /* more cuts let a run begin later, and each costs a session */
    FEWEST_STAGE_NODES = 8,
    MOST_KINDS = 128,               /* the latest models, among which a stage may find its twin */
    MOST_LOADED_ELEMENTS = 1 << 22, /* a stage ends once it has so many */
    NEWEST_NEEDED_IR = 9,           /* runtimes refuse versions newer than their own */
};

typedef struct {
    const mt_node *node;
    Onnx__Node *message;
    mt_id_list reads; /* of the main graph's values, by the node or in its bodies */
    size_t size;      /* in nodes, with those of its bodies */
} step;

typedef struct {
    size_t last_read;          /* one more than the last step that reads it, or 0 */
    size_t taken_by;           /* one more than the last stage that took it in, or 0 */
    Onnx__ValueInfo *declared; /* or NULL */
    Onnx__Tensor *initializer;
    Onnx__SparseTensor *sparse_initializer;
    Onnx__Node *constant;
    uint32_t load; /* one more than the id of the Load that it stands for, or 0 */
} value_facts;

typedef struct {
    mt_arena *arena, *scratch;
    const mt_graph *graph;
    mt_job *job;
    mt_messages messages;
    MT_LIST(step) steps;
    value_facts *facts;
    mt_anonymiser *anonymiser;
    mt_id_list kinds; /* of each distinct model, the last stage that has it */
} cutter;

/* The parts of the graph message of the stage that is being made. */
typedef struct {
    mt_stage stage;
    size_t end; /* of its steps */
    bool is_anonymous;
    MT_LIST(Onnx__Node *) nodes;
    MT_LIST(Onnx__Tensor *) initializers;
    MT_LIST(Onnx__SparseTensor *) sparse_initializers;
    MT_LIST(Onnx__ValueInfo *) inputs, constants, outputs, declarations;
} parts;

/* ---- What the whole graph holds */

static mt_value_id id_of(const cutter *c, const char *name)
{
    const mt_value *value = name ? mt_graph_resolve(c->graph, MT_MAIN, name) : NULL;
    return value ? value->id : MT_NONE;
}

static void note_declarations(cutter *c, Onnx__ValueInfo **infos, size_t count)
{
    for (size_t i = 0; i < count; i++)
        c->facts[id_of(c, infos[i]->name)].declared = infos[i];
}

static void note_values(cutter *c)
{
    const Onnx__Graph *whole = c->messages.model->graph;
    note_declarations(c, whole->value_info, whole->n_value_info);
    note_declarations(c, whole->output, whole->n_output);
    note_declarations(c, whole->input, whole->n_input);
    for (size_t i = 0; i < whole->n_initializer; i++)
        c->facts[id_of(c, whole->initializer[i]->name)].initializer = whole->initializer[i];
    for (size_t i = 0; i < whole->n_sparse_initializer; i++)
        c->facts[id_of(c, whole->sparse_initializer[i]->values->name)].sparse_initializer =
            whole->sparse_initializer[i];
}

static step step_of(const cutter *c, const mt_node *node, Onnx__Node *message)
{
    step made = {.node = node, .message = message};
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (node->inputs[slot])
            MT_PUSH(c->scratch, made.reads, node->inputs[slot]);
    mt_node_captures(c->scratch, c->graph, node, &made.reads);
    do {
        made.size++;
        node = mt_graph_next_node(c->graph, node);
    } while (node && node->scope != MT_MAIN);
    return made;
}

/* A Constant is no step: like an initializer, it is written into each stage that reads it. Nor is a Load that
 * several runs share. */
static void note_steps(cutter *c)
{
    Onnx__Node **message = c->messages.model->graph->node;
    MT_EACH_NODE_IN (node, c->graph, MT_MAIN) {
        const mt_value *output = mt_node_output(c->graph, node, 0);
        if (output && output->tensor) {
            c->facts[output->id].constant = *message++;
            continue;
        }
        if (c->job->abreast && output && mt_node_is_in(node, MT_RUNTIME_DOMAIN, MT_LOAD_OP) &&
            !output->output_count) {
            c->facts[output->id].load = (uint32_t)mt_node_int(node, "id", 0) + 1;
            message++;
            continue;
        }
        step next = step_of(c, node, *message++);
        MT_PUSH(c->scratch, c->steps, next);
        for (size_t i = 0; i < next.reads.count; i++)
            c->facts[next.reads.items[i]].last_read = c->steps.count;
    }
}

/* ---- One stage */

/* An optional is not handed on: the runtime crashes on some that it is given. */
static bool can_be_an_input(const mt_value *value)
{
    const mt_type *type = value->type;
    while (type && type->kind == MT_SEQUENCE)
        type = type->inner;
    return mt_type_dtype(type) != MT_UNKNOWN;
}

static uint32_t part_of(const cutter *c, size_t at)
{
    return c->job->parts ? c->job->parts[c->steps.items[at].node->id] : 0;
}

static size_t loaded_elements(const cutter *c, mt_value_id value)
{
    return c->facts[value].load ? c->job->loads[c->facts[value].load - 1]->count : 0;
}

bool mt_node_is_probe(const mt_node *node)
{
    return mt_node_is_in(node, MT_RUNTIME_DOMAIN, MT_PROBE_OP) ||
           mt_node_is_in(node, MT_RUNTIME_DOMAIN, MT_SUM_OP);
}

/* A Sum reads its node's weights, which another stage would have to load again. */
static bool probes_step_before(const cutter *c, size_t at)
{
    const mt_node *node = c->steps.items[at].node;
    return at && mt_node_is_probe(node) &&
           mt_node_input(c->graph, node, 0)->producer == c->steps.items[at - 1].node->id;
}

/* A stage goes on for as long as a value that cannot be an input is still to be read. */
static size_t end_of_stage(const cutter *c, size_t first, size_t most_nodes)
{
    size_t end = first, earliest_end = 0;
    for (size_t size = 0, loaded = 0; end < c->steps.count; end++) {
        bool is_full = (size >= most_nodes || loaded >= MOST_LOADED_ELEMENTS) && !probes_step_before(c, end);
        if (end >= earliest_end && (is_full || part_of(c, end) != part_of(c, first)))
            break;
        const mt_node *node = c->steps.items[end].node;
        size += c->steps.items[end].size;
        for (size_t i = 0; i < c->steps.items[end].reads.count; i++)
            loaded += loaded_elements(c, c->steps.items[end].reads.items[i]);
        for (size_t slot = 0; slot < node->output_count; slot++) {
            const mt_value *output = mt_node_output(c->graph, node, slot);
            if (output && !can_be_an_input(output) && c->facts[output->id].last_read > earliest_end)
                earliest_end = c->facts[output->id].last_read;
        }
    }
    return end;
}

/* The runtime holds an input to its declared shape, so a value that is handed on declares none. */
static const mt_type *without_shape(mt_arena *arena, const mt_type *type)
{
    return type->kind == MT_TENSOR ? mt_type_tensor(arena, type->dtype, MT_RANK_UNKNOWN, NULL)
                                   : mt_type_wrap(arena, type->kind, without_shape(arena, type->inner));
}

/* A provider chooses its layouts, and so its kernels, by the rank. A list of sizes keeps its length too,
 * since ONNX takes one of unknown length for empty. */
static const mt_type *port_type(const cutter *c, const mt_type *type)
{
    if (!c->job->provider || type->kind != MT_TENSOR || type->rank <= 0)
        return without_shape(c->scratch, type);
    mt_dim *dims = MT_NEW_ARRAY(c->scratch, mt_dim, (size_t)type->rank);
    for (int32_t i = 0; i < type->rank; i++)
        dims[i].size = type->rank == 1 && type->dtype == MT_I64 ? type->dims[i].size : -1;
    return mt_type_tensor(c->scratch, type->dtype, type->rank, dims);
}

static Onnx__ValueInfo *bare_port(const cutter *c, const mt_value *value)
{
    mt_arena *arena = c->scratch;
    Onnx__ValueInfo *port = mt_message_like(arena, &onnx__value_info__descriptor, NULL);
    port->name = (char *)value->name;
    if (can_be_an_input(value))
        port->type = mt_message_type(arena, port_type(c, value->type), NULL);
    return port;
}

/* Whether this is the first that the present stage hears of the value. */
static bool is_new_to_stage(cutter *c, mt_value_id id)
{
    bool is_new = c->facts[id].taken_by <= c->job->stages.count;
    if (!c->facts[id].taken_by)
        c->job->first_stages[id] = (uint32_t)c->job->stages.count + 1;
    c->facts[id].taken_by = c->job->stages.count + 1;
    return is_new;
}

/* Scalars are mostly the same in every layer, and an empty one may stand for an operand that is left out. */
static bool is_better_fed(const mt_value *value)
{
    const mt_tensor *tensor = value->tensor;
    return tensor && tensor->dtype == MT_F32 && mt_value_dtype(value) == MT_F32 && tensor->count > 1 &&
           tensor->storage != MT_STORED_SPARSE && mt_tensor_readable(tensor) && !value->output_count;
}

static void take_in(cutter *c, parts *p, const mt_value *value)
{
    const value_facts *facts = &c->facts[value->id];
    if (!is_new_to_stage(c, value->id))
        return;
    if (p->is_anonymous && is_better_fed(value)) {
        Onnx__ValueInfo *port = mt_message_like(c->scratch, &onnx__value_info__descriptor, NULL);
        port->name = (char *)value->name;
        port->type = mt_message_type(c->scratch, value->type, NULL);
        MT_PUSH(c->scratch, p->constants, port);
        MT_PUSH(c->arena, p->stage.constants, mt_tensor_copy(c->arena, value->tensor));
    } else if (facts->constant) {
        MT_PUSH(c->scratch, p->nodes, facts->constant);
    } else if (facts->initializer) {
        MT_PUSH(c->scratch, p->initializers, facts->initializer);
    } else if (facts->sparse_initializer) {
        MT_PUSH(c->scratch, p->sparse_initializers, facts->sparse_initializer);
    } else {
        MT_PUSH(c->scratch, p->inputs,
                value->is_input || facts->load ? facts->declared : bare_port(c, value));
        MT_PUSH(c->arena, p->stage.inputs, value->id);
        p->stage.loaded_elements += loaded_elements(c, value->id);
        if (facts->load)
            MT_PUSH(c->arena, p->stage.loads, (mt_stage_load){value->id, facts->load - 1});
        else if (!value->is_input && !value->output_count && facts->last_read <= p->end)
            MT_PUSH(c->arena, p->stage.spent, value->id);
    }
}

static void give_out(cutter *c, parts *p, const mt_value *value)
{
    Onnx__ValueInfo *declared = c->facts[value->id].declared;
    MT_PUSH(c->scratch, p->outputs, declared ? declared : bare_port(c, value));
    MT_PUSH(c->arena, p->stage.outputs, value->id);
}

static void add_step(cutter *c, parts *p, const step *next, bool is_last)
{
    for (size_t i = 0; i < next->reads.count; i++)
        take_in(c, p, mt_graph_value(c->graph, next->reads.items[i]));
    MT_PUSH(c->scratch, p->nodes, next->message);
    for (size_t slot = 0; slot < next->node->output_count; slot++) {
        const mt_value *output = mt_node_output(c->graph, next->node, slot);
        if (!output || !is_new_to_stage(c, output->id))
            continue;
        const value_facts *facts = &c->facts[output->id];
        if (output->output_count || facts->last_read > p->end) {
            give_out(c, p, output);
        } else if (is_last &&
                   !p->outputs.count) { /* the runtime runs nothing unless it is asked for a value */
            give_out(c, p, output);
            MT_PUSH(c->arena, p->stage.spent, output->id);
        } else if (facts->declared) {
            MT_PUSH(c->scratch, p->declarations, facts->declared);
        }
    }
}

static void add_constant_outputs(cutter *c, parts *p)
{
    MT_EACH_VALUE (value, c->graph) {
        if (value->scope == MT_MAIN && value->output_count && value->tensor) {
            take_in(c, p, value);
            give_out(c, p, value);
        }
    }
}

/* Bodies read values by name, and a session's random operators go on drawing. */
static bool may_have_twins(const cutter *c, size_t first, size_t end)
{
    if (c->job->provider || end - first == c->steps.count || c->messages.model->graph->n_sparse_initializer)
        return false;
    for (size_t i = first; i < end; i++)
        if (c->steps.items[i].node->body_count || mt_node_attr(c->steps.items[i].node, "seed"))
            return false;
    return true;
}

/* Gives the stage, which is the job's next, a model that lasts. */
static void find_twin(cutter *c, parts *p, mt_string model)
{
    uint32_t index = (uint32_t)c->job->stages.count;
    for (size_t back = 1; p->is_anonymous && back <= c->kinds.count && back <= MOST_KINDS; back++) {
        uint32_t *kind = &c->kinds.items[c->kinds.count - back];
        mt_stage *last = &c->job->stages.items[*kind];
        if (last->model.length == model.length && memcmp(last->model.chars, model.chars, model.length) == 0) {
            last->has_later_twin = true;
            p->stage.twin = last->twin;
            p->stage.model = last->model;
            *kind = index;
            return;
        }
    }
    p->stage.twin = index;
    p->stage.model = (mt_string){mt_arena_copy(c->arena, model.chars, model.length + 1, 1), model.length};
    if (p->is_anonymous)
        MT_PUSH(c->scratch, c->kinds, index);
}

static void name_ports(const cutter *c, mt_stage *stage, Onnx__ValueInfo **ports, size_t count)
{
    for (size_t i = 0; i < count; i++)
        MT_PUSH(c->arena, stage->ports, mt_arena_strdup(c->arena, ports[i]->name ? ports[i]->name : ""));
}

static mt_status encode_stage(cutter *c, parts *p, mt_arena *passing, mt_error *err)
{
    for (size_t i = 0; i < p->constants.count; i++)
        MT_PUSH(c->scratch, p->inputs, p->constants.items[i]);
    Onnx__Graph *graph = mt_message_like(c->scratch, &onnx__graph__descriptor, NULL);
    graph->name = (char *)"stage";
    graph->node = p->nodes.items, graph->n_node = p->nodes.count;
    graph->initializer = p->initializers.items, graph->n_initializer = p->initializers.count;
    graph->sparse_initializer = p->sparse_initializers.items;
    graph->n_sparse_initializer = p->sparse_initializers.count;
    graph->input = p->inputs.items, graph->n_input = p->inputs.count;
    graph->output = p->outputs.items, graph->n_output = p->outputs.count;
    graph->value_info = p->declarations.items, graph->n_value_info = p->declarations.count;
    if (p->is_anonymous)
        mt_anonymise(c->anonymiser, graph, passing, c->arena, &p->stage);
    name_ports(c, &p->stage, graph->input, graph->n_input);
    name_ports(c, &p->stage, graph->output, graph->n_output);

    const Onnx__Model *whole = c->messages.model;
    mt_messages messages = c->messages;
    Onnx__Model *model = messages.model = mt_message_like(c->scratch, &onnx__model__descriptor, NULL);
    model->graph = graph;
    model->has_ir_version = true;
    model->ir_version = whole->ir_version < NEWEST_NEEDED_IR ? whole->ir_version : NEWEST_NEEDED_IR;
    model->opset_import = whole->opset_import, model->n_opset_import = whole->n_opset_import;
    model->functions = whole->functions, model->n_functions = whole->n_functions;
    mt_string bytes;
    MT_TRY(mt_messages_encode(passing, &messages, &bytes, err));
    find_twin(c, p, bytes);
    return MT_OK;
}

/* ---- The whole */

static void note_ports(const cutter *c)
{
    mt_job *job = c->job;
    job->value_limit = mt_graph_value_limit(c->graph);

    mt_arrays fed[] = {job->weights, job->samples.items[0].arrays};
    for (size_t list = 0; list < MT_COUNT(fed); list++)
        for (size_t i = 0; i < fed[list].count; i++)
            MT_PUSH(c->arena, job->inputs, id_of(c, fed[list].items[i].name));
    const mt_scope *main = mt_graph_scope(c->graph, MT_MAIN);
    mt_dtype *dtypes = MT_NEW_ARRAY(c->arena, mt_dtype, main->output_count);
    for (size_t i = 0; i < main->output_count; i++) {
        const mt_value *output = mt_graph_value(c->graph, main->outputs[i].value);
        dtypes[i] = output ? mt_type_leaf(output->type) : MT_UNKNOWN;
        MT_PUSH(c->arena, job->outputs, main->outputs[i].value);
    }
    job->output_dtypes = dtypes;
}

size_t mt_fine_stage_nodes(size_t nodes)
{
    size_t each = nodes / FINE_STAGES;
    return each < FEWEST_STAGE_NODES  ? FEWEST_STAGE_NODES
           : each > USUAL_STAGE_NODES ? USUAL_STAGE_NODES
                                      : each;
}

static size_t most_stage_nodes(const mt_job *job)
{
    const char *text = getenv("MANTISSA_STAGE_NODES");
    size_t asked = text ? strtoul(text, NULL, 10) : 0;
    return asked ? asked : job->stage_nodes ? job->stage_nodes : USUAL_STAGE_NODES;
}

static mt_status cut(cutter *c, mt_error *err)
{
    MT_TRY(mt_messages_build(c->scratch, c->graph, &c->messages, err));
    c->facts = MT_NEW_ARRAY(c->scratch, value_facts, mt_graph_value_limit(c->graph));
    c->job->first_stages = MT_NEW_ARRAY(c->arena, uint32_t, mt_graph_value_limit(c->graph));
    note_ports(c);
    note_values(c);
    note_steps(c);
    c->anonymiser = mt_anonymiser_new(c->scratch, c->graph);
    size_t at = 0, most_nodes = most_stage_nodes(c->job);
    mt_digester *digester = c->job->with_digests ? mt_digester_new(c->scratch, c->graph, c->job) : NULL;
    do {
        mt_progress("Preparing the run", at, c->steps.count);
        parts p = {.end = end_of_stage(c, at, most_nodes)};
        p.is_anonymous = may_have_twins(c, at, p.end);
        for (; at < p.end; at++) {
            add_step(c, &p, &c->steps.items[at], at + 1 == p.end);
            p.stage.part = p.stage.part ? p.stage.part : part_of(c, at);
            if (digester)
                mt_digester_add_node(digester, c->steps.items[at].node, c->arena, &p.stage);
        }
        if (at == c->steps.count)
            add_constant_outputs(c, &p);
        if (digester)
            mt_digester_end_stage(digester, &p.stage);
        mt_scratch passing;
        mt_status status = encode_stage(c, &p, mt_scratch_open(&passing), err);
        mt_scratch_close(&passing);
        MT_TRY(status);
        MT_PUSH(c->arena, c->job->stages, p.stage);
    } while (at < c->steps.count);
    return MT_OK;
}

void mt_job_set_file(mt_arena *arena, mt_job *job, const mt_graph *graph, const char *path)
{
    note_ports(&(cutter){.arena = arena, .graph = graph, .job = job});
    mt_stage whole = {.path = path, .part = 1, .inputs = job->inputs};
    bool *is_held = MT_NEW_ARRAY(arena, bool, job->value_limit);
    for (size_t i = 0; i < job->inputs.count; i++) {
        is_held[job->inputs.items[i]] = true;
        MT_PUSH(arena, whole.ports, mt_graph_value(graph, job->inputs.items[i])->name);
    }
    for (size_t i = 0; i < job->outputs.count; i++) {
        mt_value_id output = job->outputs.items[i];
        if (output && !is_held[output]) {
            MT_PUSH(arena, whole.outputs, output);
            MT_PUSH(arena, whole.ports, mt_graph_value(graph, output)->name);
        }
        is_held[output] = true;
    }
    MT_PUSH(arena, job->stages, whole);
}

mt_status mt_job_set_model(mt_arena *arena, mt_job *job, const mt_graph *graph, mt_error *err)
{
    mt_scratch scratch;
    mt_status status =
        cut(&(cutter){.arena = arena, .scratch = mt_scratch_open(&scratch), .graph = graph, .job = job}, err);
    mt_scratch_close(&scratch);
    return status;
}
