/* What unit tests share. A test file includes this, and is linked with all of the program but main. */
#ifndef MT_TESTS_SUPPORT_H
#define MT_TESTS_SUPPORT_H

#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/onnx/onnx.h"
#include "passes/pass.h"
#include "passes/rule.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Everything that these helpers return lives here, until the program ends. */
mt_arena *test_arena(void);

/* A model from text, encoded and then read as a file would be. Statements end at a newline or a semicolon:
 *
 *     ir 8; opset 19; opset ai.graphcore 1     (the defaults are IR 10 and opset 21)
 *     input x f16[N,3]                         (f16[] is a scalar, and f16 has any rank)
 *     input s seq(f16[2])                      (or optional(...))
 *     weight w f32[2,2] 1 2 3 4                (the last number fills the rest; 0x80 gives bits)
 *     declare y f32[2]                         (value_info)
 *     add: y, _ = Add(x, w) axis=1 alpha=0.5   (the name is optional; _ is an operand left out)
 *     z = ai.graphcore.Op(y) mode='same' perm=[1,0] to=f16 value=i64[2]:7,8 gain=@outer
 *     r = If(c) then_branch={ t = Neg(x); output t } else_branch={ e = Abs(x); output e }
 *     output r f16[N,3]                        (the type is optional)
 *     function local.Square { input a; b = Mul(a, a); output b }
 */
const mt_graph *test_graph(const char *text);

/* The same, as the bytes of a file. */
mt_string test_model_bytes(const char *text);

/* The snapshot in that same text, without ir, opsets and shapes: for comparing with an expected string.
 * Statements are joined by "; ", and a node's outputs have their types: "input x f32; y:f16 = Cast(x)
 * to=f16". */
const char *test_describe(const mt_graph *graph);

/* The first value of that name, in any scope. Fails the test if there is none. */
const mt_value *test_value(const mt_graph *graph, const char *name);

size_t test_count_op(const mt_graph *graph, const char *op);

/* Runs "PASS ARGS", which must succeed. Also asserts that the base still encodes to the same bytes (undo),
 * that the result reads back from its own bytes with no more errors than the base has, and that the findings
 * follow. */
const mt_plan *test_plan(const mt_graph *graph, const char *line);

/* test_plan's result, having asserted that the pass changed something and that a second run changes nothing.
 */
const mt_graph *test_apply(const mt_graph *graph, const char *line);

/* Runs "PASS ARGS", which must fail; gives the message. */
const char *test_refusal(const mt_graph *graph, const char *line);

const mt_findings *test_check(const mt_graph *graph, mt_dtype target);

/* Updating the findings from one snapshot to the other, and back, gives what fresh checks give. */
void test_assert_findings_follow(const mt_graph *before, const mt_graph *after, mt_dtype target);

/* The first finding of that rule, or NULL. */
const mt_finding *test_finding(const mt_findings *findings, const char *rule);

mt_string test_encode(const mt_graph *graph);

/* A path in a folder of this test program's own, which is removed at the end. */
const char *test_path(const char *name);
const char *test_write_file(const char *name, const void *bytes, size_t size); /* gives the path */

void test_assert_contains(const char *text, const char *part, const char *file, int line);
#define assert_contains(text, part) test_assert_contains((text), (part), __FILE__, __LINE__)

#endif
