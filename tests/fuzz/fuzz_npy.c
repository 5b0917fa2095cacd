/* Any bytes as a .npy file. What is accepted must be readable to its last element. */
#include "core/runtime/arrays.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    mt_arena arena = {0};
    mt_array array;
    mt_error err;
    if (mt_npy_parse(&arena, data, size, &array, &err) == MT_OK) {
        size_t count = array.tensor->count;
        mt_tensor_read(array.tensor, 0, count, MT_F32, MT_NEW_ARRAY(&arena, float, count));
    }
    mt_arena_free(&arena);
    return 0;
}
