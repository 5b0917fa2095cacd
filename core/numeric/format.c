#include "core/numeric/format.h"

#include <strings.h>

#define ROW(...) {__VA_ARGS__},
#define ROWS(group) group(ROW, )

/* clang-format off */
static const mt_format formats[] = {
    ROWS(MT_WIDE_FORMATS)
    ROWS(MT_HALF_FORMATS)
    ROWS(MT_FLOAT8_FORMATS)
    ROWS(MT_TINY_FORMATS)
    ROWS(MT_INTEGER_FORMATS)
    ROWS(MT_BLOCKED_FORMATS)
    {0},
};
/* clang-format on */

const mt_format *mt_format_next(const mt_format *after, unsigned kinds)
{
    for (const mt_format *format = after ? after + 1 : formats; format->name; format++)
        if (format->kind & kinds)
            return format;
    return NULL;
}

const mt_format *mt_format_parse(const char *text)
{
    for (const mt_format *format = formats; format->name; format++)
        if (strcasecmp(format->name, text) == 0)
            return format;
    return mt_format_of(mt_dtype_parse(text), 0, MT_UNKNOWN);
}

const mt_format *mt_format_of(mt_dtype element, uint64_t block, mt_dtype scale)
{
    const mt_format *plain = NULL;
    for (const mt_format *format = formats; format->name; format++) {
        if (format->element == element && format->kind != MT_FORMAT_BLOCKED)
            plain = format;
        else if (format->element == element && format->block == block && format->scale == scale)
            return format;
    }
    return plain;
}
