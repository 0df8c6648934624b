#include "device/wisdom.h"

#include "base/status.h"
#include "device/archive.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MEMO_SLOTS = 4096 };

struct wisdom {
    pthread_mutex_t lock;
    struct records records;
    struct archive archive;
    _Atomic bool archived;
    struct {
        uint64_t key;
        void *data;
    } memos[MEMO_SLOTS];
};

/* Made on first use, so that a back end need know nothing of it. NULL if memory is short. */
static struct wisdom *lock(struct lathe_device *device) {
    struct wisdom *wisdom = device->wisdom;
    if (!wisdom) {
        struct wisdom *made = calloc(1, sizeof *made);
        if (!made) return NULL;
        pthread_mutex_init(&made->lock, NULL);
        if (atomic_compare_exchange_strong(&device->wisdom, &wisdom, made)) {
            wisdom = made;
        } else {
            pthread_mutex_destroy(&made->lock);
            free(made);
        }
    }
    pthread_mutex_lock(&wisdom->lock);
    return wisdom;
}

static void unlock(struct wisdom *wisdom) { pthread_mutex_unlock(&wisdom->lock); }

void lt_wisdom_scan(struct lathe_device *device, const char *prefix,
                    void (*visit)(void *context, const char *rest, const char *value), void *context) {
    struct wisdom *wisdom = lock(device);
    if (!wisdom) return;
    const struct records *records = &wisdom->records;
    const size_t length = strlen(prefix);
    for (size_t i = lt_records_seek(records, prefix);
         i < records->count && !strncmp(records->all[i].key, prefix, length); i++)
        if (*records->all[i].value) visit(context, records->all[i].key + length, records->all[i].value);
    unlock(wisdom);
}

static void copy_if_exact(void *found, const char *rest, const char *value) {
    if (!*rest) (void)snprintf(found, RECORD_VALUE_SIZE, "%s", value);
}

bool lt_wisdom_get(struct lathe_device *device, const char *key, char value[RECORD_VALUE_SIZE]) {
    *value = '\0';
    lt_wisdom_scan(device, key, copy_if_exact, value);
    return *value;
}

static void note(struct lathe_device *device, const char *key, const char *value, bool is_will) {
    struct wisdom *wisdom = lock(device);
    if (!wisdom) return;
    if (!is_will) (void)lt_records_set(&wisdom->records, key, value, true);
    if (wisdom->archived) lt_archive_note(&wisdom->archive, key, value, is_will);
    unlock(wisdom);
}

void lt_wisdom_put(struct lathe_device *device, const char *key, const char *value) { note(device, key, value, false); }
void lt_wisdom_will(struct lathe_device *device, const char *key, const char *value) { note(device, key, value, true); }

bool lt_memo_get(struct lathe_device *device, uint64_t key, void *memo, size_t size) {
    struct wisdom *wisdom = lock(device);
    if (!wisdom) return false;
    const void *data = wisdom->memos[key % MEMO_SLOTS].key == key ? wisdom->memos[key % MEMO_SLOTS].data : NULL;
    if (data) memcpy(memo, data, size);
    unlock(wisdom);
    return data;
}

void lt_memo_put(struct lathe_device *device, uint64_t key, const void *memo, size_t size) {
    struct wisdom *wisdom = lock(device);
    if (!wisdom) return;
    void **data = &wisdom->memos[key % MEMO_SLOTS].data;
    if (!*data) *data = malloc(size);
    if (*data) memcpy(*data, memo, size);
    wisdom->memos[key % MEMO_SLOTS].key = key;
    unlock(wisdom);
}

static void clear_memos(struct wisdom *wisdom) {
    for (size_t i = 0; i < MEMO_SLOTS; i++) free(wisdom->memos[i].data);
    memset(wisdom->memos, 0, sizeof wisdom->memos);
}

void lt_memos_clear(struct lathe_device *device) {
    struct wisdom *wisdom = lock(device);
    if (!wisdom) return;
    clear_memos(wisdom);
    unlock(wisdom);
}

lathe_status lathe_wisdom_attach(struct lathe_device *device, const char *folder) {
    REQUIRE(device);
    REQUIRE(folder);
    struct wisdom *wisdom = lock(device);
    if (!wisdom) return lt_out_of_memory();
    const lathe_status status =
        wisdom->archived ? FAIL(LATHE_BAD_ARGUMENT, "folder=%s: %s has a folder already", folder, device->info.name)
                         : lt_archive_open(&wisdom->archive, device, folder, &wisdom->records);
    if (!status.code) wisdom->archived = true;
    clear_memos(wisdom);
    unlock(wisdom);
    return status;
}

lathe_status lathe_wisdom_save(struct lathe_device *device) {
    REQUIRE(device);
    struct wisdom *wisdom = lock(device);
    if (!wisdom) return lt_out_of_memory();
    const lathe_status status = wisdom->archived
                                    ? lt_archive_save(&wisdom->archive, &wisdom->records)
                                    : FAIL(LATHE_BAD_ARGUMENT, "%s has no folder for its wisdom", device->info.name);
    clear_memos(wisdom);
    unlock(wisdom);
    return status;
}

void lathe_wisdom_interrupt(const struct lathe_device *device) {
    const struct wisdom *wisdom = device ? device->wisdom : NULL;
    if (wisdom && wisdom->archived) lt_archive_interrupt(&wisdom->archive);
}

void lt_wisdom_close(struct lathe_device *device) {
    struct wisdom *wisdom = atomic_exchange(&device->wisdom, NULL);
    if (!wisdom) return;
    if (wisdom->archived) {
        (void)lt_archive_save(&wisdom->archive, &wisdom->records);
        lt_archive_close(&wisdom->archive);
    }
    clear_memos(wisdom);
    lt_records_free(&wisdom->records);
    pthread_mutex_destroy(&wisdom->lock);
    free(wisdom);
}
