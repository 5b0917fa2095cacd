/* Findings follow what a graph computes: an operator that only hands a value on changes none, on any edge. */
#include "tests/unit/support/support.h"

#include "passes/hazards/hazards.h"

#include <string.h>

#define X "input x f32[1,4,2,2]; $a = Abs(x); "
#define END "; t = Tanh(y); u = Relu(t); output u"

/* A $ marks the definition of each value whose edge is tried. `rule` is NULL where all must stay quiet. */
static const struct {
    const char *rule, *model;
} fixtures[] = {
    {"weight-overflow", X "weight $w f32[1,4,2,2] 1 9e7; $p = Mul(a, w); y = Log(p)" END},
    {"weight-underflow", X "weight $w f32[1,4,2,2] 1e-9 2e-9; $p = Mul(a, w); y = Neg(p)" END},
    {"mask-overflow", X "weight $m f32[1,1,1,1] -1e9; $p = Mul(a, m); $s = Add(p, x); y = Softmax(s)" END},
    {"epsilon-lost", X "weight $e f32[1,1,1,1] 1e-12; $p = Add(a, e); $r = Sqrt(p); y = Div(x, r)" END},
    {"epsilon-lost", X "weight $top f32[1,1,1,1] 0.99999; weight $one f32[1,1,1,1] 1; $p = Sigmoid(a); "
                       "$c = Min(p, top); $d = Sub(one, c); y = Log(d)" END},
    {"epsilon-lost", X "weight $e f32[1,1,1,1] 1e-4; weight one f32[1,1,1,1] 1; top = Sub(one, e); "
                       "p = Sigmoid(a); c = Min(p, top); y = Atanh(c)" END},
    {"square-overflow", X "$p = Mul(a, a); $m = ReduceMean(p); $r = Sqrt(m); y = Div(x, r)" END},
    {"square-overflow",
     X "weight $two f32[1,1,1,1] 2; $p = Pow(a, two); $m = ReduceMean(p); y = Sqrt(m)" END},
    {NULL, X "$h = Tanh(a); $p = Mul(h, h); $m = ReduceMean(p); y = Sqrt(m)" END},
    {"index-precision",
     "input i i64[1,4,2,2]; $f = Cast(i) to=f32; weight $k f32[1,1,1,1] 0.3; $p = Mul(f, k); "
     "y = Cos(p)" END},
    {NULL, X "weight $k f32[1,1,1,1] 0.3; $p = Mul(a, k); y = Cos(p)" END},
    {"angle-precision", X "weight axis i64[] 3; $s = CumSum(a, axis); $p = Neg(s); y = Sin(p)" END},
    {"angle-precision", X "$b = Neg(x); $q = Div(a, b); y = Atan(q)" END},
    {"integer-overflow",
     "input i u8[1,4,2,2]; weight w u8[2,2] 1; weight k f32[] 0.5; $s = MatMulInteger(i, w); "
     "$f = Cast(s) to=f32; y = Mul(f, k)" END},
    {"scale-precision", "input i i8[4,2]; weight $s f32[4] 1e-6; y = DequantizeLinear(i, s) axis=0" END},
};

/* Each makes "out" from "in", and keeps its numbers and, for one of rank 4, its shape. */
static const struct {
    const char *text;
    int32_t rank; /* that it needs, or 0 */
} movers[] = {
    {"out = Identity(in)"},
    {"out = Dropout(in)"},
    {"out = CastLike(in, in)"},
    {"dims = Shape(in); out = Reshape(in, dims)"},
    {"weight once i64[1] 1; out = Expand(in, once)"},
    {"weight first i64[1] 0; wide = Unsqueeze(in, first); out = Squeeze(wide, first)"},
    {"turned = Transpose(in); out = Transpose(turned)"},
    {"weight from i64[1] 0; weight to i64[1] 99; out = Slice(in, from, to)"},
    {"part = Split(in) num_outputs=1; out = Concat(part) axis=0"},
    {"weight always bool[] 1; out = Where(always, in, in)"},
    {"weight ones i64[4] 1; out = Tile(in, ones)", 4},
    {"weight nothing i64[8] 0; out = Pad(in, nothing)", 4},
    {"weight row i64[1] 0; out = Gather(in, row)", 4},
    {"deep = SpaceToDepth(in) blocksize=1; out = DepthToSpace(deep) blocksize=1", 4},
    {"input which bool[]; out = If(which) then_branch={ left = Identity(in); output left } "
     "else_branch={ right = Identity(in); output right }"},
    {"input trips i64[]; out = Loop(trips, _, in) body={ input trip i64[]; input go bool[]; input carried; "
     "next = Identity(carried); output go; output next }"},
    {"out = local.Pass(in)"},
};

static void add_renamed(mt_text *text, const char *mover, const char *name)
{
    for (const char *at = mover; *at;) {
        size_t length = strspn(at, "abcdefghijklmnopqrstuvwxyz_");
        if (length == 2 && strncmp(at, "in", 2) == 0)
            mt_text_printf(text, "%s_before", name);
        else if (length == 3 && strncmp(at, "out", 3) == 0)
            mt_text_add(text, name);
        else
            mt_text_add_bytes(text, at, length ? length : 1);
        at += length ? length : 1;
    }
}

/* The model with the mover after the definition at `mark`, which may be NULL. */
static const char *with_mover(const char *model, const char *mark, const char *mover)
{
    mt_text text = {.arena = test_arena()};
    mt_text_add(&text, "opset 21; opset local 1; ");
    const char *name = NULL;
    for (const char *at = model; *at; at++) {
        if (at == mark) {
            name = mt_arena_strndup(test_arena(), at + 1, strcspn(at + 1, " "));
            mt_text_printf(&text, "%s_before", name);
            at += strlen(name);
        } else if (*at == ';' && name) {
            mt_text_add(&text, "; ");
            add_renamed(&text, mover, name);
            mt_text_add(&text, ";");
            name = NULL;
        } else if (*at != '$') {
            mt_text_add_bytes(&text, at, 1);
        }
    }
    if (strstr(mover, "local."))
        mt_text_add(&text, "; function local.Pass { input given; back = Identity(given); output back }");
    return mt_text_string(&text);
}

static const char *rules_of(const char *model)
{
    const mt_findings *findings = test_check(test_graph(model), MT_F16);
    mt_text rules = {.arena = test_arena()};
    for (size_t i = 0; i < findings->list.count; i++)
        if (findings->list.items[i].severity != MT_NOTE && /* a mover may itself lack a kernel */
            strcmp(findings->list.items[i].rule->id, "will-not-load") != 0)
            mt_text_printf(&rules, "%s%s", rules.length ? " " : "", findings->list.items[i].rule->id);
    return mt_text_string(&rules);
}

static void no_mover_changes_a_finding(void **state)
{
    size_t failures = 0;
    for (size_t f = 0; f < MT_COUNT(fixtures); f++) {
        const char *model = fixtures[f].model, *wanted = fixtures[f].rule ? fixtures[f].rule : "";
        assert_string_equal(rules_of(with_mover(model, NULL, "")), wanted);
        const mt_graph *plain = test_graph(with_mover(model, NULL, ""));
        for (const char *mark = strchr(model, '$'); mark; mark = strchr(mark + 1, '$')) {
            const mt_value *edge =
                test_value(plain, mt_arena_strndup(test_arena(), mark + 1, strcspn(mark + 1, " ")));
            for (size_t m = 0; m < MT_COUNT(movers); m++) {
                bool takes_it = mt_compute_type_of(edge) || !strstr(movers[m].text, "Dropout");
                if (!takes_it || (movers[m].rank && movers[m].rank != mt_type_rank(edge->type)))
                    continue;
                const char *found = rules_of(with_mover(model, mark, movers[m].text));
                if (strcmp(found, wanted) != 0 && ++failures)
                    print_error("'%s' for '%s' in fixture %zu, with '%s' through %s\n", found, wanted, f,
                                edge->name, movers[m].text);
            }
        }
    }
    assert_int_equal(failures, 0);
}

static void what_is_reported_is_what_convert_keeps(void **state)
{
    for (size_t f = 0; f < MT_COUNT(fixtures); f++) {
        const mt_graph *graph = test_graph(with_mover(fixtures[f].model, NULL, ""));
        assert_int_equal(test_plan(graph, "convert --to f16")->skipped.count > 0, fixtures[f].rule != NULL);
        const mt_findings *after = test_check(test_plan(graph, "convert --to f16")->result, MT_F16);
        assert_int_equal(after->counts[MT_ERROR] + after->counts[MT_WARNING], 0);
    }
}

static void every_kind_of_hazard_has_a_rule(void **state)
{
    for (mt_hazard_kind kind = 0; kind < MT_HAZARD_KIND_COUNT; kind++) {
        const mt_rule *rule;
        mt_error err;
        assert_int_equal(mt_rule_find(mt_hazard_rule(kind), &rule, &err), MT_OK);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_mover_changes_a_finding),
        cmocka_unit_test(what_is_reported_is_what_convert_keeps),
        cmocka_unit_test(every_kind_of_hazard_has_a_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
