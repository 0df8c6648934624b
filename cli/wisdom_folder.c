#include "wisdom_folder.h"

#include <stdio.h>
#include <stdlib.h>

bool usual_wisdom_folder(char *path, size_t size) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && *cache == '/') /* the specification says to ignore any other */
        return (size_t)snprintf(path, size, "%s/lathe", cache) < size;
    return home && *home && (size_t)snprintf(path, size, "%s/.cache/lathe", home) < size;
}
