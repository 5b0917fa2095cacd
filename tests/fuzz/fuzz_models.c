/* Valid models, which mutate.c varies: no pass may spoil one. */
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_exercise(data, size, true);
    return 0;
}
