/* `export`. */
#include "core/onnx/onnx.h"
#include "tui/commands/overwrite.h"
#include "tui/commands/table.h"
#include "tui/commands/verify.h"

#include <string.h>

static mt_export_options options_of(const mt_call *call)
{
    return (mt_export_options){
        .external_data = mt_args_has(call->args, "--external-data"),
        .force = mt_args_has(call->args, "--force"),
    };
}

static mt_status may_write_pair(const mt_call *call, const char *path, mt_error *err)
{
    MT_TRY(mt_may_write(call, path, MT_WRITES_MODEL, err));
    return mt_may_write(call, mt_arena_printf(call->arena, "%s.data", path), MT_WRITES_MODEL, err);
}

mt_status mt_export_check(const mt_call *call, const char *path, mt_error *err)
{
    if (strcmp(path, "-") == 0)
        return mt_fail(err, MT_ERR_USAGE, "a model cannot be written to standard output; name a file");
    MT_TRY(may_write_pair(call, path, err));
    return mt_onnx_check_path(call->graph, path, options_of(call), err);
}

mt_status mt_export_current(const mt_call *call, const char *path, mt_error *err)
{
    const mt_graph *graph = mt_session_graph(call->session);
    mt_export_result result;
    MT_TRY(may_write_pair(call, path, err)); /* a script's lines may have read it since the check */
    if (mt_args_has(call->args, "--verify")) {
        bool loads = false;
        MT_TRY(mt_verify_export(call, graph, options_of(call), &loads, err));
        if (!loads)
            return MT_OK;
    }
    MT_TRY(mt_onnx_export(graph, path, options_of(call), &result, err));
    mt_session_exported(call->session, path);

    json_t *json = mt_json_object(call->reply->json, "export");
    mt_json_text(json, "file", path);
    mt_json_count(json, "bytes", result.model_bytes);
    mt_json_text(json, "data_file", *result.data_name ? result.data_name : NULL);
    mt_json_count(json, "data_bytes", result.data_bytes);
    if (*result.data_name)
        mt_say(call->reply, "wrote %s (%s) with its weights as external data in %s (%s)%s", path,
               mt_bytes_text(result.model_bytes).chars, result.data_name,
               mt_bytes_text(result.data_bytes).chars,
               result.too_large ? ", as one file would reach 2 GiB" : "");
    else
        mt_say(call->reply, "wrote %s (%s)", path, mt_bytes_text(result.model_bytes).chars);
    return MT_OK;
}

static mt_status run_export(const mt_call *call, mt_error *err)
{
    MT_TRY(mt_export_current(call, mt_args_text(call->args, "OUT"), err));
    call->reply->outcome = call->reply->negative ? MT_DID_ANSWER : MT_DID_WRITE;
    return MT_OK;
}

const mt_command mt_command_export = {
    .name = "export",
    .summary = "Write the current snapshot as an ONNX file",
    .help = "The file is written aside and renamed, so a failure leaves OUT and its folder as they were. The "
            "same snapshot always gives the same bytes, and an unchanged model gives those that it was read "
            "from.\n"
            "Weights that were external go to OUT.data beside it, and so do all others of 1 KiB or more when "
            "one file would reach 2 GiB.\n"
            "--verify first loads a copy under TMPDIR in ONNX Runtime, on the CPU with default options. If "
            "that refuses it, nothing is written and the answer is no (exit 1). Nothing is run.\n"
            "JSON: `export`, with `file`, `bytes`, `data_file` and `data_bytes`; with --verify, `loads` and "
            "`load_error`.",
    .params =
        (const mt_param[]){
            {"OUT", MT_ARG_PATH, .help = "the file to write", .required = true, .use = MT_WRITES_MODEL},
            {"--external-data", MT_ARG_FLAG, NULL, "put all weights of 1 KiB or more in OUT.data"},
            {"--verify", MT_ARG_FLAG, NULL, "write only if ONNX Runtime loads it"},
            {"--force", MT_ARG_FLAG, NULL,
             "allow replacing the opened model, a file that it reads, or an input"},
            {0},
        },
    .run = run_export,
};
