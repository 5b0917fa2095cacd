/* In the child: asking the runtime for an execution provider. */
#include "core/runtime/child.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define SUFFIX "ExecutionProvider"

typedef struct {
    const char *name;     /* as SessionOptionsAppendExecutionProvider takes it in every version */
    const char *function; /* or the one that the library exports for it, which takes one number */
    int number;
    const char *package, *needs;
} provider;

#define EXPORTED(name) "OrtSessionOptionsAppendExecutionProvider_" name

static const provider providers[] = {
    {"WebGPU", .package = "onnxruntime-webgpu",
     .needs = "a GPU adapter; on Linux a Vulkan driver, and Mesa's lavapipe serves without a GPU"},
    {"CUDA", EXPORTED("CUDA"), 0, "onnxruntime-gpu", "an NVIDIA GPU, with CUDA and cuDNN on LD_LIBRARY_PATH"},
    {"TensorRT", EXPORTED("Tensorrt"), 0, "onnxruntime-gpu",
     "an NVIDIA GPU, with CUDA, cuDNN and TensorRT on LD_LIBRARY_PATH"},
    {"ROCm", EXPORTED("ROCM"), 0},
    {"MIGraphX", EXPORTED("MIGraphX"), 0},
    {"DNNL", EXPORTED("Dnnl"), 1},
    {"OpenVINO", .package = "onnxruntime-openvino"},
    {"CoreML"},
    {"QNN"},
    {"XNNPACK"},
};

static size_t stem_length(const char *name)
{
    size_t length = strlen(name), suffix = strlen(SUFFIX);
    return length > suffix && strcasecmp(name + length - suffix, SUFFIX) == 0 ? length - suffix : length;
}

bool mt_same_provider(const char *a, const char *b)
{
    return stem_length(a) == stem_length(b) && strncasecmp(a, b, stem_length(a)) == 0;
}

static provider row_of(const char *name)
{
    for (size_t i = 0; i < MT_COUNT(providers); i++)
        if (mt_same_provider(name, providers[i].name))
            return providers[i];
    return (provider){0};
}

/* The runtime's own name for the job's provider. */
static const char *find_provider(const mt_child *child, const char *package)
{
    char **names, listed[256] = "";
    int count;
    mt_child_check(child, child->ort.GetAvailableProviders(&names, &count));
    for (int i = 0; i < count; i++) {
        if (mt_same_provider(names[i], child->job->provider))
            return names[i];
        size_t used = strlen(listed);
        snprintf(listed + used, sizeof listed - used, "%s%.*s", i ? ", " : "", (int)stem_length(names[i]),
                 names[i]);
    }
    if (package)
        mt_child_fail(
            child,
            "this ONNX Runtime (%s) has no provider '%s', only %s. Get one with `pip install --target "
            "DIR %s`, and set MANTISSA_ORT to DIR/onnxruntime/capi",
            child->report->version, child->job->provider, listed, package);
    mt_child_fail(child,
                  "this ONNX Runtime (%s) has no provider '%s', only %s. Set MANTISSA_ORT to the path of a "
                  "libonnxruntime that was built with it",
                  child->report->version, child->job->provider, listed);
}

static mt_ort_status *append(const mt_child *child, mt_ort_options *options, provider row)
{
    void *symbol = row.function ? dlsym(child->library, row.function) : NULL;
    if (!symbol)
        return child->ort.SessionOptionsAppendExecutionProvider(options, row.name, NULL, NULL, 0);
    mt_ort_status *(*function)(mt_ort_options *, int);
    memcpy((void *)&function, (const void *)&symbol, sizeof function);
    return function(options, row.number);
}

void mt_child_add_provider(const mt_child *child, mt_ort_options *options)
{
    if (mt_same_provider(child->job->provider, MT_CPU_PROVIDER))
        return;
    child->report->seeks_provider = true;
    provider row = row_of(child->job->provider);
    const char *name = find_provider(child, row.package);
    row.name = row.name ? row.name : name;
    mt_ort_status *refusal = append(child, options, row);
    if (refusal)
        mt_child_fail(child, "the provider '%s' does not start. It needs %s. ONNX Runtime says: %s",
                      child->job->provider, row.needs ? row.needs : "its device and its libraries",
                      mt_child_complaint(child, refusal));
    child->report->seeks_provider = false;
}
