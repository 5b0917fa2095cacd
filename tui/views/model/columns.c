#include "tui/views/model/columns.h"

#include "core/base/text.h"

#include <wchar.h>

uint32_t mt_char_next(const char **text)
{
    uint32_t code = (unsigned char)**text;
    size_t length = code < 0x80 ? 1 : mt_utf8_decode(*text, &code);
    *text += length ? length : 1;
    return length && !mt_char_steers(code) ? code : '?';
}

int mt_char_width(uint32_t code)
{
    int width = code < 0x80 ? 1 : wcwidth((wchar_t)code);
    return width < 0 ? 1 : width;
}

int mt_text_width(const char *text)
{
    int width = 0;
    while (*text && width < 1 << 20)
        width += mt_char_width(mt_char_next(&text));
    return width;
}

size_t mt_text_fit(const char *text, int width)
{
    const char *end = text;
    for (const char *next = text; *next; end = next) {
        width -= mt_char_width(mt_char_next(&next));
        if (width < 0)
            break;
    }
    return (size_t)(end - text);
}
