#include "tui/views/model/layer_table.h"

#include "core/ops/traits.h"
#include "tui/views/model/names.h"
#include "tui/views/model/peaks.h"
#include "tui/views/model/quantisers.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_STACKS = 64,
    SMALLEST_STACK = 4,
    MOST_COLUMNS = 200,
    SAMPLED_NODES = 4000,
    LONGEST_LAYER = 2000,
    LONGEST_KEY = 256
};

/* ---- Finding the layers */

typedef struct {
    uint32_t outer, inner; /* the outermost numbered scope that it is or lies in, and the next; or 0 */
    uint32_t children;     /* numbered scopes directly in it */
    uint32_t kin;          /* of an outermost one: its place among the kinds, from 1 */
    uint32_t size, layer;  /* of a layer: its nodes, and its row from 1 */
} scope_facts;

/* Outermost numbered scopes that differ only in their numbers. */
typedef struct {
    uint32_t first;
    bool has_stages; /* they are not the layers, but hold them */
    mt_id_list layers;
    uint32_t size; /* in nodes */
} kind;

typedef struct {
    mt_arena *arena;
    const mt_module *groups;
    size_t group_count;
    scope_facts *facts;
    kind kinds[MOST_STACKS];
    size_t kind_count;
} survey;

/* The length of its path without the number at its end; 0 if there is none. */
static size_t stem_of(const mt_module *group)
{
    size_t length = group->length - 1;
    while (length && isdigit((unsigned char)group->path[length - 1]))
        length--;
    return length + 1 < group->length ? length : 0;
}

static uint32_t kind_of(survey *s, uint32_t id)
{
    size_t stem = stem_of(&s->groups[id]);
    for (size_t i = s->kind_count; i-- > 0;) {
        const mt_module *first = &s->groups[s->kinds[i].first];
        if (first->parent == s->groups[id].parent && stem_of(first) == stem &&
            memcmp(first->path, s->groups[id].path, stem) == 0)
            return (uint32_t)i + 1;
    }
    if (s->kind_count == MOST_STACKS)
        return 0;
    s->kinds[s->kind_count++] = (kind){id};
    return (uint32_t)s->kind_count;
}

/* As in torchvision's /layer1/layer1.0/. */
static bool repeats_parent(const mt_module *groups, uint32_t id)
{
    const mt_module *parent = &groups[groups[id].parent];
    size_t start = groups[parent->parent].length;
    start += parent->path[start] == '/';
    return strncmp(groups[id].path + parent->length, parent->path + start, parent->length - 1 - start) == 0;
}

/* Stages show by holding unlike numbers of layers, or by lending them their names. */
static void survey_scopes(survey *s)
{
    for (uint32_t id = 1; id < s->group_count; id++) {
        scope_facts *own = &s->facts[id], *parent = &s->facts[s->groups[id].parent];
        *own = (scope_facts){parent->outer, parent->inner};
        if (own->inner || !stem_of(&s->groups[id]))
            continue;
        if (!own->outer) {
            own->kin = kind_of(s, id);
            own->outer = own->kin ? id : 0;
        } else if (parent->kin) {
            own->inner = id;
            parent->children++;
            s->kinds[parent->kin - 1].has_stages |= repeats_parent(s->groups, id);
        }
    }
    for (uint32_t id = 1; id < s->group_count; id++) {
        kind *of = s->facts[id].kin ? &s->kinds[s->facts[id].kin - 1] : NULL;
        uint32_t usual = of ? s->facts[of->first].children : 0;
        if (usual && s->facts[id].children)
            of->has_stages |= s->facts[id].children != usual;
    }
}

/* The facts of the layer that the node computes in; those of group 0 if there is none. */
static scope_facts *layer_of(const survey *s, const mt_entry *entry)
{
    const scope_facts *own = &s->facts[entry->plumbing ? 0 : entry->group];
    bool has_stages = own->outer && s->kinds[s->facts[own->outer].kin - 1].has_stages;
    return &s->facts[has_stages ? own->inner : own->outer];
}

static void add_stack(mt_layer_table *table, survey *s, const kind *of, uint32_t *placed)
{
    const mt_module *first = &s->groups[of->first];
    mt_stack stack = {mt_arena_printf(&table->arena, "%.*s*", (int)stem_of(first), first->path),
                      (uint32_t)table->layers.count, (uint32_t)of->layers.count, first->depth};
    for (size_t i = 0; i < of->layers.count; i++) {
        scope_facts *layer = &s->facts[of->layers.items[i]];
        MT_PUSH(&table->arena, table->layers,
                (mt_layer){of->layers.items[i], (uint32_t)table->stacks.count, *placed});
        layer->layer = (uint32_t)table->layers.count;
        *placed += layer->size;
    }
    MT_PUSH(&table->arena, table->stacks, stack);
}

void mt_layer_table_make(mt_layer_table *table, const mt_outline *outline)
{
    mt_layer_table_free(table);
    const mt_index *index = outline->index;
    mt_scratch scratch;
    survey s = {mt_scratch_open(&scratch), outline->indexes.groups.items, outline->indexes.groups.count};
    s.facts = MT_NEW_ARRAY(s.arena, scope_facts, s.group_count);
    survey_scopes(&s);
    mt_id_list met = {0}; /* the kinds, in file order */
    for (uint32_t number = 0; number < index->count; number++) {
        scope_facts *layer = layer_of(&s, &index->entries[index->nodes[number]]);
        if (layer == s.facts)
            continue;
        kind *of = &s.kinds[s.facts[layer->outer].kin - 1];
        if (!of->size++)
            MT_PUSH(s.arena, met, (uint32_t)(of - s.kinds));
        if (!layer->size++)
            MT_PUSH(s.arena, of->layers, (uint32_t)(layer - s.facts));
    }
    uint32_t placed = 0;
    for (size_t i = 0; i < met.count; i++) {
        const kind *of = &s.kinds[met.items[i]];
        if (of->layers.count > 1 && of->size >= SMALLEST_STACK)
            add_stack(table, &s, of, &placed);
    }
    table->nodes = MT_NEW_ARRAY(&table->arena, mt_node_id, placed + 1);
    for (uint32_t number = 0; number < index->count; number++) {
        uint32_t row = layer_of(&s, &index->entries[index->nodes[number]])->layer;
        mt_layer *layer = row ? &table->layers.items[row - 1] : NULL;
        if (layer)
            table->nodes[layer->first + layer->count++] = index->nodes[number];
    }
    mt_scratch_close(&scratch);
    table->outline = outline;
}

void mt_layer_table_free(mt_layer_table *table)
{
    mt_arena_free(&table->arena);
    *table = (mt_layer_table){0};
}

const char *mt_layer_number(mt_arena *arena, const mt_layer_table *table, size_t layer)
{
    const mt_module *groups = table->outline->indexes.groups.items;
    const char *text = NULL;
    uint32_t outermost = table->stacks.items[table->layers.items[layer].stack].outer_depth;
    for (const mt_module *at = &groups[table->layers.items[layer].group]; at->depth >= outermost;
         at = &groups[at->parent])
        text = mt_arena_printf(arena, "%.*s%s%s", (int)(at->length - 1 - stem_of(at)), at->path + stem_of(at),
                               text ? "." : "", text ? text : "");
    return text;
}

/* ---- Columns */

static const mt_node *node_of(const mt_layer_table *table, const mt_layer *layer, uint32_t place)
{
    return mt_graph_node(table->outline->index->graph, table->nodes[layer->first + place]);
}

/* The node's module within the layer; or if it lies in the layer itself, its own name there. False for a node
 * of the layer itself that only moves or casts. */
static bool column_key(const mt_layer_table *table, const mt_layer *layer, const mt_node *node, char *key)
{
    const mt_index *index = table->outline->index;
    const mt_module *groups = table->outline->indexes.groups.items,
                    *own = &groups[index->entries[node->id].group];
    size_t start = groups[layer->group].length;
    if (own->length > start) {
        snprintf(key, LONGEST_KEY, "%.*s", (int)(own->length - 1 - start), own->path + start);
        return true;
    }
    const char *last = strrchr(node->name, '/');
    snprintf(key, LONGEST_KEY, "%s", last ? last + 1 : node->op);
    return !mt_node_has(node, MT_MOVES | MT_CASTS);
}

static size_t find_column(mt_words columns, const char *key)
{
    for (size_t i = 0; i < columns.count; i++)
        if (strcmp(columns.items[i], key) == 0)
            return i;
    return SIZE_MAX;
}

/* A column lies where its last node does, so that the columns follow the data. */
static void add_columns(mt_layer_table *table, mt_words *columns, const mt_layer *layer)
{
    size_t before = columns->count;
    char key[LONGEST_KEY];
    for (uint32_t place = layer->count < LONGEST_LAYER ? layer->count : LONGEST_LAYER; place-- > 0;) {
        if (!column_key(table, layer, node_of(table, layer, place), key))
            continue;
        size_t known = find_column(*columns, key);
        if (known != SIZE_MAX) {
            before = known < before ? known : before;
        } else if (columns->count < MOST_COLUMNS) {
            MT_PUSH(&table->arena, *columns, NULL);
            memmove(columns->items + before + 1, columns->items + before,
                    (columns->count - 1 - before) * sizeof *columns->items);
            columns->items[before] = mt_arena_strdup(&table->arena, key);
        }
    }
}

mt_words mt_layer_columns(mt_layer_table *table, size_t layer)
{
    mt_stack *stack = &table->stacks.items[table->layers.items[layer].stack];
    if (stack->has_columns)
        return stack->columns;
    mt_words columns = {0};
    for (uint32_t i = 0, read = 0; i < stack->count && read < SAMPLED_NODES; i++) {
        add_columns(table, &columns, &table->layers.items[stack->first + i]);
        read += table->layers.items[stack->first + i].count;
    }
    stack->has_columns = true;
    return stack->columns = columns;
}

size_t mt_layer_column_of(mt_layer_table *table, size_t layer, mt_node_id node)
{
    char key[LONGEST_KEY];
    return column_key(table, &table->layers.items[layer], mt_graph_node(table->outline->index->graph, node),
                      key)
               ? find_column(mt_layer_columns(table, layer), key)
               : SIZE_MAX;
}

/* ---- Cells */

static mt_layer_cell format_cell(const mt_graph *graph, const mt_node *node, const mt_value *result)
{
    mt_quant quant;
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (mt_weight_behind(graph, node, slot, &quant) && quant.node)
            return (mt_layer_cell){node->id, NAN, INFINITY, quant.element};
    mt_dtype dtype = mt_after_pair(graph, result, &quant) ? quant.element : mt_value_dtype(result);
    bool counts = mt_dtype_is_float(mt_value_dtype(result)) && !mt_node_has(node, MT_CASTS);
    return (mt_layer_cell){node->id, NAN, counts && dtype ? mt_dtype_row(dtype)->bits : 0, dtype};
}

/* Whether the result leaves the node's module, or the node has a column to itself. */
static bool is_passed_on(const mt_layer_table *table, const mt_layer *layer, const mt_node *node,
                         const mt_value *result)
{
    const mt_entry *entries = table->outline->index->entries;
    uint32_t group = entries[node->id].group;
    for (size_t i = 0; i < result->use_count; i++)
        if (entries[result->uses[i].node].group != group || entries[result->uses[i].node].quantiser)
            return true;
    return group == layer->group || result->output_count;
}

static mt_layer_cell result_cell(const mt_layer_table *table, const mt_layer *layer, const mt_node *node,
                                 size_t slot, const mt_layer_question *question)
{
    const mt_graph *graph = table->outline->index->graph;
    const mt_value *result = mt_node_output(graph, node, slot);
    if (result && question->figure == MT_SHOW_FORMAT)
        return format_cell(graph, node, result);
    const mt_measured *measured = mt_measured_of(question->measurement, result);
    if (!result || !measured)
        return (mt_layer_cell){node->id, NAN, -1};
    if (question->figure == MT_SHOW_ERROR) {
        mt_quant quant;
        const mt_measured *rounded =
            mt_measured_of(question->measurement, mt_after_pair(graph, result, &quant));
        double error = fmax(measured->error, rounded ? rounded->error : NAN);
        return (mt_layer_cell){node->id, error, isnan(error) ? -1 : error};
    }
    double peak = mt_true_peak(question->measurement, result);
    if (question->figure == MT_SHOW_PEAK && !isinf(peak) && !is_passed_on(table, layer, node, result))
        peak = NAN; /* or the squares inside each norm would hide where a large value is made */
    if (question->figure == MT_SHOW_PEAK || isnan(peak))
        return (mt_layer_cell){node->id, peak, isnan(peak) ? -1 : peak};
    /* What is kept wide in a narrow model is held against its own type. */
    const mt_census *census = &table->outline->index->census;
    bool is_narrow = census->by_dtype[MT_F16].values || census->by_dtype[MT_BF16].values;
    mt_dtype dtype = measured->rounded_to ? measured->rounded_to
                     : is_narrow          ? mt_type_leaf(result->type)
                     : question->target   ? question->target
                                          : MT_F16;
    double limit = mt_dtype_is_float(dtype) ? mt_dtype_row(dtype)->max : INFINITY;
    return (mt_layer_cell){node->id, limit / peak, peak / limit, dtype};
}

/* A figure is that of the node's worst result, and a format that of its first. */
static mt_layer_cell cell_of(const mt_layer_table *table, const mt_layer *layer, const mt_node *node,
                             const mt_layer_question *question)
{
    mt_layer_cell worst = result_cell(table, layer, node, 0, question);
    for (size_t slot = 1; slot < node->output_count && question->figure != MT_SHOW_FORMAT; slot++) {
        mt_layer_cell cell = result_cell(table, layer, node, slot, question);
        worst = cell.rank > worst.rank ? cell : worst;
    }
    return worst;
}

const mt_layer_cell *mt_layer_cells(mt_arena *arena, mt_layer_table *table, size_t layer,
                                    const mt_layer_question *question)
{
    const mt_layer *own = &table->layers.items[layer];
    mt_layer_cell *cells = MT_NEW_ARRAY(arena, mt_layer_cell, mt_layer_columns(table, layer).count + 1);
    for (uint32_t place = 0; place < own->count && place < LONGEST_LAYER; place++) {
        const mt_node *node = node_of(table, own, place);
        size_t column = mt_layer_column_of(table, layer, node->id);
        if (column == SIZE_MAX)
            continue;
        mt_layer_cell cell = cell_of(table, own, node, question);
        if (!cells[column].node || cell.rank > cells[column].rank)
            cells[column] = cell;
    }
    return cells;
}

/* Keeps the first node whose rank is over `enough`, or else the highest. */
static void seek_in_layer(mt_layer_table *table, const mt_layer_question *question, mt_layer_lead *lead,
                          size_t row)
{
    const uint32_t *numbers = table->outline->index->numbers;
    const mt_layer *layer = &table->layers.items[row];
    for (uint32_t place = 0; place < layer->count; place++) {
        const mt_node *node = node_of(table, layer, place);
        if (lead->cell.rank > lead->enough && numbers[node->id] > numbers[lead->cell.node])
            break;
        mt_layer_cell cell = cell_of(table, layer, node, question);
        if (cell.rank > fmin(lead->cell.rank, lead->enough) &&
            mt_layer_column_of(table, row, node->id) != SIZE_MAX) {
            lead->cell = cell;
            lead->layer = row;
        }
    }
}

void mt_layer_seek_lead(mt_layer_table *table, const mt_layer_question *question, mt_layer_lead *lead)
{
    static const double bad[MT_FIGURE_COUNT] = {[MT_SHOW_ERROR] = MT_BAD_ERROR,
                                                [MT_SHOW_PEAK] = INFINITY,
                                                [MT_SHOW_HEADROOM] = 1.0 / MT_SCANT_HEADROOM};
    if (lead->enough == 0)
        *lead = (mt_layer_lead){
            .cell.rank = -1, .is_found = question->figure == MT_SHOW_FORMAT, .enough = bad[question->figure]};
    for (size_t read = 0; !lead->is_found && read < MT_LAYER_TURN;) {
        if (lead->next < table->layers.count) {
            read += table->layers.items[lead->next].count;
            seek_in_layer(table, question, lead, lead->next++);
        } else if (isinf(lead->enough)) { /* the highest peak is known, so now for the first near it */
            *lead =
                (mt_layer_lead){.cell.rank = -1, .enough = fmax(fmin(lead->cell.rank, DBL_MAX) / 2, DBL_MIN)};
        } else {
            lead->is_found = true;
        }
    }
}
