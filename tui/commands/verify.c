#include "tui/commands/verify.h"

#include "core/backend/backend.h"
#include "core/runtime/load.h"

static void record(const mt_call *call, const mt_load_outcome *outcome)
{
    mt_json_bool(call->reply->json, "loads", outcome->loads);
    mt_json_text(call->reply->json, "load_error", outcome->loads ? NULL : outcome->refusal.message);
}

mt_status mt_verify_export(const mt_call *call, const mt_graph *graph, mt_export_options options, bool *loads,
                           mt_error *err)
{
    mt_load_outcome outcome;
    MT_TRY(mt_runtime_try_load(graph, options, &outcome, err));
    record(call, &outcome);
    *loads = outcome.loads;
    if (outcome.loads) {
        mt_say(call->reply, "ONNX Runtime %s loads it with its default options", outcome.version);
        return MT_OK;
    }
    mt_say(call->reply, "%s", outcome.refusal.message);
    mt_say(call->reply,
           "Nothing is written. `check` may name the cause; without --verify it is written anyway.");
    call->reply->negative = true;
    return MT_OK;
}

static mt_status not_asked(const mt_call *call, const char *why)
{
    mt_json_null(call->reply->json, "loads");
    mt_say(call->reply, "The result was not tried in ONNX Runtime: %s.", why);
    return MT_OK;
}

mt_status mt_verify_proposal(const mt_call *call, const mt_plan *plan, mt_dtype target, mt_error *err)
{
    if (!(mt_backend_ort_cpu.computes_in & MT_DTYPE_BIT(target)))
        return not_asked(call, mt_arena_printf(call->arena, "on a CPU it has no %s", mt_dtype_name(target)));
    enum { MOST_NODES = 50000 }; /* the runtime's time to load grows with the square of a graph's length */
    if (mt_graph_node_count(plan->result) > MOST_NODES)
        return not_asked(call, "so long a graph takes it minutes to load; `export --verify` does that");
    mt_load_outcome result, base = {.loads = true};
    mt_status status = mt_runtime_try_load(plan->result, (mt_export_options){0}, &result, err);
    if (status == MT_OK && !result.loads)
        status = mt_runtime_try_load(plan->base, (mt_export_options){0}, &base, err);
    if (status != MT_OK)
        return status == MT_ERR_CANCELLED || status == MT_ERR_MEMORY ? status : not_asked(call, err->message);
    record(call, &result);
    if (result.loads)
        return MT_OK;
    mt_say(call->reply, "%s", result.refusal.message);
    mt_say(call->reply, base.loads
                            ? "The original loads with default options and the result does not, so the "
                              "answer is NO, although it is within the tolerance."
                            : "The original does not load there either.");
    call->reply->negative |= base.loads;
    return MT_OK;
}
