#include "base/blob.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct blob *blob_new(size_t capacity)
{
    struct blob *blob = malloc(sizeof *blob); /* calloc would pass over the thread's cache */
    char *data = capacity < PTRDIFF_MAX ? malloc(capacity + 1) : NULL;
    if (!blob || !data) {
        free(blob);
        free(data);
        return NULL;
    }
    *blob = (struct blob){.data = data, .capacity = capacity, .references = 1};
    return blob;
}

struct blob *blob_retain(struct blob *blob)
{
    atomic_fetch_add_explicit(&blob->references, 1, memory_order_relaxed);
    return blob;
}

void blob_release(struct blob *blob)
{
    if (!blob || atomic_fetch_sub_explicit(&blob->references, 1, memory_order_acq_rel) > 1)
        return;
    free(blob->data);
    free(blob);
}

char *blob_reserve(struct blob *blob, size_t more)
{
    if (more > blob->capacity - blob->size) {
        size_t capacity = blob->size + more + blob->size / 2;
        char *data = more < PTRDIFF_MAX / 2 ? realloc(blob->data, capacity + 1) : NULL;
        if (!data) {
            blob->failed = true;
            return NULL;
        }
        blob->data = data;
        blob->capacity = capacity;
    }
    return blob->data + blob->size;
}

void blob_append(struct blob *blob, const void *bytes, size_t size)
{
    char *end = blob_reserve(blob, size);
    if (!end || !size)
        return;
    memcpy(end, bytes, size);
    blob->size += size;
}

void blob_puts(struct blob *blob, const char *text)
{
    blob_append(blob, text, strlen(text));
}

void blob_printf(struct blob *blob, const char *format, ...)
{
    for (;;) {
        size_t room = blob->capacity - blob->size;
        va_list args;
        va_start(args, format);
        size_t length = (size_t)vsnprintf(blob->data + blob->size, room + 1, format, args);
        va_end(args);
        if (length <= room) {
            blob->size += length;
            return;
        }
        if (!blob_reserve(blob, length))
            return;
    }
}

const char *blob_text(struct blob *blob)
{
    blob->data[blob->size] = '\0';
    return blob->data;
}
