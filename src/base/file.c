#include "base/file.h"

#include "base/arith.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_FILE (1024 * MIB)

int lt_file_open(int folder, const char *name) { return openat(folder, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC); }

struct contents lt_file_read(int file) {
    struct stat about;
    if (fstat(file, &about) || !S_ISREG(about.st_mode) || about.st_size > LARGEST_FILE) return (struct contents){0};
    char *data = malloc(about.st_size + 1);
    const ssize_t size = data ? pread(file, data, about.st_size, 0) : 0;
    return (struct contents){data, max64(size, 0)};
}

struct contents lt_file_read_named(int folder, const char *name) {
    const int file = lt_file_open(folder, name);
    if (file < 0) return (struct contents){0};
    const struct contents contents = lt_file_read(file);
    close(file);
    return contents;
}

bool lt_file_write(int file, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(file, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR) return false;
        done += max64(written, 0);
    }
    return true;
}

bool lt_file_replace(int folder, const char *name, const void *data, size_t size) {
    char draft[NAME_MAX];
    (void)snprintf(draft, sizeof draft, "%s.new", name);
    (void)unlinkat(folder, draft, 0);
    const int file = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0) return false;
    const bool done = lt_file_write(file, data, size) && !fsync(file) && !renameat(folder, draft, folder, name);
    const int reason = errno;
    close(file);
    if (!done) (void)unlinkat(folder, draft, 0);
    errno = reason;
    return done;
}

int lt_folder_open(const char *path) {
    char parent[PATH_MAX];
    for (size_t end = 1, length = strlen(path); end <= length && end < sizeof parent; end++) {
        if (path[end] && path[end] != '/') continue;
        (void)snprintf(parent, end + 1, "%s", path);
        (void)mkdir(parent, 0777); /* opening says whether that mattered */
    }
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}
