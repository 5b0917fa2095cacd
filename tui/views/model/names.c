#include "tui/views/model/names.h"

#include "core/graph/query.h"
#include "core/onnx/metadata.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_PARTS = 24, USEFUL_STUB = 4, MOST_OTHERS = 256 };

const char *mt_scoped_name(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    const char *name = mt_display_name(graph, node);
    char module[MT_MODULE_PATH_SIZE];
    if (strchr(name, '/') || !mt_node_module(node, module))
        return name;
    return mt_arena_printf(arena, "%s%s", module, name);
}

/* Keeps more of the end, where names usually differ. */
static const char *cut_middle(mt_arena *arena, const char *text, int width)
{
    if (width < 1)
        return "";
    if (mt_text_width(text) <= width)
        return text;
    int head = strncmp(text, "…", strlen("…")) == 0 ? 0 : (width - 1) / 3;
    const char *tail = text;
    for (int over = mt_text_width(text) - (width - 1 - head); over > 0 && *tail;)
        over -= mt_char_width(mt_char_next(&tail));
    return mt_arena_printf(arena, "%.*s…%.*s", (int)mt_text_fit(text, head), text,
                           (int)mt_text_fit(tail, width - 1 - head), tail);
}

typedef struct {
    const char *text; /* with the separator that ends it */
    size_t sharers;
    bool dropped;
} name_part;

static const char *separators_of(const char *name)
{
    return *name && strchr(name + 1, '/') ? "/" : "._";
}

static size_t part_length(const char *rest, const char *separators, size_t index)
{
    size_t length = index + 1 < MOST_PARTS ? 1 + strcspn(rest + 1, separators) : strlen(rest);
    return length + (rest[length] != '\0');
}

static size_t split(mt_arena *arena, const char *name, name_part *parts)
{
    const char *separators = separators_of(name);
    size_t count = 0;
    for (size_t length; *name; name += length) {
        length = part_length(name, separators, count);
        parts[count++] = (name_part){.text = mt_arena_strndup(arena, name, length)};
    }
    return count;
}

/* A bit for each part that `other` lacks: in the same place, if it has as many. */
static uint32_t differences(const name_part *parts, size_t count, const char *other)
{
    const char *separators = separators_of(other);
    uint32_t in_place = 0, anywhere = 0;
    size_t index = 0;
    for (size_t length; *other; other += length, index++) {
        length = part_length(other, separators, index);
        for (size_t i = 0; i < count; i++)
            if (*parts[i].text == *other && strncmp(parts[i].text, other, length) == 0 &&
                !parts[i].text[length]) {
                anywhere |= 1u << i;
                in_place |= (uint32_t)(i == index) << i;
            }
    }
    return ~(index == count ? in_place : anywhere) & ((1u << count) - 1);
}

/* The part that can best be spared. A number is the likeliest difference from names that are out of sight. */
static name_part *next_to_go(name_part *parts, size_t count, const uint32_t *differ, size_t others,
                             bool *is_needed)
{
    uint32_t kept = 0, needed = 0;
    for (size_t i = 0; i < count; i++)
        kept |= (uint32_t)!parts[i].dropped << i;
    for (size_t other = 0; other < others; other++)
        if (__builtin_popcount(differ[other] & kept) == 1)
            needed |= differ[other] & kept;
    size_t best = 0, most = 0;
    for (size_t i = 0; i + 1 < count; i++) {
        size_t spare = 1 + (needed >> i & 1 ? 0 : 2 * others + 2) + 2 * parts[i].sharers +
                       !strpbrk(parts[i].text, "0123456789");
        if (!parts[i].dropped && spare > most) {
            best = i;
            most = spare;
        }
    }
    *is_needed = needed >> best & 1;
    return &parts[best];
}

static const char *join(mt_arena *arena, const name_part *parts, size_t count)
{
    mt_text text = {.arena = arena};
    for (size_t i = 0; i < count; i++) {
        if (!parts[i].dropped)
            mt_text_add(&text, parts[i].text);
        else if (!parts[i + 1].dropped) /* the last part is never dropped */
            mt_text_printf(&text, "…%s", strchr(parts[i].text, '\0') - 1);
    }
    return mt_text_string(&text);
}

/* A numbered part, such as "layers.11/", keeps its start and its number. */
static const char *cut_part(mt_arena *arena, const char *text, int width)
{
    const char *end = strchr(text, '\0') - 1, *number = end;
    while (number > text && number[-1] >= '0' && number[-1] <= '9')
        number--;
    int head = width - (int)strlen(number);
    if (*end != '/' || number == end || head < 1)
        return cut_middle(arena, text, width);
    return mt_arena_printf(arena, "%.*s%s", (int)mt_text_fit(text, head), text, number);
}

/* Cuts the longest of the parts that are kept, until all fit. NULL if they do not. */
static const char *squeeze(mt_arena *arena, const name_part *parts, size_t count, int width)
{
    name_part cut[MOST_PARTS];
    for (int most = width; most >= USEFUL_STUB; most--) {
        for (size_t i = 0; i < count; i++) {
            cut[i] = parts[i];
            int own = i + 1 < count ? most : 2 * most;
            if (!parts[i].dropped && mt_text_width(parts[i].text) > own)
                cut[i].text = cut_part(arena, parts[i].text, own);
        }
        const char *name = join(arena, cut, count);
        if (mt_text_width(name) <= width)
            return name;
    }
    return NULL;
}

/* Where the last part is too long anyway, the part that tells neighbours apart stays beside its end. */
static const char *keep_rare_part(mt_arena *arena, const char *rare, const char *last, int width)
{
    const char *end = cut_middle(arena, mt_arena_printf(arena, "…%s", last), width - 1 - mt_text_width(rare));
    return mt_arena_printf(arena, "…%s%s", rare, end);
}

const char *mt_shorten(mt_arena *arena, const char *name, const char *const *others, size_t other_count,
                       int width)
{
    if (!*name || mt_text_width(name) <= width)
        return name;
    name_part parts[MOST_PARTS];
    size_t count = split(arena, name, parts);
    uint32_t differ[MOST_OTHERS];
    other_count = other_count < MOST_OTHERS ? other_count : MOST_OTHERS;
    for (size_t other = 0; other < other_count; other++) {
        differ[other] = differences(parts, count, others[other]);
        for (size_t i = 0; i < count; i++)
            parts[i].sharers += !(differ[other] >> i & 1);
    }

    for (size_t round = 0; round + 1 < count; round++) {
        bool is_needed;
        name_part *commonest = next_to_go(parts, count, differ, other_count, &is_needed);
        const char *squeezed = is_needed ? squeeze(arena, parts, count, width) : NULL;
        if (squeezed)
            return squeezed;
        commonest->dropped = true;
        const char *shorter = join(arena, parts, count);
        int spare = width - mt_text_width(shorter);
        if (round + 2 == count &&
            spare >= USEFUL_STUB) /* the end of the last part to go is better than none */
            return cut_middle(arena, mt_arena_printf(arena, "…%s%s", commonest->text, parts[count - 1].text),
                              width);
        if (spare >= 0)
            return shorter;
        if (round + 2 == count && 2 * commonest->sharers < other_count &&
            2 * mt_text_width(commonest->text) < width)
            return keep_rare_part(arena, commonest->text, parts[count - 1].text, width);
        name = shorter;
    }
    return cut_middle(arena, name, width);
}

/* Symbols that an exporter numbered differ only at their ends. */
static void add_initial(mt_text *text, const char *symbol)
{
    size_t initial = mt_text_fit(symbol, 1), number = strlen(symbol);
    while (number > initial && symbol[number - 1] >= '0' && symbol[number - 1] <= '9')
        number--;
    mt_text_add_bytes(text, symbol, initial);
    if (!strpbrk(symbol, "+-*/( ")) /* a formula's last digits are no number */
        mt_text_add(text, symbol + number);
}

const char *mt_shorten_shape(mt_arena *arena, const mt_type *type, int width)
{
    const char *shape = mt_shape_text(arena, type);
    int32_t rank = mt_type_rank(type);
    if (rank <= 0 || mt_text_width(shape) <= width)
        return shape;
    mt_text text = {.arena = arena};
    for (int32_t i = 0; i < rank; i++) {
        mt_dim dim = type->dims[i];
        mt_text_add(&text, i ? "," : "[");
        if (dim.size != MT_DIM_UNKNOWN)
            mt_text_printf(&text, "%" PRId64, dim.size);
        else
            add_initial(&text, dim.name ? dim.name : "?");
    }
    mt_text_add(&text, "]");
    shape = mt_text_string(&text);
    if (mt_text_width(shape) <= width)
        return shape;
    for (const char *rest = shape; (rest = strchr(rest + 1, ','));)
        if (2 + mt_text_width(rest) <= width)
            return mt_arena_printf(arena, "[…%s", rest);
    return shape;
}
