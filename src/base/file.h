/* Whole files, inside an open folder. Failures leave their reason in errno. */
#ifndef LATHE_BASE_FILE_H
#define LATHE_BASE_FILE_H

#include <stdbool.h>
#include <stddef.h>

struct contents {
    char *data; /* the caller frees it */
    size_t size;
};

/* Never waits, whatever kind of file has the name. Negative if it fails. */
int lt_file_open(int folder, const char *name);

/* Empty unless `file` is an ordinary one that can be read. */
struct contents lt_file_read(int file);
struct contents lt_file_read_named(int folder, const char *name);

bool lt_file_write(int file, const void *data, size_t size);

/* A reader, or a kill at any moment, finds either the old file or the new. One writer at a time. */
bool lt_file_replace(int folder, const char *name, const void *data, size_t size);

/* Makes the folder and its parents as needed. Negative if it fails. */
int lt_folder_open(const char *path);

#endif
