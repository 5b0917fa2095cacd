#include "core/runtime/arrays.h"
#include "tests/unit/support/support.h"

#include <string.h>

static mt_string npy(const char *header, const void *data, size_t size)
{
    mt_text file = {.arena = test_arena()};
    const char start[] = {(char)0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, (char)strlen(header), 0};
    mt_text_add_bytes(&file, start, sizeof start);
    mt_text_add(&file, header);
    mt_text_add_bytes(&file, data, size);
    return (mt_string){file.chars, file.length};
}

static const mt_tensor *parsed(mt_string file)
{
    mt_array array;
    mt_error err;
    assert_int_equal(mt_npy_parse(test_arena(), file.chars, file.length, &array, &err), MT_OK);
    return array.tensor;
}

static const char *refusal(mt_string file)
{
    mt_array array;
    mt_error err;
    assert_int_equal(mt_npy_parse(test_arena(), file.chars, file.length, &array, &err), MT_ERR_MODEL);
    return mt_arena_strdup(test_arena(), err.message);
}

static void a_plain_array_is_read_in_place(void **state)
{
    mt_string file = npy("{'descr': '|u1', 'fortran_order': False, 'shape': (3,), }\n", "\1\2\3", 3);
    const mt_tensor *tensor = parsed(file);
    assert_int_equal(tensor->dtype, MT_U8);
    assert_int_equal(tensor->rank, 1);
    assert_ptr_equal(tensor->bytes, file.chars + file.length - 3);
}

static void column_major_and_big_endian_are_undone(void **state)
{
    const mt_tensor *tensor = parsed(npy("{\"shape\": (2L, 3L), \"fortran_order\": True, \"descr\": \">i2\"}",
                                         "\1\0\1\3\1\1\1\4\1\2\1\5", 12));
    for (uint64_t i = 0; i < 6; i++)
        assert_int_equal(mt_tensor_int_at(tensor, i), 256 + i);
}

static void scalars_and_empty_arrays_have_their_shapes(void **state)
{
    assert_int_equal(parsed(npy("{'descr': '|i1', 'shape': ()}", "\7", 1))->count, 1);
    assert_int_equal(parsed(npy("{'descr': '>f8', 'fortran_order': True, 'shape': (4, 0)}", "", 0))->count,
                     0);
}

static void each_fault_is_named(void **state)
{
    assert_contains(refusal(npy("{'descr': '<f4', 'shape': (2,)}", "1234", 4)), "truncated");
    assert_contains(refusal(npy("{'descr': '|O', 'shape': (1,)}", "", 0)), "pickled");
    assert_contains(refusal(npy("{'descr': '<U3', 'shape': (1,)}", "", 0)), "strings");
    assert_contains(refusal(npy("{'descr': [('a', '<f4')], 'shape': (1,)}", "", 0)), "structured");
    assert_contains(refusal(npy("{'descr': '<f4', 'shape': (-1,)}", "", 0)), "damaged");
    assert_contains(refusal(npy("{'descr': '<f4', 'shape': (4294967296, 4294967296)}", "", 0)), "too large");
}

static void no_prefix_of_a_file_is_accepted(void **state)
{
    mt_string file = npy("{'descr': '<i2', 'fortran_order': False, 'shape': (2,)}", "1234", 4);
    for (size_t length = 0; length < file.length; length++)
        refusal((mt_string){file.chars, length});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plain_array_is_read_in_place),
        cmocka_unit_test(column_major_and_big_endian_are_undone),
        cmocka_unit_test(scalars_and_empty_arrays_have_their_shapes),
        cmocka_unit_test(each_fault_is_named),
        cmocka_unit_test(no_prefix_of_a_file_is_accepted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
