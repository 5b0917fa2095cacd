#include "tui/views/model/names.h"

#include "core/graph/query.h"
#include "core/onnx/metadata.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_PARTS = 24, USEFUL_STUB = 4 };

const char *mt_display_name(const mt_graph *graph, const mt_node *node)
{
    const mt_value *result = mt_node_output(graph, node, 0);
    return *node->name || !result ? node->name : result->name;
}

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

static size_t split(mt_arena *arena, const char *name, name_part *parts)
{
    const char *separators = strchr(name + 1, '/') ? "/" : "._";
    size_t count = 0;
    while (*name) {
        size_t length = count + 1 < MOST_PARTS ? 1 + strcspn(name + 1, separators) : strlen(name);
        length += name[length] != '\0';
        parts[count++] = (name_part){.text = mt_arena_strndup(arena, name, length)};
        name += length;
    }
    return count;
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
    for (size_t i = 0; i + 1 < count; i++)
        for (size_t other = 0; other < other_count; other++)
            parts[i].sharers += strstr(others[other], parts[i].text) != NULL;

    for (size_t round = 0; round + 1 < count; round++) {
        name_part *commonest = parts;
        for (size_t i = 1; i + 1 < count; i++)
            if (commonest->dropped || (!parts[i].dropped && parts[i].sharers > commonest->sharers))
                commonest = &parts[i];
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
