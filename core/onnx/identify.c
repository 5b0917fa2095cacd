#include "core/onnx/identify.h"

#include "core/base/text.h"

#include <ctype.h>
#include <glob.h>
#include <string.h>
#include <strings.h>

#define MAGIC(offset, text) offset, sizeof(text) - 1, text

static const struct {
    size_t offset, length;
    const char *magic, *verdict;
} signatures[] = {
    {MAGIC(0, "version https://git-lfs"),
     "is a Git LFS pointer, not the model itself; fetch that with `git lfs pull`"},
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

static const char *identify_text(const char *text, size_t size)
{
    size_t at = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    size = size < 512 ? size : 512;
    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char)text[i]) && !isspace((unsigned char)text[i]))
            return NULL;
    while (at < size && isspace((unsigned char)text[at]))
        at++;
    if (at == size)
        return "is empty but for blanks; copy or download it again";
    if (size - at > 11 && strncasecmp(text + at + (text[at] == '<'), "ir_version", 10) == 0)
        return "is an ONNX model in text form; load it with onnx and save it as binary";
    if (text[at] == '<')
        return "is a saved web page (HTML), not a model; download the file from the page's raw link";
    if (text[at] == '{' || text[at] == '[')
        return "is JSON, not a model: perhaps a configuration, or a server's refusal";
    return "is text, not an ONNX model";
}

const char *mt_identify_bytes(const uint8_t *bytes, size_t size)
{
    if (size == 0)
        return "is empty; copy or download it again";
    if (is_safetensors(bytes, size))
        return "is a safetensors file, which holds weights but no graph; export the model to ONNX";
    for (size_t i = 0; i < MT_COUNT(signatures); i++)
        if (size >= signatures[i].offset + signatures[i].length &&
            memcmp(bytes + signatures[i].offset, signatures[i].magic, signatures[i].length) == 0)
            return signatures[i].verdict;
    return identify_text((const char *)bytes, size);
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
