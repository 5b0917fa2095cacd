#include "core/base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void reserve(mt_text *text, size_t more)
{
    if (more < text->capacity - text->length)
        return;
    size_t capacity = (text->length + more + 16) * 2;
    char *chars = mt_arena_alloc(text->arena, capacity, 1);
    if (text->length)
        memcpy(chars, text->chars, text->length);
    text->chars = chars;
    text->capacity = capacity;
}

void mt_text_add_bytes(mt_text *text, const char *chars, size_t length)
{
    reserve(text, length);
    if (length)
        memcpy(text->chars + text->length, chars, length);
    text->length += length;
    text->chars[text->length] = '\0';
}

void mt_text_add(mt_text *text, const char *chars)
{
    mt_text_add_bytes(text, chars, strlen(chars));
}

void mt_text_vprintf(mt_text *text, const char *format, va_list args)
{
    reserve(text, 0);
    va_list first_try;
    va_copy(first_try, args);
    size_t room = text->capacity - text->length;
    int length = vsnprintf(text->chars + text->length, room, format, first_try);
    va_end(first_try);
    if (length < 0)
        mt_unwind(MT_ERR_MEMORY);
    if ((size_t)length >= room) {
        text->chars[text->length] = '\0';
        reserve(text, (size_t)length);
        vsnprintf(text->chars + text->length, (size_t)length + 1, format, args);
    }
    text->length += (size_t)length;
}

void mt_text_printf(mt_text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    mt_text_vprintf(text, format, args);
    va_end(args);
}

const char *mt_text_string(const mt_text *text)
{
    return text->length ? text->chars : "";
}

size_t mt_utf8_decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return bytes[0] ? 1 : 0;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4)
        return 0;
    size_t length = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    uint32_t value = bytes[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3FU);
    }
    if (value < least[length] || value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF))
        return 0;
    *code = value;
    return length;
}

void mt_utf8_encode(uint32_t code, char *out)
{
    static const unsigned char lead[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(lead[more] | code >> (6 * more));
    while (more--)
        *out++ = (char)(0x80 | (code >> (6 * more) & 0x3f));
    *out = '\0';
}

bool mt_char_steers(uint32_t code)
{
    bool is_control = code < ' ' || (code >= 0x7F && code < 0xA0);
    return is_control || code == 0x061C || code == 0x200E || code == 0x200F ||
           (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069) || code == 0xFEFF;
}

/* The length of the character at `text` if a terminal would only draw it, else 0. */
static size_t harmless_length(const char *text)
{
    if (*text >= ' ' && *text <= '~')
        return 1;
    uint32_t code = 0;
    size_t length = mt_utf8_decode(text, &code);
    return mt_char_steers(code) || code == 0xA0 ? 0 : length; /* a no-break space passes for a space */
}

static bool is_harmless(const char *text)
{
    for (size_t length = harmless_length(text); length; length = harmless_length(text))
        text += length;
    return !*text;
}

static void add_escaped(mt_text *out, const char *text, const char *also_escaped)
{
    while (*text) {
        size_t length = harmless_length(text);
        if (strchr(also_escaped, *text))
            mt_text_add(out, "\\");
        if (length)
            mt_text_add_bytes(out, text, length);
        else if (*text == '\n' || *text == '\t')
            mt_text_add(out, *text == '\n' ? "\\n" : "\\t");
        else
            mt_text_printf(out, "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
}

const char *mt_printable(mt_arena *arena, const char *text)
{
    if (is_harmless(text))
        return text;
    mt_text out = {.arena = arena};
    add_escaped(&out, text, "");
    return mt_text_string(&out);
}

const char *mt_quote(mt_arena *arena, const char *word)
{
    if (*word && is_harmless(word) && !strpbrk(word, " '\"") && strcmp(word, "#") != 0)
        return word;
    mt_text out = {.arena = arena};
    mt_text_add(&out, "\"");
    add_escaped(&out, word, "\"\\");
    mt_text_add(&out, "\"");
    return mt_text_string(&out);
}

mt_short_text mt_bytes_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 999.5 && unit + 1 < MT_COUNT(units); unit++)
        size /= 1000;
    mt_short_text text;
    snprintf(text.chars, sizeof text.chars, "%.*f %s", unit && size < 99.95 ? 1 : 0, size, units[unit]);
    return text;
}

mt_short_text mt_number_text(double number)
{
    mt_short_text text;
    double size = fabs(number);
    if (isnan(number)) {
        snprintf(text.chars, sizeof text.chars, "nan");
    } else if (size >= 1000 && size < 1e7) {
        snprintf(text.chars, sizeof text.chars, "%.0f", number);
    } else if (isinf(number) || size == 0 || (size >= 1e-3 && size < 1000)) {
        snprintf(text.chars, sizeof text.chars, "%.4g", number);
    } else {
        snprintf(text.chars, sizeof text.chars, "%.1e", number);
        char *end = strchr(text.chars, 'e');
        long exponent = strtol(end + 1, NULL, 10);
        end -= end[-1] == '0' ? 2 : 0;
        snprintf(end, sizeof text.chars - (size_t)(end - text.chars), "e%ld", exponent);
    }
    return text;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 32;
}

uint64_t mt_hash_text(const char *text)
{
    size_t length = strlen(text);
    uint64_t hash = length, word = 0;
    for (; length >= sizeof word; text += sizeof word, length -= sizeof word) {
        memcpy(&word, text, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; length; length--)
        word = word << 8 | (unsigned char)*text++;
    return mix(mix(hash, word), 0);
}
