#include "device/archive.h"

#include "base/arith.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/status.h"
#include "revisions.h" /* made by the build: a hash of the sources of each back end */

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define RECORDS ".txt"
#define KERNELS ".kernels"
#define JOURNAL ".journal-"
#define INTERRUPTED "\ninterrupted\n"

enum { FORMAT_VERSION = 1, WILL = '?' };

struct name {
    char text[96];
};

static struct name name_of(const struct archive *archive, const char *ending) {
    struct name name;
    (void)snprintf(name.text, sizeof name.text, "%s%s", archive->stem, ending);
    return name;
}

static lathe_status file_failure(const char *action, const char *name) {
    if (errno == ENOMEM) return lt_out_of_memory();
    char reason[96] = "";
    (void)strerror_r(errno, reason, sizeof reason);
    return FAIL(LATHE_UNSUPPORTED, "wisdom: cannot %s %.120s: %s", action, name, reason);
}

static void identify(struct archive *archive) {
    static const struct { const char *backend, *revision; } revisions[] = {REVISIONS};
    const char *backend = archive->device->backend->name, *revision = "";
    for (size_t i = 0; i < COUNT_OF(revisions); i++)
        if (!strcmp(revisions[i].backend, backend)) revision = revisions[i].revision;
    const struct lathe_device_info *info = &archive->device->info;
    (void)snprintf(archive->identity, sizeof archive->identity,
                   "# Lathe wisdom, format %d. A line may be deleted; one that has been changed is ignored.\n"
                   "# device: %s; %u cores, %u lanes, features %#x\n# driver: %s\n# solvers: %s\n",
                   FORMAT_VERSION, info->description, info->cores, info->subgroup_size, info->features, info->driver,
                   revision);
    archive->seal = lt_hash(0, archive->identity, strlen(archive->identity));
    (void)snprintf(archive->stem, sizeof archive->stem, "%s-%016" PRIx64, backend, archive->seal);
}

/* ---- Records ---- */

struct reading {
    struct records *records;
    bool wills_count, complete;
};

static void take_record(void *context, const char *key, const char *value) {
    struct reading *reading = context;
    if (*key == WILL && !reading->wills_count) return;
    reading->complete &= lt_records_set(reading->records, key + (*key == WILL), value, false);
}

/* False if memory ran short. Saving would then lose what was not read. */
static bool read_records(const struct archive *archive, int file, struct records *records) {
    errno = 0;
    const struct contents contents = lt_file_read(file);
    if (!contents.data) return errno != ENOMEM;
    contents.data[contents.size] = '\0';
    struct reading reading = {records, !strstr(contents.data, INTERRUPTED), true};
    lt_records_parse(archive->seal, contents.data, contents.size, take_record, &reading);
    free(contents.data);
    return reading.complete;
}

/* A journal whose writer has gone. It is kept open, and so locked, until it has been folded in. */
struct orphan {
    int file;
    char name[128];
};

struct orphans {
    struct orphan all[32]; /* any more wait for the next time */
    size_t count;
};

static void find_orphans(const struct archive *archive, struct orphans *orphans) {
    const int folder = lt_file_open(archive->folder, ".");
    DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    if (!listing) {
        if (folder >= 0) close(folder);
        return;
    }
    const struct name prefix = name_of(archive, JOURNAL);
    for (const struct dirent *entry; orphans->count < COUNT_OF(orphans->all) && (entry = readdir(listing));) {
        if (strncmp(entry->d_name, prefix.text, strlen(prefix.text)) != 0) continue;
        struct orphan *orphan = &orphans->all[orphans->count];
        (void)snprintf(orphan->name, sizeof orphan->name, "%s", entry->d_name);
        if ((orphan->file = lt_file_open(folder, orphan->name)) < 0) continue;
        if (flock(orphan->file, LOCK_SH | LOCK_NB))
            close(orphan->file);
        else
            orphans->count++;
    }
    closedir(listing);
}

static void release_orphans(const struct archive *archive, const struct orphans *orphans, bool folded_in) {
    for (const struct orphan *orphan = orphans->all; orphan < orphans->all + orphans->count; orphan++) {
        if (folded_in) (void)unlinkat(archive->folder, orphan->name, 0);
        close(orphan->file);
    }
}

static bool read_all(const struct archive *archive, struct records *records, struct orphans *orphans) {
    find_orphans(archive, orphans);
    const int file = lt_file_open(archive->folder, name_of(archive, RECORDS).text);
    bool complete = file < 0 || read_records(archive, file, records);
    if (file >= 0) close(file);
    for (size_t i = 0; i < orphans->count; i++) complete &= read_records(archive, orphans->all[i].file, records);
    return complete;
}

static lathe_status write_records(const struct archive *archive, const struct records *records) {
    size_t size = strlen(archive->identity), capacity = size + RECORD_LINE_SIZE;
    for (const struct record *record = records->all; record < records->all + records->count; record++)
        capacity +=
            strlen(record->key) + strlen(record->value) + RECORD_LINE_SIZE - RECORD_KEY_SIZE - RECORD_VALUE_SIZE;
    char *text = malloc(capacity);
    if (!text) return lt_out_of_memory();
    memcpy(text, archive->identity, size + 1);
    for (const struct record *record = records->all; record < records->all + records->count; record++)
        if (*record->value) size += lt_record_line(archive->seal, record->key, record->value, text + size);
    const struct name name = name_of(archive, RECORDS);
    const lathe_status status =
        lt_file_replace(archive->folder, name.text, text, size) ? lt_ok() : file_failure("write", name.text);
    free(text);
    return status;
}

static lathe_status save_records(struct archive *archive, struct records *records) {
    struct orphans orphans = {.count = 0};
    bool has_news = false;
    for (size_t i = 0; i < records->count; i++) has_news |= records->all[i].own;
    lathe_status status = read_all(archive, records, &orphans) ? lt_ok() : lt_out_of_memory();
    if (!status.code && (has_news || orphans.count)) status = write_records(archive, records);
    release_orphans(archive, &orphans, !status.code);
    TRY(status);
    for (size_t i = 0; i < records->count; i++) records->all[i].own = false;
    if (archive->journal >= 0 && ftruncate(archive->journal, 0)) return file_failure("empty", archive->journal_name);
    return lt_ok();
}

/* ---- The journal ---- */

static void start_journal(struct archive *archive) {
    (void)snprintf(archive->journal_name, sizeof archive->journal_name, "%s" JOURNAL "%ld-%.0f", archive->stem,
                   (long)getpid(), lt_now() * 1e9);
    const int file =
        openat(archive->folder, archive->journal_name, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
    if (file >= 0) (void)flock(file, LOCK_EX);
    archive->journal = file;
}

void lt_archive_note(struct archive *archive, const char *key, const char *value, bool is_will) {
    if (archive->journal < 0) start_journal(archive);
    if (archive->journal < 0) return;
    char marked[RECORD_KEY_SIZE], line[RECORD_LINE_SIZE];
    (void)snprintf(marked, sizeof marked, "%c%s", WILL, key);
    (void)lt_file_write(archive->journal, line, lt_record_line(archive->seal, is_will ? marked : key, value, line));
}

void lt_archive_interrupt(const struct archive *archive) {
    const int journal = archive->journal;
    if (journal >= 0) (void)lt_file_write(journal, INTERRUPTED, sizeof INTERRUPTED - 1);
}

/* ---- Kernels: drivers trust these bytes, so they end in a checksum ---- */

static struct contents read_kernels(const struct archive *archive, uint64_t *checksum) {
    struct contents contents = lt_file_read_named(archive->folder, name_of(archive, KERNELS).text);
    *checksum = 0;
    if (contents.size < sizeof *checksum) return (struct contents){contents.data};
    contents.size -= sizeof *checksum;
    const uint64_t expected = lt_hash(archive->seal, contents.data, contents.size);
    if (memcmp(&expected, contents.data + contents.size, sizeof expected) != 0) return (struct contents){contents.data};
    *checksum = expected;
    return contents;
}

static lathe_status write_kernels(const struct archive *archive, struct contents *merged, uint64_t stored_checksum) {
    const uint64_t checksum = lt_hash(archive->seal, merged->data, merged->size);
    if (!merged->size || checksum == stored_checksum) return lt_ok();
    char *sealed = realloc(merged->data, merged->size + sizeof checksum);
    if (!sealed) return lt_out_of_memory();
    merged->data = sealed;
    memcpy(sealed + merged->size, &checksum, sizeof checksum);
    const struct name name = name_of(archive, KERNELS);
    return lt_file_replace(archive->folder, name.text, sealed, merged->size + sizeof checksum)
               ? lt_ok()
               : file_failure("write", name.text);
}

static lathe_status save_kernels(const struct archive *archive) {
    struct lathe_device *device = archive->device;
    if (!device->backend->export_kernels) return lt_ok();
    uint64_t checksum;
    struct contents stored = read_kernels(archive, &checksum), merged = {0};
    lathe_status status = device->backend->export_kernels(device, stored, &merged);
    if (!status.code) status = write_kernels(archive, &merged, checksum);
    free(stored.data);
    free(merged.data);
    return status;
}

static lathe_status load_kernels(const struct archive *archive) {
    struct lathe_device *device = archive->device;
    if (!device->backend->import_kernels) return lt_ok();
    uint64_t checksum;
    const struct contents stored = read_kernels(archive, &checksum);
    const lathe_status status = device->backend->import_kernels(device, stored);
    free(stored.data);
    return status;
}

/* ---- The whole ---- */

lathe_status lt_archive_open(struct archive *archive, struct lathe_device *device, const char *folder,
                             struct records *records) {
    *archive = (struct archive){.device = device, .folder = lt_folder_open(folder), .journal = -1};
    if (archive->folder < 0) return file_failure("open the folder", folder);
    identify(archive);
    struct orphans orphans = {.count = 0};
    (void)read_all(archive, records, &orphans);
    /* A program that crashes or never closes its device never saves, and its journals must not pile up. */
    const bool tidies = orphans.count && !flock(archive->folder, LOCK_EX | LOCK_NB);
    release_orphans(archive, &orphans, false);
    if (tidies) {
        (void)save_records(archive, records);
        (void)flock(archive->folder, LOCK_UN);
    }
    const lathe_status status = load_kernels(archive);
    if (status.code) close(archive->folder);
    return status;
}

lathe_status lt_archive_save(struct archive *archive, struct records *records) {
    enum { ATTEMPTS = 200, PAUSE_NANOSECONDS = 10000000 };
    for (int attempt = 1; flock(archive->folder, LOCK_EX | LOCK_NB); attempt++) {
        if (errno != EWOULDBLOCK || attempt == ATTEMPTS) return file_failure("lock", "the folder");
        (void)nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
    }
    lathe_status status = save_records(archive, records);
    if (!status.code) status = save_kernels(archive);
    (void)flock(archive->folder, LOCK_UN);
    return status;
}

void lt_archive_close(struct archive *archive) {
    if (archive->journal >= 0) {
        if (lseek(archive->journal, 0, SEEK_END) == 0) (void)unlinkat(archive->folder, archive->journal_name, 0);
        close(archive->journal);
    }
    close(archive->folder);
}
