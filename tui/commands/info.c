/* `info`: the model at a glance. */
#include "core/graph/census.h"
#include "core/graph/query.h"
#include "tui/commands/table.h"

#include <inttypes.h>

enum { MOST_PORTS_SHOWN = 32 };

static void report_header(const mt_call *call, const mt_census *census)
{
    const mt_source *source = mt_graph_source(call->graph);
    const mt_scope *main_graph = mt_graph_scope(call->graph, MT_MAIN);
    json_t *json = call->reply->json;
    mt_json_text(json, "file", call->session->path);
    mt_json_text(json, "producer", source->producer);
    mt_json_text(json, "producer_version", source->producer_version);
    mt_json_int(json, "ir_version", mt_graph_ir_version(call->graph));
    json_t *opset_list = mt_json_array(json, "opsets");
    mt_text opsets = {.arena = call->arena};
    for (uint32_t i = 0; i < main_graph->opset_count; i++) {
        const mt_opset *opset = &main_graph->opsets[i];
        json_t *entry = mt_json_object(opset_list, NULL);
        mt_json_text(entry, "domain", opset->domain);
        mt_json_int(entry, "version", opset->version);
        mt_text_printf(&opsets, ", %s %" PRId64, *opset->domain ? opset->domain : "opset", opset->version);
    }
    uint64_t scopes[MT_SCOPE_FUNCTION + 1] = {0};
    MT_EACH_SCOPE (scope, call->graph)
        scopes[scope->kind]++;
    mt_json_count(json, "nodes", census->nodes);
    mt_json_count(json, "subgraphs", scopes[MT_SCOPE_BODY]);
    mt_json_count(json, "functions", scopes[MT_SCOPE_FUNCTION]);
    mt_json_count(json, "values", census->values);
    mt_json_count(json, "weights", census->weights);
    mt_json_count(json, "weight_bytes", census->weight_bytes);

    mt_say(call->reply, "%s: IR %" PRId64 "%s%s%s%s%s", call->session->path, mt_graph_ir_version(call->graph),
           mt_text_string(&opsets), *source->producer ? ", made by " : "", source->producer,
           *source->producer_version ? " " : "", source->producer_version);
    mt_text counts = {.arena = call->arena};
    mt_text_printf(&counts, "%" PRIu64 " node%s", census->nodes, mt_plural(census->nodes));
    for (mt_scope_kind kind = MT_SCOPE_BODY; kind <= MT_SCOPE_FUNCTION; kind++)
        if (scopes[kind])
            mt_text_printf(&counts, ", %" PRIu64 " %s%s", scopes[kind],
                           kind == MT_SCOPE_BODY ? "subgraph" : "function", mt_plural(scopes[kind]));
    mt_say(call->reply, "%s, %" PRIu64 " weight%s in %s", mt_text_string(&counts), census->weights,
           mt_plural(census->weights), mt_bytes_text(census->weight_bytes).chars);
    json_t *data_files = mt_json_array(json, "data_files");
    size_t listed = 0;
    for (const mt_file *file = source->files ? source->files->next : NULL; file; file = file->next) {
        mt_json_text(data_files, NULL, file->path);
        if (listed++ < 3)
            mt_say(call->reply, "external data: %s (%s)", file->path, mt_bytes_text(file->size).chars);
    }
    if (listed > 3)
        mt_say(call->reply, "and %zu more data files", listed - 3);
}

static void report_ports(const mt_call *call, bool inputs)
{
    const mt_scope *scope = mt_graph_scope(call->graph, MT_MAIN);
    json_t *list = mt_json_array(call->reply->json, inputs ? "inputs" : "outputs");
    mt_table table = {.reply = call->reply, .indent = 2};
    size_t count = 0;
    for (uint32_t i = 0; i < (inputs ? scope->input_count : scope->output_count); i++) {
        const mt_value *value =
            mt_graph_value(call->graph, (inputs ? scope->inputs : scope->outputs)[i].value);
        if (inputs && value->is_initializer)
            continue;
        json_t *entry = mt_json_object(list, NULL);
        mt_json_text(entry, "name", value->name);
        mt_json_type(call->arena, entry, value->type);
        if (count++ < MOST_PORTS_SHOWN)
            mt_table_row(&table, "%s\t%s\t%s", value->name, mt_type_text(call->arena, value->type),
                         mt_shape_text(call->arena, value->type));
    }
    mt_say_blank(call->reply);
    mt_say(call->reply, "%s", inputs ? "Inputs" : "Outputs");
    mt_table_end(&table);
    if (count > MOST_PORTS_SHOWN)
        mt_say(call->reply, "  and %zu more; `values` lists all", count - MOST_PORTS_SHOWN);
}

static void report_types(const mt_call *call, const mt_census *census)
{
    json_t *list = mt_json_array(call->reply->json, "types");
    mt_table table = {.reply = call->reply, .right = 0xE};
    mt_table_row(&table, "Types\tvalues\tweights\tbytes");
    for (mt_dtype dtype = MT_UNKNOWN; dtype < MT_DTYPE_COUNT; dtype++) {
        uint64_t values = census->by_dtype[dtype].values, weights = census->by_dtype[dtype].weights,
                 bytes = census->by_dtype[dtype].bytes;
        if (!values && !weights)
            continue;
        json_t *entry = mt_json_object(list, NULL);
        mt_json_text(entry, "dtype", dtype ? mt_dtype_name(dtype) : NULL);
        mt_json_count(entry, "values", values);
        mt_json_count(entry, "weights", weights);
        mt_json_count(entry, "bytes", bytes);
        mt_table_row(&table, "  %s\t%" PRIu64 "\t%" PRIu64 "\t%s", dtype ? mt_dtype_name(dtype) : "unknown",
                     values, weights, mt_bytes_text(bytes).chars);
    }
    mt_say_blank(call->reply);
    mt_table_end(&table);
}

static void report_operators(const mt_call *call)
{
    mt_op_counts counts = mt_census_operators(call->arena, call->graph);
    json_t *list = mt_json_array(call->reply->json, "operators");
    mt_table table = {.reply = call->reply, .indent = 2, .right = 0x2};
    for (size_t i = 0; i < counts.count; i++) {
        const mt_op_count *count = &counts.items[i];
        json_t *entry = mt_json_object(list, NULL);
        mt_json_text(entry, "op", count->op);
        mt_json_text(entry, "domain", count->domain);
        mt_json_count(entry, "count", count->count);
        mt_table_row(&table, "%s%s%s\t%" PRIu64, count->domain, *count->domain ? "." : "", count->op,
                     count->count);
    }
    mt_say_blank(call->reply);
    mt_say(call->reply, "Operators");
    mt_table_end(&table);
}

static mt_status run_info(const mt_call *call, mt_error *err)
{
    (void)err;
    mt_census census = mt_census_take(call->graph);
    report_header(call, &census);
    report_ports(call, true);
    report_ports(call, false);
    report_types(call, &census);
    report_operators(call);
    return MT_OK;
}

const mt_command mt_command_info = {
    .name = "info",
    .summary = "Show opsets, inputs, outputs, operators, and values and bytes by type",
    .help = "Counts cover subgraphs and functions. No weight is read, so it is as quick on a model of 100 GB "
            "as on one of 100 MB.\n"
            "JSON: `nodes`, `subgraphs`, `functions`, `values`, `weights` and `weight_bytes` are counts; "
            "`opsets`, `inputs`, `outputs`, `types`, `operators` and `data_files` are lists.",
    .reads_no_weights = true,
    .run = run_info,
};
