#include "tui/commands/sarif.h"

#include "core/graph/query.h"
#include "passes/select.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

/* What GitHub's code scanning accepts. */
enum { MOST_RESULTS = 25000, LONGEST_DESCRIPTION = 1024 };

/* In a message, single braces enclose a placeholder. */
static void add_message(mt_arena *arena, json_t *parent, const char *key, const char *text)
{
    mt_text escaped = {.arena = arena};
    while (*text) {
        size_t length = strcspn(text, "{}");
        mt_text_add_bytes(&escaped, text, length);
        text += length;
        if (*text)
            mt_text_add(&escaped, *text++ == '{' ? "{{" : "}}");
    }
    mt_json_text(mt_json_object(parent, key), "text", mt_text_string(&escaped));
}

/* The summary, and the first paragraph of the help where there is room for it. */
static const char *full_description(mt_arena *arena, const mt_rule *rule)
{
    const char *text =
        mt_arena_printf(arena, "%s. %.*s", rule->summary, (int)strcspn(rule->help, "\n"), rule->help);
    return strlen(text) <= LONGEST_DESCRIPTION ? text : rule->summary;
}

mt_sarif mt_sarif_begin(mt_reply *reply)
{
    mt_sarif sarif = {.arena = &reply->arena, .log = mt_json_root(reply)};
    mt_json_text(sarif.log, "$schema", "https://json.schemastore.org/sarif-2.1.0.json");
    mt_json_text(sarif.log, "version", "2.1.0");
    json_t *run = mt_json_object(mt_json_array(sarif.log, "runs"), NULL);
    json_t *driver = mt_json_object(mt_json_object(run, "tool"), "driver");
    mt_json_text(driver, "name", "mantissa");
    mt_json_text(driver, "version", MT_VERSION);
    json_t *rules = mt_json_array(driver, "rules");
    for (size_t i = 0; mt_rule_at(i); i++) {
        const mt_rule *rule = mt_rule_at(i);
        json_t *entry = mt_json_object(rules, NULL);
        mt_json_text(entry, "id", rule->id);
        add_message(sarif.arena, entry, "shortDescription", rule->summary);
        add_message(sarif.arena, entry, "fullDescription", full_description(sarif.arena, rule));
        add_message(sarif.arena, entry, "help", rule->help);
        mt_json_text(mt_json_object(entry, "defaultConfiguration"), "level",
                     mt_severity_name(rule->severity));
    }
    sarif.invocation = mt_json_object(mt_json_array(run, "invocations"), NULL);
    mt_json_bool(sarif.invocation, "executionSuccessful", true);
    sarif.notifications = mt_json_array(sarif.invocation, "toolExecutionNotifications");
    sarif.results = mt_json_array(run, "results");
    return sarif;
}

static const char *uri_of(mt_arena *arena, const char *path)
{
    mt_text uri = {.arena = arena};
    while (strncmp(path, "./", 2) == 0) /* services match the path against those in the repository */
        path += 1 + strspn(path + 1, "/");
    mt_text_add(&uri, *path == '/' ? "file://" : "");
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        mt_text_printf(&uri, (*at < 0x80 && isalnum(*at)) || strchr("/-._~", *at) ? "%c" : "%%%02X", *at);
    return mt_text_string(&uri);
}

static void add_location(const mt_sarif *sarif, json_t *result, const char *uri, const mt_graph *graph,
                         const mt_finding *finding)
{
    json_t *location = mt_json_object(mt_json_array(result, "locations"), NULL);
    json_t *physical = mt_json_object(location, "physicalLocation");
    mt_json_text(mt_json_object(physical, "artifactLocation"), "uri", uri);
    /* A model has no lines, but services want one. */
    mt_json_int(mt_json_object(physical, "region"), "startLine", 1);
    const mt_node *node = mt_graph_node(graph, finding->node);
    if (node)
        mt_json_text(mt_json_object(mt_json_array(location, "logicalLocations"), NULL), "name",
                     mt_node_term(sarif->arena, graph, node));
}

/* All results are on line 1, so a service needs this to tell them apart and to follow each from run to run.
 */
static void add_fingerprint(const mt_sarif *sarif, json_t *result, const mt_graph *graph,
                            const mt_finding *finding)
{
    const mt_node *node = mt_graph_node(graph, finding->node);
    const mt_value *value = mt_graph_value(graph, finding->value);
    const char *place = mt_arena_printf(sarif->arena, "%s\n%s\n%s", finding->rule->id,
                                        node ? mt_node_term(sarif->arena, graph, node) : "",
                                        value ? mt_value_operand(sarif->arena, graph, value) : "");
    mt_json_text(mt_json_object(result, "partialFingerprints"), "primaryLocationLineHash",
                 mt_arena_printf(sarif->arena, "%016" PRIx64 ":1", mt_hash_text(place)));
}

static bool drop_last_of(mt_sarif *sarif, mt_severity severity)
{
    for (size_t i = json_array_size(sarif->results); sarif->counts[severity] && i--;) {
        const char *level = json_string_value(json_object_get(json_array_get(sarif->results, i), "level"));
        if (strcmp(level, mt_severity_name(severity)) == 0) {
            json_array_remove(sarif->results, i);
            sarif->counts[severity]--;
            return true;
        }
    }
    return false;
}

/* In a full log, a finding takes the place of a milder one. */
static bool make_room(mt_sarif *sarif, mt_severity severity)
{
    if (json_array_size(sarif->results) < MOST_RESULTS)
        return true;
    sarif->left_out++;
    return (severity < MT_NOTE && drop_last_of(sarif, MT_NOTE)) ||
           (severity < MT_WARNING && drop_last_of(sarif, MT_WARNING));
}

static void say_left_out(mt_sarif *sarif)
{
    if (!sarif->cut) {
        sarif->cut = mt_json_object(sarif->notifications, NULL);
        mt_json_text(sarif->cut, "level", "warning");
    }
    add_message(
        sarif->arena, sarif->cut, "message",
        mt_arena_printf(sarif->arena,
                        "The log holds the %d most severe findings and leaves out %zu; --json has all",
                        MOST_RESULTS, sarif->left_out));
}

void mt_sarif_add(mt_sarif *sarif, const char *path, const mt_findings *findings)
{
    const char *uri = uri_of(sarif->arena, path);
    for (size_t i = 0; i < findings->list.count; i++) {
        const mt_finding *finding = &findings->list.items[i];
        if (!make_room(sarif, finding->severity))
            continue;
        sarif->counts[finding->severity]++;
        json_t *result = mt_json_object(sarif->results, NULL);
        mt_json_text(result, "ruleId", finding->rule->id);
        mt_json_text(result, "level", mt_severity_name(finding->severity));
        add_message(sarif->arena, result, "message",
                    finding->fix
                        ? mt_arena_printf(sarif->arena, "%s. Fix: %s", finding->message, finding->fix)
                        : finding->message);
        add_location(sarif, result, uri, findings->graph, finding);
        add_fingerprint(sarif, result, findings->graph, finding);
        json_t *properties = mt_json_object(result, "properties");
        mt_json_place(sarif->arena, properties, findings->graph, finding->node, finding->value);
        mt_json_text(properties, "fix", finding->fix);
    }
    if (sarif->left_out)
        say_left_out(sarif);
}

void mt_sarif_add_failure(const mt_sarif *sarif, const char *message)
{
    json_t *notification = mt_json_object(sarif->notifications, NULL);
    mt_json_text(notification, "level", "error");
    add_message(sarif->arena, notification, "message", message);
    mt_json_bool(sarif->invocation, "executionSuccessful", false);
}
