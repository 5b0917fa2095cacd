/* Feeds a fuzz target every file under the given paths, with any compiler. */
#include "tests/fuzz/target.h"

#include <ftw.h>
#include <sys/stat.h>

static size_t replayed;

static int replay(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)place;
    if (kind != FTW_F)
        return 0;
    fprintf(stderr, "%s\n", path);

    /* No spare byte, so that a sanitizer sees a read past the end. */
    size_t size = (size_t)status->st_size;
    uint8_t *data = malloc(size ? size : 1);
    FILE *file = fopen(path, "rb");
    if (!data || !file || fread(data, 1, size, file) != size)
        fuzz_fault("cannot read", path);
    fclose(file);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
    replayed++;
    return 0;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (nftw(argv[i], replay, 16, 0) != 0)
            fuzz_fault("cannot read", argv[i]);
    printf("replayed %zu inputs\n", replayed);
    return replayed ? EXIT_SUCCESS : EXIT_FAILURE;
}
