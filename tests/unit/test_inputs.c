/* The roles of inputs, and saved results. tests/oracle/test_inputs.py has what a command shows. */
#include "core/runtime/arrays.h"
#include "passes/measure/inputs/roles.h"
#include "tests/unit/support/support.h"

#include <string.h>

/* numpy.uint16([0x4040, 0xbf80]), as Polygraphy encodes it: the bf16 bits of 3 and -1. */
static const char bits[] =
    "k05VTVBZAQB2AHsnZGVzY3InOiAnPHUyJywgJ2ZvcnRyYW5fb3JkZXInOiBGYWxzZSwgJ3NoYXBlJzogKDIsKSwgfSAgICAg"
    "ICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIApAQIC/";

static mt_input_role role(const mt_graph *graph, const char *name)
{
    return mt_role_of(graph, test_value(graph, name));
}

static void a_mask_goes_with_its_own_tokens(void **state)
{
    const mt_graph *graph =
        test_graph("input input_ids i64[b,n]; input attention_mask i64[b,n]\n"
                   "input decoder_input_ids i64[b,m]; input decoder_attention_mask i64[b,m]\n"
                   "input attention_mask_4d f32[b,1,m,m]; y = Neg(input_ids); output y");
    assert_string_equal(mt_token_input(graph)->name, "decoder_input_ids");
    assert_int_equal(role(graph, "attention_mask"), MT_ROLE_OTHER_MASK);
    assert_int_equal(role(graph, "decoder_attention_mask"), MT_ROLE_MASK);
    assert_int_equal(role(graph, "attention_mask_4d"), MT_ROLE_DATA);
}

static void a_cache_has_an_output_and_an_axis(void **state)
{
    const mt_graph *graph =
        test_graph("input past_0 f32[2,batch,4,seq,width]; input past_values f32[batch,n]\n"
                   "input past_key_values.0.encoder.key f32[batch,4,n,8]\n"
                   "present_0 = Neg(past_0); output present_0");
    const mt_value *cache = test_value(graph, "past_0");
    assert_int_equal(mt_role_of(graph, cache), MT_ROLE_CACHE);
    assert_string_equal(mt_cache_output(graph, cache)->name, "present_0");
    assert_int_equal(mt_cache_axis(cache), 3);
    assert_int_equal(role(graph, "past_values"), MT_ROLE_DATA);
    assert_int_equal(role(graph, "past_key_values.0.encoder.key"), MT_ROLE_CROSS_CACHE);
}

static const char *results_file(const char *name)
{
    const char *array = mt_arena_printf(test_arena(), "{\"values\": {\"array\": \"%s\"}}", bits);
    const char *run = mt_arena_printf(
        test_arena(), "{\"outputs\": {\"%s\": %s, \"other\": 0}, \"runner_name\": \"\"}", name, array);
    const char *text =
        mt_arena_printf(test_arena(), "{\"lst\": [[\"trt\", [%s, %s]], [\"onnxrt\", []]]}", run, run);
    return test_write_file("results.json", text, strlen(text));
}

static void results_are_read_by_name_or_position(void **state)
{
    const mt_graph *graph = test_graph("input x bf16[2]; inner = Neg(x); y = Abs(inner); output y");
    static const char *const names[][2] = {{"inner", "inner"}, {"arr_0", "y"}};
    mt_samples samples;
    const char *note;
    mt_error err;
    for (size_t i = 0; i < MT_COUNT(names); i++) {
        assert_int_equal(
            mt_results_read(test_arena(), results_file(names[i][0]), graph, &samples, &note, &err), MT_OK);
        assert_int_equal(samples.count, 2);
        const mt_tensor *tensor = mt_sample_array(&samples.items[1], names[i][1])->tensor;
        assert_true(mt_tensor_at(tensor, 0) == 3 && mt_tensor_at(tensor, 1) == -1);
        assert_null(mt_sample_array(&samples.items[1], "other")->tensor);
        assert_contains(note, "the first counts, 'trt'");
    }
    assert_int_equal(mt_results_read(test_arena(), results_file("logits"), graph, &samples, &note, &err),
                     MT_ERR_USAGE);
    assert_contains(err.message, "such as 'y'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mask_goes_with_its_own_tokens),
        cmocka_unit_test(a_cache_has_an_output_and_an_axis),
        cmocka_unit_test(results_are_read_by_name_or_position),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
