/* Running plans. A stream runs each at once; a recording keeps them, to run them all with one start of the threads. */
#ifndef LATHE_CPU_STREAM_H
#define LATHE_CPU_STREAM_H

#include "plan/solver.h"

/* The `enqueue` of every solver. Its state must begin with a struct job. */
lathe_status lt_cpu_enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands);

/* As struct backend describes them. */
lathe_status lt_cpu_stream_create(struct lathe_device *device, struct lathe_stream **stream);
void lt_cpu_stream_destroy(struct lathe_stream *stream);
lathe_status lt_cpu_record(struct lathe_device *device, struct lathe_stream **recording);
lathe_status lt_cpu_replay(struct lathe_stream *stream, struct lathe_stream *recording);
lathe_status lt_cpu_elapsed(struct lathe_stream *recording, double *seconds);

#endif
