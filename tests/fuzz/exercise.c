#include "tests/fuzz/exercise.h"

#include "core/onnx/onnx.h"
#include "core/ops/schema.h"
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
    "rescale --to f16",
    "autocast --each",
    "raise-opset --to 21",
    "fp8-quantize --per-channel --pow2",
    "quantize --to i4 --block 16 --embeddings",
    "quantize --to nvfp4",
};

/* These name their place, and may well be refused there. */
static const char *const hand_edits[] = {
    "fp8-reinterpret w --format 143 --log2-scale -2",
    "bypass #1",
    "bypass * --any-shape",
    "insert-cast x --to f16",
    "set-io-type x --to bf16",
    "set-shape x 3,N,_",
    "set-shape x N",
    "rewire #2 0 y",
    "insert-node y Clip 0 1 --output",
    "remove-output y*",
    "set-io-type * --to i32",
    "extract --from x --to y",
};

/* The first error's message, or NULL. */
static const char *check(mt_arena *arena, const mt_graph *graph, mt_dtype target)
{
    mt_error err;
    mt_findings *findings;
    if (mt_check(graph, &(mt_check_options){.target = target}, &findings, &err) != MT_OK)
        return mt_arena_strdup(arena, err.message);
    return mt_findings_owned_by(arena, findings)->counts[MT_ERROR] ? findings->list.items[0].message : NULL;
}

/* The same of the errors that the runner looks for: a narrowed weight may be allowed to overflow. */
static const char *structural_error(mt_arena *arena, const mt_graph *graph)
{
    mt_error err;
    mt_findings *findings;
    if (mt_check(graph, &(mt_check_options){.quick = true}, &findings, &err) != MT_OK)
        return NULL;
    mt_findings_owned_by(arena, findings);
    for (size_t i = 0; i < findings->counts[MT_ERROR]; i++)
        if (findings->list.items[i].rule->severity == MT_ERROR)
            return findings->list.items[i].message;
    return NULL;
}

/* A mutant's opset may be older than its operator, or than one of its attributes. */
static bool is_defined(const mt_graph *graph, const mt_node *node)
{
    const mt_op *op = mt_op_of(graph, node);
    for (size_t i = 0; op && i < node->attr_count; i++)
        if (!mt_op_attribute(op, node->attrs[i].name))
            return false;
    return op || node->callee;
}

bool fuzz_is_valid(const mt_graph *graph)
{
    MT_EACH_NODE (node, graph)
        if (node->fault || !is_defined(graph, node))
            return false;
    mt_scratch scratch;
    bool valid = !check(mt_scratch_open(&scratch), graph, MT_UNKNOWN);
    mt_scratch_close(&scratch);
    return valid;
}

/* What we write we can read, and writing that again changes nothing. Gives what was read, or NULL. */
static const mt_graph *round_trip(mt_arena *arena, const mt_graph *graph)
{
    mt_error err;
    mt_string first, second;
    const mt_graph *again;
    if (mt_onnx_encode(arena, graph, &first, &err) != MT_OK)
        return NULL;
    mt_status status = mt_onnx_parse(first.chars, first.length, &again, &err);
    if (status == MT_ERR_LIMIT || status == MT_ERR_MEMORY)
        return NULL;
    if (status != MT_OK)
        fuzz_fault("cannot read what was written", err.message);
    if (mt_onnx_encode(arena, mt_graph_owned_by(arena, again), &second, &err) != MT_OK)
        fuzz_fault("cannot write what was read back", err.message);
    if (first.length != second.length || memcmp(first.chars, second.chars, first.length) != 0)
        fuzz_fault("round trip", "the second export differs from the first");
    return again;
}

typedef struct {
    const mt_graph *graph;
    bool stays_valid; /* the model is valid, and a result that is not is a fault */
} trial;

static void rewrite(const trial *t, const char *line, bool by_hand)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_error err;
    mt_words words = {0};
    mt_plan *plan;
    if (mt_words_split(arena, line, &words, &err) != MT_OK)
        fuzz_fault(line, err.message);
    if (mt_plan_from_words(t->graph, words.items, words.count, &plan, &err) == MT_OK) {
        const mt_graph *again =
            mt_plan_owned_by(arena, plan)->result != t->graph ? round_trip(arena, plan->result) : NULL;
        const char *error = again && t->stays_valid ? structural_error(arena, again) : NULL;
        if (error)
            fuzz_fault(line, error);
    } else if (t->stays_valid && !by_hand && strstr(err.message, "would have a new error")) {
        fuzz_fault(line, err.message);
    }
    mt_scratch_close(&scratch);
}

static mt_status exercise(void *context, mt_error *err)
{
    (void)err;
    trial *t = context;
    const mt_graph *graph = t->graph;
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    t->stays_valid = t->stays_valid && fuzz_is_valid(graph);
    if (!t->stays_valid)
        check(arena, graph, MT_UNKNOWN);
    check(arena, graph, MT_F16);
    round_trip(arena, graph);
    mt_scratch_close(&scratch);

    for (size_t i = 0; mt_pass_at(i); i++)
        rewrite(t, mt_pass_at(i)->name, false);
    for (size_t i = 0; i < MT_COUNT(pass_lines); i++)
        rewrite(t, pass_lines[i], false);
    for (size_t i = 0; i < MT_COUNT(hand_edits); i++)
        rewrite(t, hand_edits[i], true);
    return MT_OK;
}

void fuzz_exercise(const uint8_t *data, size_t size, bool strictly)
{
    mt_error err = {0};
    const mt_graph *graph;
    if (mt_onnx_parse(data, size, &graph, &err) != MT_OK) {
        if (!err.message[0])
            fuzz_fault("refusal", "it names no cause");
        return;
    }
    mt_guard(exercise, &(trial){graph, strictly}, &err);
    mt_graph_release(graph);
}
