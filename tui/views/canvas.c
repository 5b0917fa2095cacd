#include "tui/views/canvas.h"

#include <curses.h>
#include <langinfo.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    short any, dark, light; /* of 256 colours; `any` reads on both backgrounds */
    short basic;            /* of 8; never black, white or blue, which vanish on one or the other */
} ink;

static const ink inks[MT_INK_COUNT] = {
    [MT_PLAIN] = {-1, -1, -1, -1},
    [MT_DIM] = {244, 246, 242, -1},
    [MT_LINE] = {242, 240, 249, -1},
    [MT_ACCENT] = {32, 117, 25, COLOR_CYAN},
    [MT_BAD] = {196, 203, 160, COLOR_RED},
    [MT_RISKY] = {172, 221, 130, COLOR_YELLOW},
    [MT_GOOD] = {34, 114, 28, COLOR_GREEN},
    [MT_INK_F64] = {99, 141, 55, COLOR_CYAN},
    [MT_INK_F32] = {33, 75, 26, COLOR_CYAN},
    [MT_INK_F16] = {35, 78, 29, COLOR_GREEN},
    [MT_INK_BF16] = {166, 215, 166, COLOR_YELLOW},
    [MT_INK_E4M3] = {170, 213, 127, COLOR_MAGENTA},
    [MT_INK_E5M2] = {135, 147, 92, COLOR_MAGENTA},
    [MT_INK_TINY_FLOAT] = {168, 211, 125, COLOR_MAGENTA},
    [MT_INK_INTEGER] = {101, 144, 94, -1},
};

enum { DARK_GROUND = 237, DARK_TEXT = 255, LIGHT_GROUND = 254, LIGHT_TEXT = 232 };

/* From black through purple and orange to pale yellow; then what is not finite, the cursor, and the ground.
 */
static const short shade_colours[MT_SHADE_NONE + 1] = {16,  17,  54,  90, 126, 161, 202,
                                                       208, 220, 229, 45, 46,  -1};
static const char shade_chars[] = " .:-=+*%#@!X ";
enum { FIRST_SHADE_PAIR = 1 + 2 * MT_INK_COUNT };

/* Each glyph in the first string is drawn as the character under it where the locale is not UTF-8. */
static const char glyphs[] = "─━│┃╵╹╯┛╰┗┴┻┤┫├┣┼╋┬└┘╭●○◉◆◇■▸▾✗▲·…↑↓↕←→›✓▁▂▃▄▅▆▇█░▌≈±";
static const char stand_ins[] = "-=|#''''``++++++++-[],*o@><#>vx!.~^v:<>>+__..::##.|~~";

static struct {
    bool ascii, shaded;
    attr_t styles[2][MT_INK_COUNT]; /* by whether the line is selected */
} canvas;

static short shade_pair(int upper, int lower)
{
    return (short)(FIRST_SHADE_PAIR + upper * (MT_SHADE_NONE + 1) + lower);
}

static void use_no_colours(void)
{
    canvas.shaded = false;
    for (int style = 0; style < MT_INK_COUNT; style++) {
        canvas.styles[false][style] = style == MT_BAD || style == MT_ACCENT ? A_BOLD : A_NORMAL;
        canvas.styles[true][style] = A_REVERSE;
    }
}

/* The selected line brings its own ground, so it reads the same on any background. */
static void use_256_colours(mt_theme theme)
{
    bool light = theme == MT_THEME_LIGHT;
    for (int style = 0; style < MT_INK_COUNT; style++) {
        const ink *row = &inks[style];
        int on_ground = style == MT_PLAIN ? (light ? LIGHT_TEXT : DARK_TEXT) : light ? row->light : row->dark;
        int usual = light ? row->light : theme == MT_THEME_DARK ? row->dark : row->any;
        init_pair((short)(1 + style), (short)usual, -1);
        init_pair((short)(1 + MT_INK_COUNT + style), (short)on_ground, light ? LIGHT_GROUND : DARK_GROUND);
        canvas.styles[false][style] = COLOR_PAIR(1 + style);
        canvas.styles[true][style] = COLOR_PAIR(1 + MT_INK_COUNT + style);
    }
    for (int upper = 0; upper < MT_SHADE_NONE; upper++)
        for (int lower = 0; lower <= MT_SHADE_NONE; lower++)
            init_pair(shade_pair(upper, lower), shade_colours[upper], shade_colours[lower]);
    canvas.shaded = true;
}

/* Some terminals tell their colours in COLORFGBG, as "15;0". */
static mt_theme guessed_theme(void)
{
    const char *colours = getenv("COLORFGBG"), *ground = colours ? strrchr(colours, ';') : NULL;
    if (ground && strcmp(ground, ";0") == 0)
        return MT_THEME_DARK;
    return ground && (strcmp(ground, ";15") == 0 || strcmp(ground, ";7") == 0) ? MT_THEME_LIGHT
                                                                               : MT_THEME_AUTO;
}

void mt_canvas_use_theme(mt_theme theme)
{
    use_no_colours();
    const char *no_color = getenv("NO_COLOR");
    if (theme == MT_THEME_NONE || (no_color && *no_color) || !has_colors())
        return;
    if (start_color() == ERR || use_default_colors() == ERR)
        return;
    if (COLORS >= 256 && theme != MT_THEME_BASIC) {
        use_256_colours(theme == MT_THEME_AUTO ? guessed_theme() : theme);
        return;
    }
    for (int style = 0; style < MT_INK_COUNT; style++) {
        init_pair((short)(1 + style), inks[style].basic, -1);
        canvas.styles[false][style] = COLOR_PAIR(1 + style);
    }
}

const char *mt_arrow(void)
{
    return canvas.ascii ? "->" : "→";
}

void mt_canvas_use_ascii(bool ascii)
{
    canvas.ascii = ascii || strcmp(nl_langinfo(CODESET), "UTF-8") != 0;
}

void mt_canvas_open(void)
{
    mt_canvas_use_theme(MT_THEME_AUTO);
    mt_canvas_use_ascii(false);
}

mt_style mt_dtype_style(mt_dtype dtype)
{
    static const mt_style floats[MT_DTYPE_COUNT] = {
        [MT_F64] = MT_INK_F64,   [MT_F32] = MT_INK_F32,       [MT_F16] = MT_INK_F16,
        [MT_BF16] = MT_INK_BF16, [MT_E4M3FN] = MT_INK_E4M3,   [MT_E4M3FNUZ] = MT_INK_E4M3,
        [MT_E5M2] = MT_INK_E5M2, [MT_E5M2FNUZ] = MT_INK_E5M2, [MT_UNKNOWN] = MT_DIM,
    };
    return floats[dtype] ? floats[dtype] : mt_dtype_is_float(dtype) ? MT_INK_TINY_FLOAT : MT_INK_INTEGER;
}

mt_style mt_severity_style(mt_severity severity)
{
    return severity == MT_ERROR ? MT_BAD : severity == MT_WARNING ? MT_RISKY : MT_DIM;
}

const char *mt_severity_glyph(mt_severity severity)
{
    return severity == MT_ERROR ? "✗" : severity == MT_WARNING ? "▲" : "·";
}

/* ---- Boxes */

mt_box mt_canvas_box(void)
{
    return (mt_box){0, 0, LINES, COLS};
}

void mt_canvas_clear(mt_box box)
{
    attrset(A_NORMAL);
    for (int line = 0; line < box.height; line++)
        mvhline(box.y + line, box.x, ' ', box.width);
}

void mt_canvas_show(int y, int x)
{
    curs_set(y >= 0);
    move(y >= 0 ? y : LINES - 1, y >= 0 && x < COLS ? x : COLS - 1);
    refresh();
}

mt_box mt_box_take_top(mt_box *box, int height)
{
    mt_box taken = *box;
    taken.height = height < 0 ? 0 : height < box->height ? height : box->height;
    box->y += taken.height;
    box->height -= taken.height;
    return taken;
}

mt_box mt_box_take_bottom(mt_box *box, int height)
{
    mt_box rest = mt_box_take_top(box, box->height - height), taken = *box;
    *box = rest;
    return taken;
}

mt_pen mt_box_rule(mt_box *box)
{
    mt_pen rule = mt_pen_at(mt_box_take_top(box, 1), 0), title = rule;
    mt_put_repeated(&rule, MT_LINE, "─", box->width);
    title.x++;
    title.end--;
    return title;
}

void mt_box_title(mt_box *box, const char *title)
{
    mt_pen pen = mt_box_rule(box);
    mt_putf(&pen, MT_BOLD, " %s ", title);
}

/* ---- Pens */

mt_pen mt_pen_at(mt_box box, int line)
{
    return (mt_pen){line >= 0 && line < box.height ? box.y + line : -1, box.x, box.x + box.width, false};
}

mt_pen mt_pen_row(mt_box box, int line, bool selected)
{
    mt_pen pen = mt_pen_at(box, line);
    pen.selected = selected;
    mt_pen ground = pen;
    if (selected)
        mt_put_repeated(&ground, MT_PLAIN, " ", box.width);
    return pen;
}

int mt_pen_room(const mt_pen *pen)
{
    return pen->end > pen->x ? pen->end - pen->x : 0;
}

static char stand_in(uint32_t code)
{
    const char *ascii = stand_ins;
    for (const char *glyph = glyphs; *glyph && *ascii; ascii++) {
        uint32_t known = 0;
        glyph += mt_utf8_decode(glyph, &known);
        if (known == code)
            return *ascii;
    }
    return '?';
}

static void put_char(mt_pen *pen, uint32_t code)
{
    int width = mt_char_width(code);
    if (pen->y >= 0 && pen->x + width <= COLS && move(pen->y, pen->x) != ERR) {
        if (code < 0x80)
            addch(code);
        else if (!canvas.ascii)
            addnwstr(&(wchar_t){(wchar_t)code}, 1);
        else
            for (int i = 0; i < width; i++)
                addch((chtype)stand_in(code));
    }
    pen->x += width;
}

static void put_bytes(mt_pen *pen, mt_style style, const char *text, size_t length)
{
    attrset(canvas.styles[pen->selected][style & 0xff] | (style & MT_BOLD ? A_BOLD : 0) |
            (style & MT_UNDERLINED ? A_UNDERLINE : 0));
    for (const char *end = text + length; text < end;)
        put_char(pen, mt_char_next(&text));
}

void mt_put(mt_pen *pen, mt_style style, const char *text)
{
    int room = mt_pen_room(pen);
    size_t length = mt_text_fit(text, room);
    if (!text[length]) {
        put_bytes(pen, style, text, length);
    } else if (room) {
        put_bytes(pen, style, text, mt_text_fit(text, room - 1));
        put_char(pen, 0x2026);
        pen->x = pen->end;
    }
}

void mt_putf(mt_pen *pen, mt_style style, const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    mt_put(pen, style, text);
}

void mt_put_repeated(mt_pen *pen, mt_style style, const char *glyph, int count)
{
    for (; count > 0 && mt_pen_room(pen); count--)
        put_bytes(pen, style, glyph, strlen(glyph));
}

bool mt_canvas_has_shades(void)
{
    return canvas.shaded && !canvas.ascii;
}

void mt_put_shades(mt_pen *pen, int upper, int lower)
{
    if (!mt_pen_room(pen))
        return;
    bool shades = mt_canvas_has_shades();
    attrset(shades ? COLOR_PAIR(shade_pair(upper, lower)) : upper == MT_SHADE_CURSOR ? A_REVERSE : A_NORMAL);
    put_char(pen, shades ? 0x2580 : (uint32_t)shade_chars[upper]);
}

mt_pen mt_pen_column(mt_pen *pen, int width)
{
    mt_pen column = *pen;
    column.end = pen->x + width < pen->end ? pen->x + width : pen->end;
    pen->x += width > 0 ? width + 1 : 0;
    return column;
}

void mt_put_left(mt_pen *pen, int width, mt_style style, const char *text)
{
    mt_pen column = mt_pen_column(pen, width);
    mt_put(&column, style, text);
}

void mt_put_right(mt_pen *pen, int width, mt_style style, const char *text)
{
    mt_pen column = mt_pen_column(pen, width);
    int spare = width - mt_text_width(text);
    column.x += spare > 0 ? spare : 0;
    mt_put(&column, style, text);
}

/* ---- Pages */

mt_pen *mt_page_line(mt_page *page)
{
    page->pen = mt_pen_at(page->box, page->line++ - page->scroll);
    return &page->pen;
}

void mt_page_heading(mt_page *page, const char *title)
{
    if (page->line)
        mt_page_line(page);
    mt_put(mt_page_line(page), MT_BOLD, title);
}

/* How much of `text` goes on a line that has room for `fit` bytes: up to a newline, a space, or in a long
 * name a slash. 0 when its first word is better begun on the next line. */
static size_t line_length(const char *text, size_t fit, bool fresh_line, int fresh_room)
{
    const char *newline = memchr(text, '\n', fit);
    if (newline)
        return (size_t)(newline - text);
    if (!text[fit] || text[fit] == '\n')
        return fit;
    for (size_t at = fit; at > 0; at--)
        if (text[at] == ' ')
            return at;
    if (!fresh_line && strcspn(text, " \n") <= mt_text_fit(text, fresh_room))
        return 0;
    for (size_t at = fit; at > fit / 2; at--)
        if (text[at - 1] == '/' || text[at - 1] == ',')
            return at;
    return fit;
}

void mt_page_wrap(mt_page *page, mt_style style, int indent, const char *text)
{
    int fresh_room = page->box.width - indent;
    while (*text && fresh_room >= 2) {
        size_t fit = mt_text_fit(text, mt_pen_room(&page->pen));
        size_t length = line_length(text, fit, page->pen.x <= page->box.x + indent, fresh_room);
        put_bytes(&page->pen, style, text, length);
        text += length;
        if (!*text)
            break;
        text += *text == '\n' ? 1 : strspn(text, " ");
        mt_page_line(page)->x += indent;
    }
}
