/* Where the command and the Python package keep wisdom, unless they are told otherwise. */
#ifndef LATHE_CLI_WISDOM_FOLDER_H
#define LATHE_CLI_WISDOM_FOLDER_H

#include <stdbool.h>
#include <stddef.h>

/* False if the environment names no cache folder, or one whose path does not fit. */
bool usual_wisdom_folder(char *path, size_t size);

#endif
