/* Any bytes as a model. */
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_exercise(data, size, false);
    return 0;
}
