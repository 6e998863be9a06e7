/* The metadata come first, in a fixed order, and give the whole form, from which the tensors' places follow.
 * So reading needs no JSON parser, which could not tell a shortage of memory from damage. */
#include "store/state_value.h"

#include "base/common.h"
#include "base/hash.h"
#include "format/format.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define LENGTH_BYTES sizeof(uint64_t)
#define MAX_HEADER 2048
#define CHUNK_BYTES (4 * MIB)

/* A file that is read or written from start to end. After a failure, transfers do nothing. */
struct stream {
    XXH3_state_t hash;
    struct port port; /* for a replay_fn */
    int descriptor;
    int failure; /* an errno */
    struct blob *chunk;
};

static const char *const layouts[] = {[HM_DENSE] = "dense", [HM_CSR] = "csr", [HM_FUNCTION] = "function"};

static void put_field(struct blob *header, const char *key, const char *text)
{
    blob_printf(header, "\"%s\":\"", key);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        blob_printf(header, isalnum(*c) || strchr("_-.@", *c) ? "%c" : "%%%02X", *c);
    blob_puts(header, "\",");
}

static void put_numbers(struct blob *header, const char *key, const int64_t *numbers, int64_t count)
{
    blob_printf(header, "\"%s\":\"", key);
    for (int i = 0; i < count; i++)
        blob_printf(header, i ? "x%" PRId64 : "%" PRId64, numbers[i]);
    blob_puts(header, "\",");
}

/* The widest elements come first in a file. */
static enum part part_in_place(const struct form *form, int place)
{
    int first = dtype_size(form->dtype) < sizeof(int32_t) ? PART_INDPTR : PART_VALUES;
    return (enum part)((first + place) % form_parts(form));
}

static int list_tensors(const struct file_header *header, struct array *tensors, struct named_array *named)
{
    static const char *const names[N_PARTS] = {"data", "indptr", "indices"};
    const struct form *form = &header->form;
    if (header->parent.text[0]) {
        tensors[0].form = (struct form){HM_INT64, .rank = 2, .shape = {header->n_extents, 3}};
        tensors[1].form = (struct form){HM_UINT8, .rank = 1, .shape = {header->n_bytes}};
        named[0] = (struct named_array){"extents", &tensors[0]};
        named[1] = (struct named_array){"bytes", &tensors[1]};
        return 2;
    }
    for (int p = 0; p < form_parts(form); p++) {
        hm_dtype dtype = p == PART_VALUES ? form->dtype : HM_INT32;
        int64_t count = form_part_bytes(form, p) / (int64_t)dtype_size(dtype);
        tensors[p].form =
            form->layout == HM_DENSE ? *form : (struct form){dtype, .rank = 1, .shape = {count}};
        if (dtype == HM_COMPLEX128) /* which safetensors lacks */
            tensors[p].form = (struct form){HM_FLOAT64, .rank = 2, .shape = {count, 2}};
        named[p] = (struct named_array){names[p], &tensors[p]};
    }
    return form_parts(form);
}

/* Puts the metadata in front of what a header of the tensors alone lists. */
static hm_status put_header(struct blob *out, const struct file_header *header, struct error *err)
{
    struct array tensors[N_PARTS] = {0};
    struct named_array named[N_PARTS];
    struct file_pieces file;
    if (format_write(FORMAT_SAFETENSORS, named, list_tensors(header, tensors, named), &file, err) != HM_OK)
        return err->status;
    const struct form *form = &header->form;
    uint64_t length = 0;
    blob_append(out, &length, LENGTH_BYTES);
    blob_puts(out, "{\"__metadata__\":{");
    put_numbers(out, "hotmat", &(int64_t){STATE_FORMAT}, 1);
    put_field(out, "user", header->record.user);
    put_field(out, "name", header->record.name);
    put_numbers(out, "version", &header->record.version, 1);
    put_field(out, "dtype", dtype_name(form->dtype));
    put_numbers(out, "shape", form->shape, form->rank);
    put_numbers(out, "nnz", &form->nnz, 1);
    if (header->parent.text[0]) {
        put_field(out, "parent", header->parent.text);
        put_numbers(out, "changes", (int64_t[]){header->n_extents, header->n_bytes}, 2);
    }
    blob_printf(out, "\"layout\":\"%s\"},", layouts[form->layout]);
    blob_append(out, (const char *)file.pieces->data + LENGTH_BYTES + 1,
                file.pieces->size - LENGTH_BYTES - 1);
    blob_printf(out, "%*s", (int)(-out->size % 8), "");
    length = out->size - LENGTH_BYTES;
    memcpy(out->data, &length, LENGTH_BYTES);
    file_pieces_free(&file);
    return out->failed ? fail_no_memory(err) : HM_OK;
}

static int64_t body_bytes(const struct file_header *header)
{
    return header->parent.text[0] ? header->n_extents * (int64_t)sizeof(struct extent) + header->n_bytes
                                  : form_bytes(&header->form);
}

/* ---- Writing ---- */

static void write_all(struct stream *stream, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size && !stream->failure;) {
        ssize_t written = write(stream->descriptor, bytes + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            stream->failure = errno;
    }
}

static void stream_flush(struct stream *stream)
{
    XXH3_64bits_update(&stream->hash, stream->chunk->data, stream->chunk->size);
    write_all(stream, stream->chunk->data, stream->chunk->size);
    stream->chunk->size = 0;
}

static size_t room_in_chunk(struct stream *stream)
{
    if (stream->chunk->size == stream->chunk->capacity)
        stream_flush(stream);
    return stream->chunk->capacity - stream->chunk->size;
}

static void stream_write(struct stream *stream, const char *bytes, size_t size)
{
    for (size_t done = 0, some; done < size && !stream->failure; done += some) {
        some = (size_t)min64((int64_t)(size - done), (int64_t)room_in_chunk(stream));
        blob_append(stream->chunk, bytes + done, some);
    }
}

static hm_status open_draft(const struct state_folder *folder, const char *draft, struct stream *stream,
                            struct error *err)
{
    unlinkat(folder->root, draft, 0);
    stream->descriptor = openat(folder->root, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return stream->descriptor < 0 ? fail_on_disk(folder, "write", "a value", err) : HM_OK;
}

/* `status` is how the writing has gone, the stream's own failure aside. */
static hm_status close_draft(const struct state_folder *folder, const char *draft, struct stream *stream,
                             hm_status status, const struct file_name *name, struct error *err)
{
    if (status == HM_OK && !stream->failure &&
        (fsync(stream->descriptor) != 0 || renameat(folder->root, draft, folder->values, name->text) != 0))
        stream->failure = errno;
    if (status == HM_OK && (errno = stream->failure))
        status = fail_on_disk(folder, "write", "a value", err);
    if (stream->descriptor >= 0)
        close(stream->descriptor);
    if (status != HM_OK)
        unlinkat(folder->root, draft, 0);
    return status;
}

static hm_status begin_file(const struct state_folder *folder, const char *draft,
                            const struct file_header *header, struct stream *stream, struct error *err)
{
    XXH3_64bits_reset(&stream->hash);
    stream->descriptor = -1;
    if (!(stream->chunk = blob_new((size_t)min64(MAX_HEADER + body_bytes(header), CHUNK_BYTES))))
        return fail_no_memory(err);
    if (put_header(stream->chunk, header, err) != HM_OK)
        return err->status;
    return open_draft(folder, draft, stream, err);
}

static hm_status end_file(const struct state_folder *folder, const char *draft, struct stream *stream,
                          hm_status status, struct file_name *name, struct error *err)
{
    if (status == HM_OK) {
        stream_flush(stream);
        *name = file_name_new(XXH3_64bits_digest(&stream->hash));
    }
    status = close_draft(folder, draft, stream, status, name, err);
    blob_release(stream->chunk);
    return status;
}

hm_status value_file_write(const struct state_folder *folder, const char *draft,
                           const struct file_header *header, struct port *source, struct file_name *name,
                           struct error *err)
{
    struct stream stream = {0};
    hm_status status = begin_file(folder, draft, header, &stream, err);
    for (int place = 0; place < form_parts(&header->form); place++) {
        struct extent extent = {part_in_place(&header->form, place), 0, 0};
        int64_t size = form_part_bytes(&header->form, (enum part)extent.part);
        for (; status == HM_OK && !stream.failure && extent.offset < size; extent.offset += extent.size) {
            extent.size = min64(size - extent.offset, (int64_t)room_in_chunk(&stream));
            status = source->move(source, extent, stream.chunk->data + stream.chunk->size, err);
            stream.chunk->size += (size_t)extent.size;
            /* Or the last sync would have all of a large file to write, and hold up every other. */
            if (extent.offset)
                sync_file_range(stream.descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
        }
    }
    return end_file(folder, draft, &stream, status, name, err);
}

struct extent_list {
    struct port port;
    struct blob *extents;
    int64_t n_bytes;
};

/* One that goes on from the last joins it. */
static hm_status list_extent(struct port *port, struct extent extent, void *bytes, struct error *err)
{
    (void)bytes;
    struct extent_list *list = CONTAINER_OF(port, struct extent_list, port);
    struct blob *extents = list->extents;
    struct extent *last = extents->size ? (struct extent *)(extents->data + extents->size) - 1 : NULL;
    if (last && last->part == extent.part && last->offset + last->size == extent.offset)
        last->size += extent.size;
    else
        blob_append(extents, &extent, sizeof extent);
    list->n_bytes += extent.size;
    return extents->failed ? fail_no_memory(err) : HM_OK;
}

static hm_status write_bytes(struct port *port, struct extent extent, void *bytes, struct error *err)
{
    (void)err;
    stream_write(CONTAINER_OF(port, struct stream, port), bytes, (size_t)extent.size);
    return HM_OK;
}

hm_status patch_file_write(const struct state_folder *folder, const char *draft, struct file_header *header,
                           replay_fn *replay, const void *changes, struct file_name *name, struct error *err)
{
    struct extent_list list = {{list_extent}, blob_new(0), 0};
    hm_status status = list.extents ? replay(changes, &list.port, err) : fail_no_memory(err);
    if (status == HM_OK) {
        header->n_extents = (int64_t)(list.extents->size / sizeof(struct extent));
        header->n_bytes = list.n_bytes;
        struct stream stream = {.port.move = write_bytes};
        if ((status = begin_file(folder, draft, header, &stream, err)) == HM_OK) {
            stream_write(&stream, list.extents->data, list.extents->size);
            status = replay(changes, &stream.port, err);
        }
        status = end_file(folder, draft, &stream, status, name, err);
    }
    blob_release(list.extents);
    return status;
}

/* ---- Reading ---- */

/* False for damage. */
static bool get_field(const char *header, const char *key, char *out, size_t room)
{
    char opening[32];
    int skip = snprintf(opening, sizeof opening, "\"%s\":\"", key);
    const char *at = strstr(header, opening);
    if (!at)
        return false;
    size_t length = 0;
    for (at += skip; *at && *at != '"' && length + 1 < room; at++) {
        bool escaped = at[0] == '%' && at[1] && at[2];
        out[length++] = (char)(escaped ? strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : *at);
        at += escaped ? 2 : 0;
    }
    out[length] = '\0';
    return *at == '"';
}

/* Gives their count, or -1 for damage. */
static int get_numbers(const char *header, const char *key, int64_t *out, int room)
{
    struct shape_text field;
    if (!get_field(header, key, field.text, sizeof field.text))
        return -1;
    int count = 0;
    for (char *at = field.text; *at; at += *at == 'x') {
        if (count == room || !isdigit((unsigned char)*at))
            return -1;
        out[count++] = strtoll(at, &at, 10);
    }
    return count;
}

static bool get_metadata(const char *header, struct record *record, struct form *form)
{
    char dtype[16], layout[16];
    if (!get_field(header, "user", record->user, sizeof record->user) ||
        !get_field(header, "name", record->name, sizeof record->name) ||
        get_numbers(header, "version", &record->version, 1) != 1 ||
        !get_field(header, "dtype", dtype, sizeof dtype) || get_numbers(header, "nnz", &form->nnz, 1) != 1 ||
        !get_field(header, "layout", layout, sizeof layout))
        return false;
    form->dtype = dtype_named(dtype, strlen(dtype));
    form->layout = strcmp(layout, layouts[HM_CSR]) == 0 ? HM_CSR : HM_DENSE;
    form->rank = get_numbers(header, "shape", form->shape, HM_MAX_RANK);
    if (form_check(form, &(struct error){0}) != HM_OK)
        return false;
    if (strcmp(layout, layouts[HM_FUNCTION]) == 0)
        form->layout = HM_FUNCTION;
    return form->layout != HM_FUNCTION || (form->dtype == HM_UINT8 && form->rank == 1);
}

static bool get_changes(const char *text, struct file_header *header)
{
    int64_t counts[2];
    if (!strstr(text, "\"parent\":"))
        return true;
    if (!get_field(text, "parent", header->parent.text, sizeof header->parent.text) ||
        !file_name_parse(header->parent.text, &(uint64_t){0}) || get_numbers(text, "changes", counts, 2) != 2)
        return false;
    header->n_extents = counts[0];
    header->n_bytes = counts[1];
    return max64(counts[0], counts[1]) <= 16 * MAX_DENSE_SIZE;
}

static void stream_read(struct stream *stream, void *bytes, size_t size)
{
    for (size_t done = 0; done < size && !stream->failure;) {
        char *to = (char *)bytes + done;
        ssize_t got = read(stream->descriptor, to, (size_t)min64((int64_t)(size - done), CHUNK_BYTES));
        if (got > 0) {
            XXH3_64bits_update(&stream->hash, to, (size_t)got);
            done += (size_t)got;
        } else if (got == 0 || errno != EINTR) {
            stream->failure = got ? errno : ENODATA; /* it shrank meanwhile */
        }
    }
}

/* The verdicts of these three count only if the stream has not failed. */

static hm_status read_header(struct stream *stream, int64_t size, int64_t *format, struct file_header *header,
                             struct error *err)
{
    char text[MAX_HEADER + 1] = "";
    uint64_t length = 0;
    if ((size -= (int64_t)LENGTH_BYTES) < 0)
        return fail(err, HM_FORMAT, "it has no header");
    stream_read(stream, &length, LENGTH_BYTES);
    if (length > (uint64_t)min64(size, MAX_HEADER))
        return fail(err, HM_FORMAT, "its header is damaged or cut short");
    stream_read(stream, text, length);
    if (get_numbers(text, "hotmat", format, 1) != 1 || !get_metadata(text, &header->record, &header->form) ||
        !get_changes(text, header))
        return fail(err, HM_FORMAT, "its header is damaged");
    if (size - (int64_t)length != body_bytes(header))
        return fail(err, HM_FORMAT, "it has %" PRId64 " bytes of values instead of %" PRId64,
                    size - (int64_t)length, body_bytes(header));
    return HM_OK;
}

static hm_status read_extent(struct stream *stream, struct extent extent, const struct form *bounds,
                             struct port *sink, struct error *err)
{
    if (!extent_is_within(extent, bounds))
        return fail(err, HM_FORMAT, "it has values outside its matrix");
    hm_status status = HM_OK;
    for (int64_t end = extent.offset + extent.size;
         status == HM_OK && !stream->failure && extent.offset < end; extent.offset += extent.size) {
        extent.size = min64(end - extent.offset, (int64_t)stream->chunk->capacity);
        stream_read(stream, stream->chunk->data, (size_t)extent.size);
        status = sink->move(sink, extent, stream->chunk->data, err);
    }
    return status;
}

static hm_status read_body(struct stream *stream, const struct file_header *header, const struct form *bounds,
                           struct port *sink, struct error *err)
{
    bool is_whole = !header->parent.text[0];
    int64_t count = is_whole ? form_parts(&header->form) : header->n_extents, left = header->n_bytes;
    struct extent *extents = calloc((size_t)count + 1, sizeof *extents);
    stream->chunk = blob_new((size_t)min64(body_bytes(header) + 1, CHUNK_BYTES));
    hm_status status = extents && stream->chunk ? HM_OK : fail_no_memory(err);
    if (status == HM_OK && !is_whole)
        stream_read(stream, extents, (size_t)count * sizeof *extents);
    for (int64_t i = 0; i < count && status == HM_OK && !stream->failure; i++) {
        enum part part = part_in_place(&header->form, is_whole ? (int)i : 0);
        if (is_whole)
            extents[i] = (struct extent){part, 0, form_part_bytes(&header->form, part)};
        else if (extents[i].size < 0 || (left -= extents[i].size) < 0)
            status = fail(err, HM_FORMAT, "its list of changes is damaged");
        if (status == HM_OK)
            status = read_extent(stream, extents[i], bounds, sink, err);
    }
    free(extents);
    blob_release(stream->chunk);
    return status;
}

hm_status value_file_read(const struct state_folder *folder, const struct file_name *name,
                          struct file_header *header, struct port *sink, const struct form *bounds,
                          struct error *err)
{
    *header = (struct file_header){0};
    struct stream stream = {.descriptor = openat(folder->values, name->text, O_RDONLY | O_CLOEXEC)};
    if (stream.descriptor < 0)
        return errno == ENOENT ? fail(err, HM_NOT_FOUND, "it is missing")
                               : fail_on_disk(folder, "open the value", name->text, err);
    XXH3_64bits_reset(&stream.hash);
    struct stat about;
    int64_t format = 0;
    uint64_t checksum;
    hm_status status = HM_OK;
    if (fstat(stream.descriptor, &about) != 0)
        stream.failure = errno;
    else
        status = read_header(&stream, about.st_size, &format, header, err);
    if (status == HM_OK && sink && !stream.failure)
        status = read_body(&stream, header, bounds ? bounds : &header->form, sink, err);
    close(stream.descriptor);

    if ((errno = stream.failure))
        return fail_on_disk(folder, "read the value", name->text, err);
    if (status != HM_OK || !sink)
        return status;
    if (!file_name_parse(name->text, &checksum) || checksum != XXH3_64bits_digest(&stream.hash))
        return fail(err, HM_FORMAT, "its checksum is wrong");
    return format > STATE_FORMAT ? fail_later_format(folder, format, err) : HM_OK;
}

static hm_status ignore_bytes(struct port *port, struct extent extent, void *bytes, struct error *err)
{
    (void)port, (void)extent, (void)bytes, (void)err;
    return HM_OK;
}

hm_status value_file_check(const struct state_folder *folder, const struct file_name *name,
                           struct file_header *header, struct error *err)
{
    return value_file_read(folder, name, header, &(struct port){ignore_bytes}, NULL, err);
}
