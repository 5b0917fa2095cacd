/* The text of a reply. */
#include "tui/commands/reply.h"

#include <string.h>
#include <wchar.h>

enum { LINE_WIDTH = 80, MOST_COLUMNS = 32, WIDEST_PADDED = 64 };

void mt_reply_free(mt_reply *reply)
{
    mt_arena_free(&reply->arena);
    *reply = (mt_reply){0};
}

static void add_line(mt_reply *reply, const char *safe)
{
    reply->text.arena = &reply->arena;
    mt_text_printf(&reply->text, "%s\n", safe);
}

void mt_say(mt_reply *reply, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *line = mt_arena_vprintf(&reply->arena, format, args);
    va_end(args);
    add_line(reply, mt_printable(&reply->arena, line));
}

void mt_say_blank(mt_reply *reply)
{
    add_line(reply, "");
}

/* How much of a paragraph goes on a line of `room` columns. */
static size_t line_length(const char *text, size_t length, size_t room)
{
    if (length <= room || *text == ' ')
        return length;
    size_t end = room;
    while (end && text[end] != ' ')
        end--;
    return end ? end : strcspn(text, " \n");
}

void mt_say_wrapped(mt_reply *reply, unsigned indent, const char *paragraphs)
{
    for (const char *at = paragraphs; *at;) {
        bool preformatted = *at == ' ';
        const char *end = at + strcspn(at, "\n");
        while (at < end) {
            size_t length = line_length(at, (size_t)(end - at), LINE_WIDTH - indent);
            mt_say(reply, "%*s%.*s", (int)indent, "", (int)length, at);
            at += length + strspn(at + length, " ");
        }
        at = end + strspn(end, "\n");
        if (*at && !(preformatted && *at == ' ' && at == end + 1))
            mt_say_blank(reply);
    }
}

/* ---- Tables. A row is kept as its printable cells, with a tab between them. */

MT_PRINTF(2, 0)
static size_t formatted_length(size_t prefix, const char *format, va_list args, mt_arena *arena)
{
    va_list copy;
    va_copy(copy, args);
    const char *part = mt_arena_strndup(arena, format, prefix);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* a leading part of a format that was checked */
    int length = vsnprintf(NULL, 0, part, copy);
#pragma GCC diagnostic pop
    va_end(copy);
    return length < 0 ? 0 : (size_t)length;
}

static size_t count_tabs(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += *text == '\t';
    return count;
}

void mt_table_row(mt_table *table, const char *format, ...)
{
    mt_arena *arena = &table->reply->arena;
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    char *raw = mt_arena_vprintf(arena, format, again), *cell = raw;
    va_end(again);
    bool tabs_in_arguments = count_tabs(raw) != count_tabs(format);
    mt_text row = {.arena = arena};
    for (const char *tab = strchr(format, '\t'); tab; tab = strchr(tab + 1, '\t')) {
        char *end = tabs_in_arguments ? raw + formatted_length((size_t)(tab - format), format, args, arena)
                                      : cell + strcspn(cell, "\t");
        *end = '\0';
        mt_text_add(&row, mt_printable(arena, cell));
        mt_text_add(&row, "\t");
        cell = end + 1;
    }
    va_end(args);
    mt_text_add(&row, mt_printable(arena, cell));
    MT_PUSH(arena, table->rows, mt_text_string(&row));
}

static size_t columns_of(const char *cell, size_t length)
{
    size_t columns = 0;
    for (size_t at = 0; at < length;) {
        uint32_t code = 0;
        size_t bytes = mt_utf8_decode(cell + at, &code);
        int width = code < 0x80 ? 1 : wcwidth((wchar_t)code);
        columns += width < 0 ? 1 : (size_t)width;
        at += bytes ? bytes : 1;
    }
    return columns;
}

/* One very long cell does not push a whole column out. */
static void measure_row(const char *cell, size_t *widths)
{
    for (size_t column = 0; cell && column < MOST_COLUMNS; column++) {
        size_t length = strcspn(cell, "\t"), width = columns_of(cell, length);
        if (width > widths[column] && width <= WIDEST_PADDED)
            widths[column] = width;
        cell = cell[length] ? cell + length + 1 : NULL;
    }
}

static void write_row(const mt_table *table, const char *cell, const size_t *widths)
{
    mt_text *out = &table->reply->text;
    size_t owed = table->indent; /* blanks are written only when something follows them */
    for (size_t column = 0; cell && column < MOST_COLUMNS; column++) {
        size_t length = strcspn(cell, "\t"), width = columns_of(cell, length);
        size_t padding = widths[column] > width ? widths[column] - width : 0;
        bool right = table->right >> column & 1;
        owed += right ? padding : 0;
        if (length) {
            mt_text_printf(out, "%*s%.*s", (int)owed, "", (int)length, cell);
            owed = 0;
        }
        owed += (right ? 0 : padding) + (widths[column] || length ? 2 : 0);
        cell = cell[length] ? cell + length + 1 : NULL;
    }
    mt_text_add(out, "\n");
}

void mt_table_end(mt_table *table)
{
    size_t widths[MOST_COLUMNS] = {0};
    table->reply->text.arena = &table->reply->arena;
    for (size_t i = 0; i < table->rows.count; i++)
        measure_row(table->rows.items[i], widths);
    for (size_t i = 0; i < table->rows.count; i++)
        write_row(table, table->rows.items[i], widths);
    table->rows.count = 0;
}
