/* A .npy file is a magic string, a version, the length of a header, a Python dict literal and the elements.
 */
#include "core/runtime/arrays.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { MAX_RANK = 64 }; /* numpy's own limit */

typedef struct {
    char descr[32];
    bool fortran_order, has_shape;
    uint32_t rank;
    int64_t dims[MAX_RANK];
} npy_header;

typedef struct {
    const char *at, *end;
} cursor;

static bool take(cursor *text, const char *token)
{
    while (text->at < text->end && isspace((unsigned char)*text->at))
        text->at++;
    size_t length = strlen(token);
    if ((size_t)(text->end - text->at) < length || memcmp(text->at, token, length) != 0)
        return false;
    text->at += length;
    return true;
}

static bool take_string(cursor *text, char *out, size_t size)
{
    if (!take(text, "'") && !take(text, "\""))
        return false;
    const char *close = memchr(text->at, text->at[-1], (size_t)(text->end - text->at));
    if (!close || (size_t)(close - text->at) >= size)
        return false;
    memcpy(out, text->at, (size_t)(close - text->at));
    out[close - text->at] = '\0';
    text->at = close + 1;
    return true;
}

static bool take_size(cursor *text, int64_t *out)
{
    take(text, "");
    const char *start = text->at;
    for (*out = 0; text->at < text->end && isdigit((unsigned char)*text->at); text->at++)
        if (__builtin_mul_overflow(*out, 10, out) || __builtin_add_overflow(*out, *text->at - '0', out))
            return false;
    if (text->at == start)
        return false;
    take(text, "L"); /* Python 2 */
    return true;
}

static bool take_shape(cursor *text, npy_header *header)
{
    if (!take(text, "("))
        return false;
    header->has_shape = true;
    for (header->rank = 0; !take(text, ")"); take(text, ","))
        if (header->rank == MAX_RANK || !take_size(text, &header->dims[header->rank++]))
            return false;
    return true;
}

static bool take_entry(cursor *text, npy_header *header)
{
    char key[16];
    if (!take_string(text, key, sizeof key) || !take(text, ":"))
        return false;
    if (strcmp(key, "descr") == 0)
        return take_string(text, header->descr, sizeof header->descr);
    if (strcmp(key, "shape") == 0)
        return take_shape(text, header);
    header->fortran_order = take(text, "True");
    return strcmp(key, "fortran_order") == 0 && (header->fortran_order || take(text, "False"));
}

/* Leaves `file` at the first element. */
static mt_status read_header(cursor *file, npy_header *header, mt_error *err)
{
    const uint8_t *bytes = (const uint8_t *)file->at;
    size_t size = (size_t)(file->end - file->at);
    if (size < 12 || memcmp(bytes, "\x93NUMPY", 6) != 0)
        return mt_fail(err, MT_ERR_MODEL, "not a .npy array");
    if (bytes[6] < 1 || bytes[6] > 3)
        return mt_fail(err, MT_ERR_MODEL, ".npy version %d is unknown", bytes[6]);

    size_t start = bytes[6] == 1 ? 10 : 12, length = 0;
    for (size_t i = start; i > 8; i--)
        length = length << 8 | bytes[i - 1];
    if (length > size - start)
        return mt_fail(err, MT_ERR_MODEL, "the .npy header is truncated");

    cursor text = {file->at + start, file->at + start + length};
    bool understood = take(&text, "{");
    for (; understood && !take(&text, "}"); take(&text, ","))
        understood = take_entry(&text, header);
    if (!understood || !header->has_shape || !header->descr[0])
        return mt_fail(err, MT_ERR_MODEL, "the .npy header is damaged, or describes a structured array");
    file->at = text.end;
    return MT_OK;
}

static mt_dtype dtype_of(const char *code)
{
    /* ml_dtypes' arrays are saved as void, but for e5m2. Only bf16 has two bytes. */
    static const struct {
        char code[4];
        mt_dtype dtype;
    } codes[] = {
        {"f2", MT_F16}, {"f4", MT_F32},  {"f8", MT_F64}, {"i1", MT_I8},   {"i2", MT_I16},
        {"i4", MT_I32}, {"i8", MT_I64},  {"u1", MT_U8},  {"u2", MT_U16},  {"u4", MT_U32},
        {"u8", MT_U64}, {"b1", MT_BOOL}, {"V1", MT_U8},  {"V2", MT_BF16}, {"f1", MT_E5M2},
    };
    for (size_t i = 0; i < MT_COUNT(codes); i++)
        if (strcmp(code, codes[i].code) == 0)
            return codes[i].dtype;
    return MT_UNKNOWN;
}

/* A copy of the elements in row-major order and little-endian. */
static const uint8_t *rearranged(mt_arena *arena, const mt_tensor *tensor, bool column_major, bool big_endian)
{
    size_t width = mt_dtype_row(tensor->dtype)->bits / 8;
    uint8_t *out = mt_arena_alloc(arena, tensor->count, width);
    uint64_t strides[MAX_RANK], index[MAX_RANK] = {0}, stride = 1, from = 0;
    for (uint32_t i = 0; i < tensor->rank; i++) {
        uint32_t axis = column_major ? i : tensor->rank - 1 - i;
        strides[axis] = stride;
        stride *= (uint64_t)tensor->dims[axis];
    }
    for (uint64_t to = 0; to < tensor->count; to++) {
        for (size_t byte = 0; byte < width; byte++)
            out[to * width + byte] = tensor->bytes[from * width + (big_endian ? width - 1 - byte : byte)];
        for (uint32_t axis = tensor->rank; axis-- > 0;) {
            from += strides[axis];
            if (++index[axis] < (uint64_t)tensor->dims[axis])
                break;
            from -= index[axis] * strides[axis];
            index[axis] = 0;
        }
    }
    return out;
}

mt_status mt_npy_parse(mt_arena *arena, const void *bytes, size_t size, mt_array *out, mt_error *err)
{
    if (size == 0)
        return mt_fail(err, MT_ERR_MODEL, "the file is empty");
    cursor file = {bytes, (const char *)bytes + size};
    npy_header header = {0};
    MT_TRY(read_header(&file, &header, err));

    const char *code = header.descr + (strchr("<>|=", header.descr[0]) != NULL);
    mt_dtype dtype = dtype_of(code);
    if (dtype == MT_UNKNOWN)
        return mt_fail(err, MT_ERR_MODEL, "it holds %s (numpy type '%s'), not real numbers",
                       code[0] == 'O'                     ? "pickled objects"
                       : code[0] == 'U' || code[0] == 'S' ? "strings"
                                                          : "something else",
                       header.descr);

    mt_tensor *tensor = mt_tensor_new(arena, dtype, header.rank, header.dims);
    uint64_t needed, present = (uint64_t)(file.end - file.at);
    if (tensor->problem || !mt_dtype_bytes(dtype, tensor->count, &needed))
        return mt_fail(err, MT_ERR_MODEL, "its shape is too large");
    if (needed > present)
        return mt_fail(err, MT_ERR_MODEL,
                       "it is truncated: %" PRIu64 " bytes of data where its shape needs %" PRIu64, present,
                       needed);

    tensor->storage = MT_STORED_PACKED;
    tensor->bytes = (const uint8_t *)file.at;
    tensor->size = (size_t)needed;
    if (header.fortran_order || header.descr[0] == '>')
        tensor->bytes = rearranged(arena, tensor, header.fortran_order, header.descr[0] == '>');
    *out = (mt_array){.name = "", .tensor = tensor, .untyped = strcmp(code, "V1") == 0};
    return MT_OK;
}
