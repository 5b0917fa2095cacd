/* On random graphs, any sequence of passes and any subset of their sites keeps a valid model valid; the
 * step's command replays to the same bytes; and undo gives back the bytes from before. Seeds are fixed. */
#include "passes/sequence.h"
#include "tests/unit/support/support.h"

#include <stdlib.h>
#include <string.h>

enum { MODELS = 120, STEPS = 6, MOST_VISIBLE = 256 };

typedef struct {
    uint64_t random;
    mt_text text;
    unsigned names;
    struct {
        unsigned name;
        const char *type;
    } visible[MOST_VISIBLE];
    size_t count;
    bool has_bf16;
} generator;

static size_t below(generator *g, size_t limit)
{
    g->random = g->random * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(g->random >> 33) % limit;
}

#define PICK(g, ...) \
    ((const char *const[]){__VA_ARGS__})[below(g, MT_COUNT(((const char *const[]){__VA_ARGS__})))]

static unsigned define(generator *g, const char *type)
{
    g->visible[g->count].name = ++g->names;
    g->visible[g->count++].type = type;
    return g->names;
}

static const char *any_type(generator *g)
{
    return PICK(g, "f32", "f32", "f16", "f64", g->has_bf16 ? "bf16" : "f32");
}

/* Every value is a [2,2] float. */
static unsigned operand(generator *g, const char *type)
{
    size_t at = g->count - 1 - below(g, g->count < 4 || below(g, 3) == 0 ? g->count : 4);
    if (strcmp(g->visible[at].type, type) == 0)
        return g->visible[at].name;
    mt_text_printf(&g->text, "v%u = Cast(v%u) to=%s;", g->names + 1, g->visible[at].name, type);
    return define(g, type);
}

static void add_node(generator *g, unsigned depth);

static const char *body(generator *g, const char *type, unsigned depth, bool is_loop)
{
    mt_text outer = g->text;
    size_t visible = g->count;
    g->text = (mt_text){.arena = test_arena()};
    unsigned state = is_loop ? define(g, type) : 0;
    if (is_loop)
        mt_text_printf(&g->text,
                       "input i%u i64[]; input go%u bool[]; input v%u %s[2,2]; more%u = Identity(go%u); "
                       "output more%u bool[];",
                       state, state, state, type, state, state, state);
    add_node(g, depth + 1);
    add_node(g, depth + 1);
    unsigned last = operand(g, type);
    mt_text_printf(&g->text, "v%u = Neg(v%u); output v%u %s[2,2]", g->names + 1, last, g->names + 1, type);
    g->names++;
    const char *text = mt_text_string(&g->text);
    g->text = outer;
    g->count = visible;
    return text;
}

static void add_node(generator *g, unsigned depth)
{
    const char *type = any_type(g), *number = PICK(g, "0.5", "2", "-3", "1e-12", "1e6", "-3e38");
    unsigned a = operand(g, type), b = operand(g, type);
    const char *call = NULL;
    switch (below(g, depth < 2 ? 10 : 8)) {
    case 0:
        mt_text_printf(&g->text, "weight v%u %s[2,2] 1 %s;", g->names + 1, type, number);
        call = mt_arena_printf(test_arena(), "%s(v%u, v%u)", PICK(g, "MatMul", "Add", "Mul"), a,
                               define(g, type));
        break;
    case 1:
        call = mt_arena_printf(test_arena(), "Constant() value=%s[2,2]:%s", type, number);
        break;
    case 2:
        mt_text_printf(&g->text, "shape%u = Constant() value=i64[2]:2,2;", g->names + 1);
        call = mt_arena_printf(test_arena(), "Reshape(v%u, shape%u)", a, g->names + 1);
        break;
    case 3:
        call = mt_arena_printf(test_arena(),
                               below(g, 2) ? "local.Square(v%u)" : "ai.graphcore.Scale(v%u) scale=2.0", a);
        call = strcmp(type, "f32") == 0 || strcmp(type, "f16") == 0
                   ? call
                   : mt_arena_printf(test_arena(), "Abs(v%u)", a);
        break;
    case 4:
    case 5:
        call = mt_arena_printf(test_arena(), "%s(v%u)",
                               PICK(g, "Exp", "Sqrt", "Softmax", "Identity", "Transpose", "Tanh"), a);
        break;
    case 8:
        call = body(g, type, depth, false);
        call = mt_arena_printf(test_arena(), "If(c) then_branch={%s} else_branch={%s}", call,
                               body(g, type, depth, false));
        break;
    case 9:
        call = mt_arena_printf(test_arena(), "Loop(trips, c, v%u) body={%s}", a, body(g, type, depth, true));
        break;
    default:
        call = mt_arena_printf(test_arena(), "%s(v%u, v%u)",
                               PICK(g, "Add", "Mul", "Div", "MatMul", "Max", "Sum"), a, b);
    }
    const char *name = below(g, 2) ? mt_arena_printf(test_arena(), "n%u: ", g->names + 1) : "";
    mt_text_printf(&g->text, "%sv%u = %s;", name, define(g, type), call);
}

static const char *random_model(generator *g)
{
    const char *opset = PICK(g, "13", "16", "17", "21");
    g->has_bf16 = strcmp(opset, "13") != 0; /* Loop takes bf16 from 16 */
    mt_text_printf(&g->text, "opset %s; opset ai.graphcore 1; input c bool[]; weight trips i64[] 2;", opset);
    for (int i = 0; i < 2; i++) {
        const char *type = any_type(g);
        mt_text_printf(&g->text, "input v%u %s[2,2];", define(g, type), type);
    }
    for (size_t nodes = 3 + below(g, 10); nodes; nodes--)
        add_node(g, 0);
    for (size_t at = g->count - 1, outputs = 0; outputs < 2; outputs++, at = below(g, g->count - 1))
        mt_text_printf(&g->text, "output v%u %s[2,2];", g->visible[at].name, g->visible[at].type);
    mt_text_add(&g->text, "function local.Square { input a; b = Mul(a, a); output b }");
    return mt_text_string(&g->text);
}

static const char *random_pass(generator *g)
{
    return PICK(g, "bf16-io", "autocast", "autocast --each", "float-constants", "decompose-scalar",
                "convert --to f16", "convert --to f16 --all", "convert --to bf16", "convert --to f32",
                "convert --to f16 --convert-io", "clamp-constants --to f16", "rescale --to f16", "fold-casts",
                "prune", "sort", "inline-functions", "fp8-quantize", "quantize --to i8 --embeddings",
                "quantize --to i4", "set-precision * --to f16", "set-precision * --to f32",
                "raise-opset --to 23", "repair");
}

static bool same_bytes(mt_string a, mt_string b)
{
    return a.length == b.length && memcmp(a.chars, b.chars, a.length) == 0;
}

static const mt_graph *random_step(generator *g, const mt_graph *graph)
{
    const mt_plan *whole = test_plan(graph, random_pass(g));
    bool *left = MT_NEW_ARRAY(test_arena(), bool, whole->sites.count);
    for (size_t i = 0, odds = below(g, 3); odds && i < whole->sites.count; i++)
        left[i] = below(g, odds + 1) == 0;
    mt_plan *part = NULL;
    mt_error err;
    if (mt_plan_revise(whole, left, &part, &err) != MT_OK)
        fail_msg("some sites of %s", err.message);
    const char *command = mt_plan_command(test_arena(), mt_plan_owned_by(test_arena(), part));
    const mt_graph *replayed = test_plan(graph, command + strlen("apply "))->result;
    assert_true(same_bytes(test_encode(part->result), test_encode(replayed)));
    return part->result;
}

static unsigned current_seed;

static int say_seed(void **state)
{
    if (current_seed)
        print_error("the seed was %u\n", current_seed);
    return 0;
}

static void passes_keep_random_models_valid(void **state)
{
    const char *only = getenv("MANTISSA_SEED");
    unsigned first = only ? (unsigned)strtoul(only, NULL, 10) : 1, changed = 0;
    for (current_seed = first; current_seed < first + MODELS; current_seed++) {
        generator g = {.random = current_seed, .text = {.arena = test_arena()}};
        const char *text = random_model(&g);
        const mt_graph *original = test_graph(text), *graph = original;
        if (test_check(graph, MT_UNKNOWN)->counts[MT_ERROR])
            fail_msg("%s: %s", test_check(graph, MT_UNKNOWN)->list.items[0].message, text);
        for (int step = 0; step < STEPS; step++) {
            const mt_graph *next = random_step(&g, graph);
            changed += next != graph;
            graph = next;
        }
        assert_int_equal(test_check(graph, MT_UNKNOWN)->counts[MT_ERROR], 0);
        assert_true(same_bytes(test_encode(original), test_model_bytes(text)));
    }
    current_seed = 0;
    assert_true(changed > MODELS * STEPS / 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test_teardown(passes_keep_random_models_valid, say_seed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
