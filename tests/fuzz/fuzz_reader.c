/* Any bytes as a model: read, infer, check, rewrite, write, and read again. */
#include "core/onnx/onnx.h"
#include "passes/pass.h"
#include "passes/rule.h"
#include "tests/fuzz/target.h"

#include <string.h>

/* Beside these, every pass runs with no argument. None starts the runtime without --inputs. */
static const char *const pass_lines[] = {
    "convert --to f16",
    "convert --to bf16 --convert-io --all",
    "convert --to f32",
    "set-precision * --to f16",
    "clamp-constants --to f16",
    "autocast --each",
    "raise-opset --to 21",
    "fp8-quantize --per-channel --pow2",
    "fp8-reinterpret w --format 143 --log2-scale -2",
    "bypass #1",
    "insert-cast x --to f16",
    "set-io-type x --to bf16",
    "extract --from x --to y",
};

static void check(mt_arena *arena, const mt_graph *graph, mt_dtype target)
{
    mt_error err;
    mt_findings *findings;
    if (mt_check(graph, &(mt_check_options){.target = target}, &findings, &err) == MT_OK)
        mt_findings_owned_by(arena, findings);
}

/* What we write we can read, and writing that again changes nothing. */
static void round_trip(mt_arena *arena, const mt_graph *graph)
{
    mt_error err;
    mt_string first, second;
    const mt_graph *again;
    if (mt_onnx_encode(arena, graph, &first, &err) != MT_OK)
        return;
    mt_status status = mt_onnx_parse(first.chars, first.length, &again, &err);
    if (status == MT_ERR_LIMIT || status == MT_ERR_MEMORY)
        return;
    if (status != MT_OK)
        fuzz_fault("cannot read what was written", err.message);
    if (mt_onnx_encode(arena, mt_graph_owned_by(arena, again), &second, &err) != MT_OK)
        fuzz_fault("cannot write what was read back", err.message);
    if (first.length != second.length || memcmp(first.chars, second.chars, first.length) != 0)
        fuzz_fault("round trip", "the second export differs from the first");
}

static void rewrite(const mt_graph *graph, const char *line)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_error err;
    mt_words words = {0};
    mt_plan *plan;
    if (mt_words_split(arena, line, &words, &err) != MT_OK)
        fuzz_fault(line, err.message);
    if (mt_plan_from_words(graph, words.items, words.count, &plan, &err) == MT_OK) {
        mt_plan_owned_by(arena, plan);
        if (plan->result != graph)
            round_trip(arena, plan->result);
    }
    mt_scratch_close(&scratch);
}

static mt_status exercise(void *context, mt_error *err)
{
    (void)err;
    const mt_graph *graph = context;
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    check(arena, graph, MT_UNKNOWN);
    check(arena, graph, MT_F16);
    round_trip(arena, graph);
    mt_scratch_close(&scratch);

    for (size_t i = 0; mt_pass_at(i); i++)
        rewrite(graph, mt_pass_at(i)->name);
    for (size_t i = 0; i < MT_COUNT(pass_lines); i++)
        rewrite(graph, pass_lines[i]);
    return MT_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    mt_error err = {0};
    const mt_graph *graph;
    if (mt_onnx_parse(data, size, &graph, &err) != MT_OK) {
        if (!err.message[0])
            fuzz_fault("refusal", "it names no cause");
        return 0;
    }
    mt_guard(exercise, (void *)graph, &err);
    mt_graph_release(graph);
    return 0;
}
