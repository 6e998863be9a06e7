#include "net/socket/decode.h"

#include "base/common.h"
#include "format/array/sparse.h"
#include "net/socket/lease.h"
#include "net/socket/prepared.h"
#include "net/socket/region.h"
#include "net/socket/tenant.h"

#include <inttypes.h>

/* What a body may have beside its program. */
#define MAX_DESCRIPTOR_BYTES (4 * MIB)

static bool hold(struct operation *op, struct region *region)
{
    for (int i = op->n_regions; i-- > 0;)
        if (op->regions[i] == region)
            return true;
    if (!MAKE_ROOM(op->regions, op->region_capacity, op->n_regions + 1))
        return false;
    op->regions[op->n_regions++] = region;
    region_use(region);
    return true;
}

inline hm_status decode_span(struct operation *op, uint64_t address, uint64_t size, size_t alignment,
                             struct span *out, struct error *err)
{
    const struct connection *connection = op->connection;
    int id = (int)wire_region_of(address);
    uint64_t offset = wire_offset_of(address);
    struct region *region = id < connection->region_capacity ? connection->regions[id] : NULL;
    if (!region)
        return fail(err, HM_BAD_REQUEST, "region %d is not attached", id);
    if (offset > region->size || size > region->size - offset)
        return fail(err, HM_BAD_REQUEST,
                    "%" PRIu64 " bytes at offset %" PRIu64 " pass the end of region %d, which has %" PRIu64,
                    size, offset, id, region->size);
    if (id == 0 && offset < rings_size(connection->rings.slots))
        return fail(err, HM_BAD_REQUEST, "offset %" PRIu64 " of region 0 lies in the rings", offset);
    if (offset & (alignment - 1))
        return fail(err, HM_BAD_REQUEST, "offset %" PRIu64 " of region %d is not a multiple of %zu", offset,
                    id, alignment);
    if (!hold(op, region))
        return fail_no_memory(err);
    *out = (struct span){region->base + offset, size, region};
    return HM_OK;
}

static hm_status decode_in_mapping(struct operation *op, uint64_t address, uint64_t size, size_t alignment,
                                   struct span *out, struct error *err)
{
    const struct connection *connection = op->connection;
    struct mapping *mapping =
        mapping_find(connection->server->engine, connection->session, mapping_number_of(address));
    if (!mapping)
        return fail(err, HM_NOT_FOUND, "you have no mapping at the address %#" PRIx64, address);
    uint64_t offset = address - address_of_mapping(mapping), whole = (uint64_t)mapping->size;
    if (offset > whole || size > whole - offset)
        return fail(err, HM_BAD_REQUEST,
                    "%" PRIu64 " bytes at offset %" PRIu64 " pass the end of a mapping, which has %" PRIu64,
                    size, offset, whole);
    if (offset & (alignment - 1))
        return fail(err, HM_BAD_REQUEST, "offset %" PRIu64 " of a mapping is not a multiple of %zu", offset,
                    alignment);
    if (!MAKE_ROOM(op->mappings, op->mapping_capacity,
                   op->n_mappings + 1)) /* NOLINT(bugprone-sizeof-expression) */
        return fail_no_memory(err);
    op->mappings[op->n_mappings++] = mapping_retain(mapping);
    *out = (struct span){(char *)mapping->buffer->address + offset, size, NULL};
    return HM_OK;
}

static void *find_in_mapping(struct request *request, int index, int64_t bytes)
{
    const struct operation *op = CONTAINER_OF(request, struct operation, request);
    const struct span *buffer = index < op->n_buffers ? &op->buffers[index] : NULL;
    return buffer && buffer->data && !buffer->region && (uint64_t)bytes <= buffer->size ? buffer->data : NULL;
}

static hm_status decode_buffer_in_mapping(struct operation *op, struct wire_span span, struct span *out,
                                          struct error *err)
{
    if (decode_in_mapping(op, span.address, span.size, 1, out, err) != HM_OK)
        return err->status;
    op->request.find_in_mapping = find_in_mapping;
    if (op->mappings[op->n_mappings - 1]->version)
        return fail(err, HM_FORBIDDEN, "an exported matrix is read-only, so no output can go there");
    return HM_OK;
}

static hm_status check_body_size(const struct operation *op, size_t size, struct error *err)
{
    const struct limits *limits = op->connection->server->limits;
    if (op->code == WIRE_PUT &&
        size / (sizeof(struct wire_input) + HM_MAX_NAME + 1) <= (uint64_t)limits->max_names)
        return HM_OK;
    if ((int64_t)size - MAX_DESCRIPTOR_BYTES <= limits->max_program_bytes)
        return HM_OK;
    if (op->code == WIRE_PUT)
        return fail(err, HM_TOO_LARGE, "the request has more arrays than the %" PRId64 " of --max-names",
                    limits->max_names);
    return fail(err, HM_TOO_LARGE,
                "a request of %zu bytes is past the limit: %" PRId64 " for its program, and %" PRId64
                " to describe its inputs",
                size, limits->max_program_bytes, MAX_DESCRIPTOR_BYTES);
}

/* To op->body. `submission` is itself a copy. */
static hm_status decode_body(struct operation *op, const struct wire_submission *submission,
                             struct error *err)
{
    size_t size = submission->body_size;
    if (check_body_size(op, size, err) != HM_OK)
        return err->status;
    struct span from = {.data = (char *)submission->body};
    if (size > WIRE_INLINE_BODY) {
        hm_status status = decode_span(op, submission->body[0], size, 1, &from, err);
        if (status != HM_OK)
            return status;
    }
    if (!op->body)
        op->body = blob_new(size);
    if (!op->body)
        return fail_no_memory(err);
    op->body->size = 0;
    if (!blob_reserve(op->body, size))
        return fail_no_memory(err);
    copy_from_client(op->body->data, from.data, size);
    op->body->size = size;
    op->body->data[size] = '\0'; /* so every offset in it starts a string */
    op->held_bytes += (int64_t)size;
    return HM_OK;
}

static inline hm_status decode_part(struct operation *op, uint64_t address, int64_t count, hm_dtype dtype,
                                    struct array *array, enum part part, struct error *err)
{
    static _Alignas(max_align_t) char nothing[sizeof(int64_t)];
    struct span span = {.data = nothing};
    uint64_t bytes = (uint64_t)count * dtype_size(dtype);
    array->on_device = count && wire_is_in_mapping(address) && array->form.layout == HM_DENSE;
    hm_status status = array->on_device
                           ? decode_in_mapping(op, address, bytes, dtype_alignment(dtype), &span, err)
                       : count ? decode_span(op, address, bytes, dtype_alignment(dtype), &span, err)
                               : HM_OK;
    array->part[part] = span.data;
    array->pinned = span.region && span.region->pinned;
    return status;
}

static hm_status decode_buffers(struct operation *op, const char *spans, int count, struct error *err)
{
    if (!MAKE_ROOM(op->buffers, op->buffer_capacity, count))
        return fail_no_memory(err);
    for (int i = 0; i < count; i++) {
        struct wire_span span;
        memcpy(&span, spans + (size_t)i * sizeof span, sizeof span);
        op->buffers[i].data = NULL;
        hm_status status = wire_is_in_mapping(span.address)
                               ? decode_buffer_in_mapping(op, span, &op->buffers[i], err)
                           : span.address ? decode_span(op, span.address, span.size, 1, &op->buffers[i], err)
                                          : HM_OK;
        if (status != HM_OK)
            return status;
    }
    op->n_buffers = count;
    return HM_OK;
}

/* `array` has the form that was prepared. */
static hm_status decode_given(struct operation *op, const char *wire, bool is_resized, struct array *array,
                              struct error *err)
{
    struct form *form = &array->form;
    struct wire_resized given = {.axis = HM_MAX_RANK};
    if (is_resized)
        memcpy(&given, wire, sizeof given);
    else
        memcpy(&given.address, wire, sizeof given.address);
    if (given.axis < form->rank) {
        form->shape[given.axis] = given.size;
        if (form_check(form, err) != HM_OK)
            return err->status;
    }
    return decode_part(op, given.address, form_values(form), form->dtype, array, PART_VALUES, err);
}

hm_status decode_run(struct operation *op, const struct wire_submission *submission, struct error *err)
{
    hm_status status = prepared_find(op, submission->id, err);
    if (status != HM_OK)
        return status;
    const struct prepared *program = op->program;
    if (!program->runnable)
        return fail(err, HM_BAD_REQUEST,
                    "program %d has a sparse input or is not yet prepared: send it as a JOB", submission->id);
    bool is_resized = submission->op == WIRE_RUN_RESIZED;
    size_t each = is_resized ? sizeof(struct wire_resized) : sizeof(uint64_t);
    size_t size = submission->body_size, input_bytes = (size_t)program->n_given * each;
    if (size < input_bytes || (size - input_bytes) % sizeof(struct wire_span))
        return fail(err, HM_BAD_REQUEST, "%zu bytes are not %d inputs and some spans", size,
                    program->n_given);
    const char *body = (const char *)submission->body;
    if (size > WIRE_INLINE_BODY) {
        status = decode_body(op, submission, err);
        if (status != HM_OK)
            return status;
        body = op->body->data;
    }
    if (!MAKE_ROOM(op->inputs, op->input_capacity, program->n_inputs))
        return fail_no_memory(err);

    op->held_bytes += program->n_inputs * (int64_t)sizeof *op->inputs;
    for (int i = 0; i < program->n_inputs && status == HM_OK; i++) {
        struct input *input = &op->inputs[i];
        *input = program->inputs[i];
        if (input->ref)
            continue;
        status = decode_given(op, body, is_resized, &input->array, err);
        body += each;
    }
    if (status != HM_OK)
        return status;
    op->request.kind = REQUEST_JOB;
    op->request.inputs = op->inputs;
    op->request.n_inputs = program->n_inputs;
    op->flags = program->flags;
    op->request.options = program->options;
    op->request.terms = program->terms;
    return decode_buffers(op, body, (int)((size - input_bytes) / sizeof(struct wire_span)), err);
}

static hm_status decode_form(const struct wire_array *wire, struct form *form, struct error *err)
{
    *form = (struct form){.dtype = wire->dtype, .layout = wire->layout, .rank = wire->rank};
    for (int d = 0; d < wire->rank && d < HM_MAX_RANK; d++)
        form->shape[d] = wire->shape[d];
    if (form->layout == HM_CSR)
        form->nnz = wire->nnz;
    return form_check(form, err);
}

static hm_status decode_array(struct operation *op, const struct wire_array *wire, struct array *array,
                              struct error *err)
{
    const struct form *form = &array->form;
    hm_status status = decode_form(wire, &array->form, err);
    if (status != HM_OK)
        return status;
    if (wire->flags & ~(uint32_t)WIRE_WEAK)
        return fail(err, HM_BAD_REQUEST, "unknown flags for an array: %#x", wire->flags);
    array->weak = wire->flags & WIRE_WEAK;
    if (array->weak && (op->code == WIRE_PUT || form->layout != HM_DENSE ||
                        (form->dtype != HM_BOOL && form->dtype != HM_INT64 && form->dtype != HM_FLOAT64 &&
                         form->dtype != HM_COMPLEX128)))
        return fail(err, HM_DTYPE, "only a job's dense bool, int64, float64 or complex128 input can be weak");
    status = decode_part(op, wire->values, form_values(form), form->dtype, array, PART_VALUES, err);
    if (status != HM_OK || form->layout == HM_DENSE)
        return status;

    if (wire->index_dtype != HM_INT32 && wire->index_dtype != HM_INT64)
        return fail(err, HM_DTYPE, "a sparse array's indices are int32 or int64");
    status = decode_part(op, wire->indptr, form_rows(form) + 1, wire->index_dtype, array, PART_INDPTR, err);
    if (status == HM_OK)
        status = decode_part(op, wire->indices, form->nnz, wire->index_dtype, array, PART_INDICES, err);
    return status;
}

static hm_status decode_string(const struct operation *op, uint32_t offset, const char **out,
                               struct error *err)
{
    if (offset >= op->body->size)
        return fail(err, HM_BAD_REQUEST, "a string's offset, %u, is past the request's %zu bytes", offset,
                    op->body->size);
    *out = offset ? op->body->data + offset : NULL;
    return HM_OK;
}

static hm_status decode_input(struct operation *op, const struct wire_input *wire, bool is_named,
                              struct input *input, struct error *err)
{
    *input = (struct input){.version = wire->version};
    if (!is_named)
        return decode_array(op, &wire->array, &input->array, err);
    hm_status status = decode_string(op, wire->name, &input->name, err);
    if (status == HM_OK)
        status = name_check(input->name ? input->name : "", err);
    if (status == HM_OK)
        status = decode_string(op, wire->ref, &input->ref, err);
    if (status == HM_OK && input->ref && op->code == WIRE_PUT)
        return fail(err, HM_BAD_REQUEST, "a PUT takes values, and %s is a ref: copy it with `store` in a job",
                    input->name);
    if (status != HM_OK || input->ref)
        return status;
    if (input->version)
        return fail(err, HM_BAD_REQUEST, "input %s has a version but no ref", input->name);
    return decode_array(op, &wire->array, &input->array, err);
}

static hm_status decode_inputs(struct operation *op, const struct wire_input *wire, int count, bool are_named,
                               struct error *err)
{
    if (!MAKE_ROOM(op->inputs, op->input_capacity, count))
        return fail_no_memory(err);
    op->held_bytes += count * (int64_t)sizeof *op->inputs;
    int64_t sparse_bytes = 0, memory = op->connection->server->limits->memory;
    for (int i = 0; i < count; i++) {
        hm_status status = decode_input(op, &wire[i], are_named, &op->inputs[i], err);
        if (status != HM_OK)
            return status;
        const struct form *form = &op->inputs[i].array.form;
        sparse_bytes += form->layout == HM_CSR ? form_bytes(form) : 0;
        if (sparse_bytes > memory)
            return fail(err, HM_OUT_OF_MEMORY,
                        "the request's sparse arrays take more than the %" PRId64 " bytes of --memory",
                        memory);
    }
    op->held_bytes += sparse_bytes;
    op->wire_inputs = sparse_bytes ? wire : NULL;
    op->n_wire_inputs = count;
    return HM_OK;
}

static hm_status decode_change(bool on, bool off, const char *term, enum term_change *change,
                               struct error *err)
{
    if (on && off)
        return fail(err, HM_BAD_REQUEST, "the terms both set and clear %s: choose one", term);
    *change = on ? TERM_ON : off ? TERM_OFF : TERM_KEEP;
    return HM_OK;
}

static hm_status decode_changes(const struct wire_terms *wire, struct request *request, struct error *err)
{
    uint64_t flags = wire->flags;
    struct terms_change *terms = &request->terms;
    if (request->kind == REQUEST_GET || request->kind == REQUEST_DELETE || request->kind == REQUEST_LIST ||
        request->kind == REQUEST_EXPORT)
        return flags & ~(uint64_t)WIRE_CONDITIONS || wire->ttl_ms
                   ? fail(err, HM_BAD_REQUEST,
                          "reading or deleting a name changes no terms: give only a condition")
                   : HM_OK;
    terms->ttl_ms = wire->ttl_ms;
    if (decode_change(flags & WIRE_PERSIST, flags & WIRE_NO_PERSIST, "persist", &terms->persist, err) !=
            HM_OK ||
        decode_change(flags & WIRE_SHARE, flags & WIRE_NO_SHARE, "share", &terms->share, err) != HM_OK ||
        decode_change(flags & WIRE_TEMPORARY, flags & WIRE_NO_TEMPORARY, "temporary", &terms->temporary,
                      err) != HM_OK)
        return err->status;
    return decode_change(wire->ttl_ms != 0, flags & WIRE_NO_TTL, "ttl", &terms->ttl, err);
}

static hm_status decode_condition(const struct wire_terms *wire, struct request *request, struct error *err)
{
    bool absent = wire->flags & WIRE_IF_ABSENT, present = wire->flags & WIRE_IF_PRESENT || wire->if_version;
    if (!absent && !present)
        return HM_OK;
    if (request->kind == REQUEST_JOB)
        return fail(err, HM_BAD_REQUEST,
                    "a job's terms take no condition: give an input a ref and a version");
    if (request->kind == REQUEST_LIST)
        return fail(err, HM_BAD_REQUEST, "a LIST takes no condition");
    if (absent && present)
        return fail(err, HM_BAD_REQUEST, "a name cannot be both absent and present: choose one condition");
    request->precondition = (struct precondition){.kind = absent ? IF_NONE_MATCH : IF_MATCH,
                                                  .n_versions = wire->if_version != 0,
                                                  .versions = &wire->if_version};
    return HM_OK;
}

/* Fills in the request's terms and its precondition, which points into `wire`. */
static hm_status decode_terms(const struct wire_terms *wire, struct request *request, struct error *err)
{
    if (wire->flags & ~(uint64_t)WIRE_TERMS_FLAGS)
        return fail(err, HM_BAD_REQUEST, "unknown flags for terms: %#" PRIx64, wire->flags);
    hm_status status = decode_changes(wire, request, err);
    return status == HM_OK ? decode_condition(wire, request, err) : status;
}

static hm_status decode_job(struct operation *op, const struct wire_request *wire, const char *text, int id,
                            struct error *err)
{
    struct request *request = &op->request;
    if (wire->flags & ~(uint32_t)(WIRE_JOB_FLAGS | WIRE_SEEDED | WIRE_NAMES))
        return fail(err, HM_BAD_REQUEST, "unknown flags for a job: %#x", wire->flags);
    if ((wire->flags & WIRE_PRIORITIES) == WIRE_PRIORITIES)
        return fail(err, HM_BAD_REQUEST, "a job's priority cannot be both low and high");
    if (wire->timeout_ms < 0)
        return fail(err, HM_BAD_REQUEST, "a timeout cannot be %" PRId64 " ms: use 0 for none",
                    wire->timeout_ms);
    op->flags = wire->flags;
    request->kind = REQUEST_JOB;
    request->inputs = op->inputs;
    request->n_inputs = (int)wire->n_inputs;
    request->options = (struct job_options){.tf32 = wire->flags & WIRE_TF32,
                                            .deterministic = wire->flags & WIRE_DETERMINISTIC,
                                            .explain = wire->flags & WIRE_EXPLAIN,
                                            .profile = wire->flags & WIRE_PROFILE,
                                            .brief = !(wire->flags & (FLAGS_FOR_JSON | WIRE_NAMES)),
                                            .has_seed = wire->flags & WIRE_SEEDED,
                                            .seed = wire->seed,
                                            .priority = wire->flags & WIRE_LOW_PRIORITY    ? PRIORITY_LOW
                                                        : wire->flags & WIRE_HIGH_PRIORITY ? PRIORITY_HIGH
                                                                                           : PRIORITY_NORMAL,
                                            .timeout_ms = wire->timeout_ms};
    if (decode_terms(&wire->terms, request, err) != HM_OK)
        return err->status;
    bool prepared = op->code == WIRE_JOB && id != 0;
    if (prepared == (text != NULL))
        return fail(err, HM_BAD_REQUEST, "a job has either a text or a prepared program");
    if (prepared)
        return prepared_find(op, id, err);
    request->text = text;
    request->text_size = strlen(text);
    return op->code == WIRE_PREPARE ? prepared_open(op, id, err) : HM_OK;
}

static hm_status decode_named(struct operation *op, const struct wire_request *wire, const char *name,
                              struct error *err)
{
    struct request *request = &op->request;
    bool puts_all = op->code == WIRE_PUT && !name && wire->n_inputs > 0;
    if ((!puts_all && (!name || wire->n_inputs != (op->code == WIRE_PUT))) || wire->flags ||
        wire->timeout_ms || wire->n_buffers > (op->code == WIRE_GET))
        return fail(err, HM_BAD_REQUEST,
                    "PUT takes a name and one array, or named arrays; GET a name and at most one buffer; and "
                    "DESCRIBE, PATCH, "
                    "DELETE, LIST and EXPORT a name");
    if (op->code == WIRE_EXPORT && (strchr(name, '/') || family_stem(name)))
        return fail(err, HM_BAD_REQUEST,
                    "cannot export %.160s: give the plain name of one of your own matrices", name);
    if (!(op->connection->features & WIRE_ALL_NAMES) && op->code != WIRE_DELETE &&
        (puts_all || family_stem(name) ||
         strlen(strchr(name, '/') ? strchr(name, '/') + 1 : name) > WIRE_SHORT_NAME))
        return fail(
            err, HM_BAD_REQUEST,
            "this client knows no families, and no names of over %d characters: use a newer libhotmat",
            WIRE_SHORT_NAME);
    static const enum request_kind kinds[] = {
        [WIRE_PUT] = REQUEST_PUT,      [WIRE_GET] = REQUEST_GET,       [WIRE_DESCRIBE] = REQUEST_GET,
        [WIRE_PATCH] = REQUEST_PATCH,  [WIRE_DELETE] = REQUEST_DELETE, [WIRE_LIST] = REQUEST_LIST,
        [WIRE_EXPORT] = REQUEST_EXPORT};
    request->kind = kinds[op->code];
    request->name = name;
    request->inputs = op->inputs;
    request->n_inputs = puts_all ? (int)wire->n_inputs : 0;
    request->options.explain = op->code == WIRE_DESCRIBE;
    return decode_terms(&wire->terms, request, err);
}

/* It is in no session, since that would be the operator's own. */
static hm_status decode_operating(struct operation *op, const struct wire_request *wire, const char *text,
                                  struct error *err)
{
    struct request *request = &op->request;
    if (!op->connection->is_operator)
        return refuse_as_no_operator(err);
    if (decode_string(op, wire->user, &request->user, err) != HM_OK)
        return err->status;
    request->session = NULL;
    request->operator_name = op->connection->tenant->user->name;
    if (op->code == WIRE_DELETE || (op->code == WIRE_LIST && text))
        return decode_named(op, wire, text, err);
    if (op->code != WIRE_LIST && !is_for_operators(op->code))
        return fail(err, HM_BAD_REQUEST, "an operator lists, cancels and deletes, and gets no values");
    if (!request->user != (op->code == WIRE_LIST_USERS) || (text && op->code != WIRE_CANCEL_JOBS) ||
        wire->flags || wire->n_inputs || wire->n_buffers || wire->timeout_ms ||
        memcmp(&wire->terms, &(struct wire_terms){0}, sizeof wire->terms) != 0)
        return fail(err, HM_BAD_REQUEST,
                    "LIST_USERS takes nothing, LIST_JOBS a user, and CANCEL_JOBS a user and perhaps an id");
    static const enum request_kind kinds[] = {[WIRE_LIST] = REQUEST_LIST,
                                              [WIRE_LIST_USERS] = REQUEST_LIST_USERS,
                                              [WIRE_LIST_JOBS] = REQUEST_LIST_JOBS,
                                              [WIRE_CANCEL_JOBS] = REQUEST_CANCEL_JOBS};
    request->kind = kinds[op->code];
    request->name = text;
    return HM_OK;
}

hm_status decode_request(struct operation *op, const struct wire_submission *submission, struct error *err)
{
    hm_status status = decode_body(op, submission, err);
    if (status != HM_OK)
        return status;
    const struct wire_request *wire = (const struct wire_request *)op->body->data;
    if (op->body->size < sizeof *wire || wire->reserved[0] ||
        op->body->size - sizeof *wire < (uint64_t)wire->n_inputs * sizeof(struct wire_input) +
                                            (uint64_t)wire->n_buffers * sizeof(struct wire_span))
        return fail(err, HM_BAD_REQUEST, "a request's %zu bytes don't hold what its header lists",
                    op->body->size);
    if (wire->seed && !(wire->flags & WIRE_SEEDED))
        return fail(err, HM_BAD_REQUEST, "a request has a seed without the flag for one");
    const struct wire_input *inputs = (const struct wire_input *)(wire + 1);

    const char *text = NULL;
    status = decode_string(op, wire->text, &text, err);
    if (status == HM_OK && (wire->user || is_for_operators(op->code)))
        return decode_operating(op, wire, text, err);
    if (status == HM_OK)
        status = decode_buffers(op, (const char *)(inputs + wire->n_inputs), (int)wire->n_buffers, err);
    if (status == HM_OK)
        status = decode_inputs(op, inputs, (int)wire->n_inputs, op->code != WIRE_PUT || !text, err);
    if (status != HM_OK)
        return status;
    if (op->code == WIRE_JOB || op->code == WIRE_PREPARE)
        return decode_job(op, wire, text, submission->id, err);
    return decode_named(op, wire, text, err);
}

hm_status decode_size(struct operation *op, const struct wire_submission *submission, struct error *err)
{
    uint64_t size = submission->body[0];
    if (submission->body_size != sizeof size)
        return fail(err, HM_BAD_REQUEST, "ALLOCATE takes a size");
    if (size >> WIRE_MAPPING_BITS)
        return fail(err, HM_TOO_LARGE, "%" PRIu64 " bytes are more than a mapping can have", size);
    op->request.kind = REQUEST_ALLOCATE;
    op->request.size = (int64_t)size;
    return HM_OK;
}

hm_status decode_sparse_arrays(struct operation *op, struct error *err)
{
    for (int i = 0; i < op->n_wire_inputs; i++) {
        struct array given = op->inputs[i].array, checked = {0};
        if (given.form.layout != HM_CSR)
            continue;
        hm_status status =
            sparse_from_csr(&given.form, op->wire_inputs[i].array.index_dtype, given.part[PART_INDPTR],
                            given.part[PART_INDICES], given.part[PART_VALUES], &checked, err);
        if (status != HM_OK)
            return status;
        op->inputs[i].array = checked;
    }
    return HM_OK;
}
