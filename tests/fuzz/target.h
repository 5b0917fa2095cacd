/* What a fuzz target defines. libFuzzer calls it, and so does replay.c. It aborts on a fault. */
#ifndef MT_FUZZ_TARGET_H
#define MT_FUZZ_TARGET_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Changes an input in place, and gives its new size. Only `models` has one of its own. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

_Noreturn static inline void fuzz_fault(const char *what, const char *detail)
{
    fprintf(stderr, "fault: %s: %s\n", what, detail);
    abort();
}

#endif
