/* Building text, and making a model's text safe to show. */
#ifndef MT_BASE_TEXT_H
#define MT_BASE_TEXT_H

#include "core/base/arena.h"

/* A growing string: `mt_text text = {.arena = arena};`. */
typedef struct {
    mt_arena *arena;
    char *chars;
    size_t length, capacity;
} mt_text;

void mt_text_add(mt_text *text, const char *chars);
void mt_text_add_bytes(mt_text *text, const char *chars, size_t length);
void mt_text_printf(mt_text *text, const char *format, ...) MT_PRINTF(2, 3);
void mt_text_vprintf(mt_text *text, const char *format, va_list args) MT_PRINTF(2, 0);

/* The text so far, never NULL; valid until the next addition. */
const char *mt_text_string(const mt_text *text);

/* The length of the valid UTF-8 character at `text`, with its code in *code; 0 if there is none. */
size_t mt_utf8_decode(const char *text, uint32_t *code);

/* Writes the character and a NUL into `out`, which has room for five bytes. */
void mt_utf8_encode(uint32_t code, char *out);

/* Whether a terminal would obey the character, or reorder text for it, instead of drawing it. */
bool mt_char_steers(uint32_t code);

/* `text` as one line that cannot steer a terminal: control and direction characters and invalid UTF-8 become
 * \n, \t or \xHH. Returns `text` itself when nothing needs that. */
const char *mt_printable(mt_arena *arena, const char *text);

/* `word` as the command language reads it back: itself when plain, else in double quotes with escapes. */
const char *mt_quote(mt_arena *arena, const char *word);

/* Short text returned by value, for use inside one printf call: mt_bytes_text(size).chars. */
typedef struct {
    char chars[32];
} mt_short_text;

mt_short_text mt_bytes_text(uint64_t bytes); /* 812 B, 4.7 MB */
mt_short_text mt_number_text(double number); /* 0.125, 65504, 9.8e7, inf */

static inline const char *mt_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

uint64_t mt_hash_text(const char *text);

#endif
