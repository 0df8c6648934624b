/* Who reads each tensor of a graph. */
#ifndef LATHE_GGML_CENSUS_H
#define LATHE_GGML_CENSUS_H

#include "tensor.h"

struct record {
    const struct tensor *tensor;
    int readers; /* among the graph's other nodes */
    bool is_node;
    bool is_written; /* by a node, which may be one that works in place */
    bool escapes;    /* it is an output, or is read in a part of the graph that the back end was not given */
};

struct census {
    struct record *records; /* of the nodes, their sources, and the owners of both */
    int count;
    int *table; /* one more than the index of a record, or 0 */
    size_t mask;
};

bool census_take(struct census *census, const struct graph *graph);
void census_free(struct census *census);

/* NULL for a tensor that the graph does not touch. */
struct record *census_find(const struct census *census, const struct tensor *tensor);

#endif
