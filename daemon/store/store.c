#include "store/store.h"

#include <inttypes.h>
#include <stdio.h>

struct entry *store_find(const struct store *store, const char *name)
{
    struct entry *entry;
    HASH_FIND_STR(store->entries, name, entry);
    return entry;
}

bool entry_is_in_family(const struct entry *entry, const char *family, size_t stem, bool unsettled)
{
    if (strncmp(entry->name, family, stem) != 0 || (entry->name[stem] && entry->name[stem] != '.'))
        return false;
    return (unsettled && entry->writer) ||
           (entry->version && (entry->name[stem] || entry_is_function(entry)));
}

hm_status store_ensure(struct store *store, const char *name, struct entry **out, struct error *err)
{
    if ((*out = store_find(store, name)))
        return HM_OK;
    if (HASH_COUNT(store->entries) >= store->max_names)
        return fail(err, HM_OUT_OF_MEMORY,
                    "cannot store %s: you already have %" PRId64
                    " names, the limit (--max-names); delete some",
                    name, store->max_names);
    struct entry *entry = calloc(1, sizeof *entry);
    if (!entry)
        return fail_no_memory(err);
    snprintf(entry->name, sizeof entry->name, "%s", name);
    entry->store = store;
    HASH_ADD_STR(store->entries, name, entry);
    if (!entry->hh.tbl) {
        free(entry);
        return fail_no_memory(err);
    }
    store->changes++;
    *out = entry;
    return HM_OK;
}

static void count(struct entry *entry, int change)
{
    struct store *store = entry->store;
    store->changes++;
    store->n_values += change;
    store->charge += change * entry->content->charge;
    if (entry->terms.persist) {
        store->n_persisted += change;
        store->persisted_bytes += change * form_bytes(&entry->content->value.form);
    }
}

void entry_erase(struct entry *entry)
{
    if (!entry->version)
        return;
    count(entry, -1);
    content_set_entry(entry->store->contents, entry->content, NULL, entry->terms.stays_off_disk);
    content_release(entry->store->contents, &entry->content);
    entry->version = 0;
    entry->terms = (struct terms){0};
}

void entry_write(struct entry *entry, struct content *content, int64_t version, const struct terms *terms)
{
    content_retain(content);
    entry_erase(entry);
    entry->content = content;
    entry->version = version;
    entry->terms = *terms;
    content_set_entry(entry->store->contents, content, entry, terms->stays_off_disk);
    if (terms->stays_off_disk)
        content_set_file(entry->store->contents, content, NULL, NULL);
    count(entry, 1);
}

void entry_tidy(struct entry *entry)
{
    if (entry->version || entry->writer || entry->waiters || entry->released)
        return;
    entry->store->changes++;
    HASH_DEL(entry->store->entries, entry); /* NOLINT(clang-analyzer-unix.Malloc): uthash */
    free(entry);
}

void store_clear(struct store *store)
{
    struct entry *entry, *next;
    HASH_ITER(hh, store->entries, entry, next) {
        entry_erase(entry);
        entry_tidy(entry);
    }
}
