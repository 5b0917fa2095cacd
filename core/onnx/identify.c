#include "core/onnx/identify.h"

#include "core/base/path.h"
#include "core/base/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <glob.h>
#include <string.h>

#define MAGIC(offset, text) offset, sizeof(text) - 1, text

static const struct {
    size_t offset, length;
    const char *magic, *verdict;
} signatures[] = {
    {MAGIC(0, "PK\3\4"),
     "is a zip archive or a PyTorch checkpoint; unpack it, or export it with torch.onnx.export"},
    {MAGIC(0, "PK\5\6"), "is a zip archive with nothing in it"},
    {MAGIC(0, "\x80\x02\x8a\x0a"), "is a PyTorch checkpoint; export it with torch.onnx.export"},
    {MAGIC(0, "\x80\x02"), "is a Python pickle, perhaps from PyTorch; export the model to ONNX"},
    {MAGIC(0, "\x80\x03"), "is a Python pickle, perhaps from PyTorch; export the model to ONNX"},
    {MAGIC(0, "\x80\x04"), "is a Python pickle, perhaps from PyTorch; export the model to ONNX"},
    {MAGIC(0, "\x80\x05"), "is a Python pickle, perhaps from PyTorch; export the model to ONNX"},
    {MAGIC(0, "\x1f\x8b"), "is compressed with gzip; unpack it with gunzip, or with tar for a .tar.gz"},
    {MAGIC(0, "\xfd"
              "7zXZ"),
     "is compressed with xz; unpack it first"},
    {MAGIC(0, "\x28\xb5\x2f\xfd"), "is compressed with zstd; unpack it first"},
    {MAGIC(0, "BZh"), "is compressed with bzip2; unpack it first"},
    {MAGIC(257, "ustar"), "is a tar archive; unpack it first"},
    {MAGIC(0, "GGUF"), "is a GGUF model, for llama.cpp; export the model that it was made from to ONNX"},
    {MAGIC(4, "ORTM"), "is in ONNX Runtime's own ORT format; open the .onnx file that it was made from"},
    {MAGIC(4, "TFL3"), "is a TensorFlow Lite model; convert it with tf2onnx"},
    {MAGIC(0, "\x89HDF"), "is an HDF5 file, perhaps from Keras; convert it with tf2onnx"},
    {MAGIC(0, "\x93NUMPY"), "is a NumPy array; give it to `measure` as --inputs"},
};

static bool is_safetensors(const uint8_t *bytes, size_t size)
{
    return size > 8 && bytes[8] == '{' && memcmp(bytes + 4, "\0\0\0\0", 4) == 0; /* a length, then JSON */
}

bool mt_is_lfs_pointer(const uint8_t *bytes, size_t size)
{
    static const char magic[] = "version https://git-lfs";
    return size >= sizeof magic && memcmp(bytes, magic, sizeof magic - 1) == 0;
}

static const char *identify_text(const uint8_t *bytes, size_t size)
{
    char start[513] = {0};
    for (size_t i = 0; i < size && i + 1 < sizeof start; i++) {
        if (iscntrl(bytes[i]) && !isspace(bytes[i]))
            return NULL;
        start[i] = (char)bytes[i];
    }
    const char *text = start + (strncmp(start, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
    text += strspn(text, " \t\r\n");
    if (!*text)
        return "is empty but for blanks; copy or download it again";
    if (strstr(text, "ir_version") || strstr(text, "irVersion"))
        return "is an ONNX model in text form; load it with onnx and save it as binary";
    if (*text == '<' && strstr(text, "<net "))
        return "is an OpenVINO model; open the .onnx file that it was made from";
    if (*text == '<')
        return "is a saved web page (HTML), not a model; download the file from the page's raw link";
    if (*text == '{' || *text == '[')
        return "is JSON, not a model: perhaps a configuration, or a server's refusal";
    return "is text, not an ONNX model";
}

const char *mt_identify_bytes(const uint8_t *bytes, size_t size)
{
    if (size == 0)
        return "is empty; copy or download it again";
    if (mt_is_lfs_pointer(bytes, size))
        return "is a Git LFS pointer, not the model itself; fetch that with `git lfs pull`";
    if (is_safetensors(bytes, size))
        return "is a safetensors file, which holds weights but no graph; export the model to ONNX";
    for (size_t i = 0; i < MT_COUNT(signatures); i++)
        if (size >= signatures[i].offset + signatures[i].length &&
            memcmp(bytes + signatures[i].offset, signatures[i].magic, signatures[i].length) == 0)
            return signatures[i].verdict;
    return identify_text(bytes, size);
}

const char *mt_identify_name(const char *path)
{
    return fnmatch("*.onnx[._]data*", mt_path_name(path), 0) == 0
               ? "holds a model's weights, by its name; open the .onnx file beside it"
               : NULL;
}

static void release_glob(void *found)
{
    globfree(found);
}

const char *mt_identify_folder(mt_arena *arena, const char *path)
{
    enum { MOST_LISTED = 8 };
    mt_text folder = {.arena = arena}, text = {.arena = arena};
    for (const char *at = path; *at; at++)
        if (*at != '/' || at[1])
            mt_text_printf(&folder, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    const char *here = mt_arena_printf(arena, "%s/*.onnx", mt_text_string(&folder));
    const char *below = mt_arena_printf(arena, "%s/*/*.onnx", mt_text_string(&folder));
    glob_t *found = MT_NEW(arena, glob_t);
    glob(below, glob(here, 0, NULL, found) == 0 ? GLOB_APPEND : 0, NULL, found);
    mt_arena_own(arena, release_glob, found);
    mt_text_add(&text, found->gl_pathc ? "is a folder; name a model in it:"
                                       : "is a folder, with no .onnx file in it");
    for (size_t i = 0; i < found->gl_pathc && i < MOST_LISTED; i++)
        mt_text_printf(&text, "%s %s", i ? "," : "", found->gl_pathv[i]);
    if (found->gl_pathc > MOST_LISTED)
        mt_text_printf(&text, " and %zu more", found->gl_pathc - MOST_LISTED);
    return mt_text_string(&text);
}
