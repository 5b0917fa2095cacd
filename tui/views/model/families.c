#include "tui/views/model/families.h"

#include "core/graph/query.h"

#include <stdlib.h>
#include <string.h>

mt_port_values mt_ports_of(mt_arena *arena, const mt_graph *graph, const mt_scope *scope, bool outputs)
{
    mt_port_values ports = {0};
    for (size_t i = 0; i < (outputs ? scope->output_count : scope->input_count); i++) {
        const mt_value *value = mt_graph_value(graph, (outputs ? scope->outputs : scope->inputs)[i].value);
        if (value && (outputs || !value->is_initializer))
            MT_PUSH(arena, ports, value);
    }
    return ports;
}

size_t mt_family_stem(const mt_value *port)
{
    size_t length = strcspn(port->name, "0123456789");
    return port->name[length] ? length : 0;
}

static int compare_families(const mt_value *a, const mt_value *b)
{
    size_t left = mt_family_stem(a), right = mt_family_stem(b);
    if (left != right)
        return left < right ? -1 : 1;
    int order = memcmp(a->name, b->name, left);
    return order ? order : (int)mt_type_leaf(a->type) - (int)mt_type_leaf(b->type);
}

bool mt_same_family(const mt_value *a, const mt_value *b)
{
    return a && b && mt_family_stem(a) && compare_families(a, b) == 0;
}

typedef struct {
    const mt_value *value;
    size_t place;
} placed_port;

static int by_family(const void *a, const void *b)
{
    const placed_port *left = a, *right = b;
    int order = compare_families(left->value, right->value);
    return order ? order : left->place < right->place ? -1 : 1;
}

const uint32_t *mt_family_sizes(mt_arena *arena, mt_port_values ports)
{
    uint32_t *sizes = MT_NEW_ARRAY(arena, uint32_t, ports.count + 1);
    placed_port *sorted = MT_NEW_ARRAY(arena, placed_port, ports.count + 1);
    for (size_t i = 0; i < ports.count; i++)
        sorted[i] = (placed_port){ports.items[i], i};
    qsort(sorted, ports.count, sizeof *sorted, by_family);
    for (size_t first = 0, end; first < ports.count; first = end) {
        for (end = first + 1; end < ports.count && mt_same_family(sorted[first].value, sorted[end].value);)
            end++;
        if (end - first >= MT_SMALLEST_FAMILY)
            sizes[sorted[first].place] = (uint32_t)(end - first);
        else
            for (size_t i = first; i < end; i++)
                sizes[sorted[i].place] = 1;
    }
    return sizes;
}
