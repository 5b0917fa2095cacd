/* --only and --leave mean the same in every pass of the table. Each pass runs on each model below, with its
 * required options filled in, or with the lines that a model gives for it. A pass that finds no site in any
 * of them fails the test: add a model, or a line to one. */
#include "passes/select.h"
#include "passes/sequence.h"
#include "tests/unit/support/support.h"

#include <string.h>

/* The same graph around initializers, and around Constant nodes. */
#define LAYERS(weights)                                                                                  \
    "input x f32[2,32]; input i i64[2]; " weights                                                        \
    "; a: p = MatMul(x, w); e: q = Exp(p); b: r = MatMul(q, v);"                                         \
    "m: s = Add(r, big); n: t = Mul(s, big); j = Add(i, one); g: y = Gather(t, j); output y f32[2,32]; " \
    "output q f32[2,32]"

static const struct {
    const char *text, *lines[32];
} models[] = {
    {LAYERS(
         "weight w f32[32,32] 0.5 0.25; weight v f32[32,32] 2 3; weight big f32[] -3e38; weight one i64[] 1"),
     {"set-precision a,e,b --to f16", "raise-opset --to 23", "rename p other", "rename e other",
      "set-attr g axis -2", "set-value big 1", "set-io-type x,y --to f16", "insert-cast big --to f16",
      "bypass e,m", "add-output p,r", "extract --to r", "set-shape x N,32", "rewire n 0 r",
      "insert-node big Neg", "insert-node y Abs", "remove-output q"}},
    {LAYERS("w = Constant() value=f32[32,32]:0.5,0.25; v = Constant() value=f32[32,32]:2,3;"
            "big = Constant() value=f32[]:-3e38; one = Constant() value=i64[]:1"),
     {"set-value big 1"}},
    {"input x bf16[2]; input c bool[]; weight k bf16[2] 2; weight l bf16[2] 3; h = Exp(x); u = Mul(h, k);"
     "y = If(c) then_branch={ t = Pow(u, l); output t bf16[2] } else_branch={ e = Sqrt(x); output e bf16[2] "
     "};"
     "output h bf16[2]; output y bf16[2]"},
    {"weight w u16[2] 16256; y = Cast(w) to=f32; output y f32[2]", {"reinterpret w --format bf16"}},
    {"weight head.weight e4m3fn[10,16] 0x7F; weight s f32[] 1; y = DequantizeLinear(head.weight, s); output "
     "y f32[10,16]",
     {"fp8-requantize --from examples/classifier.onnx"}},
    {"opset 8; input x f32[2]; a = Constant() value=i32[2]:1,2; b = Constant() value=i64[1]:2; c = Cast(a) "
     "to=f32;"
     "d = Add(x, c); y = Reshape(d, b); output y f32[2]"},
    {"input x f16[2]; weight idle f32[] 1; y = local.Square(d); a = Cast(x) to=f32; b = Cast(a) to=f16;"
     "c = Cast(b) to=f32; d = Cast(c) to=f16; dead = Neg(x); gone = Abs(x); output y f16[2];"
     "function local.Square { input s; t = Mul(s, s); output t }"},
    {"opset 15; opset ai.graphcore 1; input x f32[2]; a = ai.graphcore.BinaryConstScalar(x) op='Sub' "
     "value=2.0 scalar_in_index=0;"
     "y = ai.graphcore.BinaryConstScalar(a) op='Mul' value=3.0 scalar_in_index=1; output y f32[2]"},
    {"opset 19; opset ai.graphcore 1; input x e4m3fnuz[2,2]; weight w e4m3fnuz[2,2] 1; weight s i32[1] 3; "
     "input r i32[];"
     "weight t i32[1] 1; a = MatMul(x, w, s); b = MatMul(x, w, t); c = MatMul(x, w, r); d = MatMul(w, x, r);"
     "y = Sum(a, b, c, d); output y f16[2,2]"},
    {"weight w f32[4] 3 1 0.1; weight s f32[] 0.001; weight z e4m3fn[] 0; q = QuantizeLinear(w, s, z);"
     "y = DequantizeLinear(q, s, z); output y f32[4]",
     {"restore value:q --from examples/classifier.onnx"}},
    {"input x f32[4]; weight s f32[] 0.1; weight z u8[] 9; q = QuantizeLinear(x, s, z);"
     "y = DequantizeLinear(q, s, z); output y f32[4]",
     {"requantize value:q --range x=-1,1"}},
    {"input x f32[2]; input h f16[2]; y = Add(x, h); z = Mul(x, h); output y f32[2]; output z f32[3]"},
    {"input x f16[2,2]; input w f16[2,2]; weight w f16[2,2] 1; y = MatMul(x, w); output y f16[2,2]"},
    {"input x f32[2,2]; weight big f32[2,2] 1e6; weight small f32[2,2] 1e-6; t = Tanh(x); a = MatMul(t, big);"
     "y = MatMul(a, small); s = Sigmoid(x); b = MatMul(s, big); z = Tanh(b); output y f32[2,2]; output z "
     "f32[2,2]",
     {"rescale --to f16"}},
    {"weight w u8[2] 56; y = Cast(w) to=f32; output y f32[2]", {"fp8-reinterpret w --format e4m3fn"}},
};

/* NULL if the pass refuses. */
static const mt_plan *try_line(const mt_graph *graph, const char *line)
{
    mt_words words;
    mt_plan *plan;
    mt_error err;
    assert_int_equal(mt_words_split(test_arena(), line, &words, &err), MT_OK);
    return mt_plan_from_words(graph, words.items, words.count, &plan, &err) == MT_OK
               ? mt_plan_owned_by(test_arena(), plan)
               : NULL;
}

static bool same_model(const mt_graph *a, const mt_graph *b)
{
    mt_string x = test_encode(a), y = test_encode(b);
    return x.length == y.length && memcmp(x.chars, y.chars, x.length) == 0;
}

static bool is_near(const mt_site *site, const mt_node *node)
{
    bool near = site->node == node->id;
    const mt_value *value = mt_graph_value(site->graph, site->value);
    for (uint32_t i = 0; value && i < value->use_count; i++)
        near |= value->uses[i].node == node->id;
    return near;
}

static bool is_in_base(const mt_plan *plan, const mt_site *site)
{
    return site->value ? mt_graph_value(plan->base, site->value) != NULL
                       : mt_graph_node(plan->base, site->node) != NULL;
}

static void check_node(const mt_plan *whole, const char *line, const mt_node *node)
{
    const char *term = mt_node_term(test_arena(), whole->base, node);
    const char *only = mt_arena_printf(test_arena(), "%s --only %s", line, term);
    const char *leave = mt_arena_printf(test_arena(), "%s --leave %s", line, term);
    const mt_plan *alone = test_plan(whole->base, only), *without = test_plan(whole->base, leave);
    if (!alone->sites.count && alone->result != whole->base)
        fail_msg("`%s` changes the model without a site", only);

    bool has_own = false, has_near = false, has_left = false;
    for (size_t i = 0; i < whole->sites.count; i++) {
        has_own |= whole->sites.items[i].node == node->id;
        has_near |= is_near(&whole->sites.items[i], node);
    }
    for (size_t i = 0; i < alone->sites.count; i++) {
        const mt_site *site = &alone->sites.items[i];
        bool reads_it = node->output_count && !site->value && mt_node_output(whole->base, node, 0)->tensor;
        if (is_in_base(alone, site) && !is_near(site, node) && !reads_it)
            fail_msg("`%s` goes elsewhere: %s", only, site->reason);
    }
    for (size_t i = 0; i < without->sites.count; i++) {
        const mt_site *site = &without->sites.items[i];
        has_left |= site->left;
        if (site->node == node->id && !site->left)
            fail_msg("`%s` does not leave: %s", leave, site->reason);
    }
    if (has_near && !has_left && without->sites.count == whole->sites.count)
        fail_msg("`%s` leaves no site, though --only would choose one", leave);
    if (has_own && same_model(without->result, whole->result))
        fail_msg("`%s` gives the same model as without --leave", leave);
}

/* With every site left nothing changes, and any one choice replays from its script line. */
static void check_sites(const mt_plan *whole, const char *line)
{
    size_t count = whole->sites.count;
    bool *left = MT_NEW_ARRAY(test_arena(), bool, count);
    for (size_t taken = 0; taken <= count; taken++) {
        for (size_t i = 0; i < count; i++)
            left[i] = i != taken;
        mt_plan *part = NULL;
        mt_error err;
        if (mt_plan_revise(whole, left, &part, &err) != MT_OK)
            fail_msg("site %zu alone of `%s`: %s", taken, line, err.message);
        const char *command = mt_plan_command(test_arena(), mt_plan_owned_by(test_arena(), part));
        if (taken == count && part->result != whole->base)
            fail_msg("`%s` leaves every site, and changes the model", command);
        if (!same_model(test_plan(whole->base, command + strlen("apply "))->result, part->result))
            fail_msg("`%s` replays to another model", command);
    }
}

/* Whether the line had a site. */
static bool check_line(const mt_graph *graph, const char *line)
{
    const mt_plan *whole = try_line(graph, line);
    if (!whole || !whole->sites.count)
        return false;
    check_sites(whole, line);
    MT_EACH_NODE (node, graph)
        check_node(whole, line, node);
    return true;
}

/* Its name, and the first choice for each option that it requires. */
static const char *plain_line(const mt_pass *pass)
{
    const char *line = pass->name;
    for (const mt_param *param = pass->params; param && param->name; param++)
        if (param->required && param->choices && mt_word_is_option(param->name))
            line = mt_arena_printf(test_arena(), "%s %s %.*s", line, param->name,
                                   (int)strcspn(param->choices, "|"), param->choices);
    return line;
}

static void obeys_only_and_leave(void **state)
{
    const mt_pass *pass = *state;
    size_t length = strlen(pass->name);
    bool tried = false;
    for (size_t i = 0; i < MT_COUNT(models); i++) {
        const mt_graph *graph = test_graph(models[i].text);
        tried |= check_line(graph, plain_line(pass));
        for (const char *const *line = models[i].lines; *line; line++) {
            if (strncmp(*line, pass->name, length) != 0 || (*line)[length] != ' ')
                continue;
            if (!check_line(graph, *line))
                fail_msg("`%s` fails, or has no site", *line);
            tried = true;
        }
    }
    if (!tried)
        fail_msg("%s has no site in any model of " __FILE__ "; add a model, or a line with its arguments",
                 pass->name);
}

int main(void)
{
    size_t count = 0;
    while (mt_pass_at(count))
        count++;
    struct CMUnitTest *tests = MT_NEW_ARRAY(test_arena(), struct CMUnitTest, count);
    for (size_t i = 0; i < count; i++)
        tests[i] = (struct CMUnitTest){.name = mt_pass_at(i)->name,
                                       .test_func = obeys_only_and_leave,
                                       .initial_state = (void *)mt_pass_at(i)};
    return _cmocka_run_group_tests("choices", tests, count, NULL, NULL);
}
