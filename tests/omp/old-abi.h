/* SPDX-License-Identifier: GPL-2.0 */
/* Entry points of libgomp that the tests call by hand, as older versions of GCC did. */
#ifndef OLD_ABI_H
#define OLD_ABI_H

#include <stdbool.h>

typedef void body_fn(void *);
void GOMP_parallel(body_fn *body, void *data, unsigned int threads, unsigned int flags);
void GOMP_parallel_start(body_fn *body, void *data, unsigned int threads);
void GOMP_parallel_loop_static_start(body_fn *body, void *data, unsigned int threads,
				     long start, long end, long step, long chunk);
typeof(GOMP_parallel_loop_static_start) GOMP_parallel_loop_dynamic_start,
	GOMP_parallel_loop_guided_start;
void GOMP_parallel_loop_runtime_start(body_fn *body, void *data, unsigned int threads,
				      long start, long end, long step);
void GOMP_parallel_loop_static(body_fn *body, void *data, unsigned int threads,
			       long start, long end, long step, long chunk, unsigned int flags);
void GOMP_parallel_sections_start(body_fn *body, void *data, unsigned int threads,
				  unsigned int count);
unsigned int GOMP_sections_next(void);
bool GOMP_loop_runtime_start(long start, long end, long step, long *first, long *last);
bool GOMP_loop_runtime_next(long *first, long *last);
void GOMP_loop_end_nowait(void);
void GOMP_parallel_end(void);

#endif /* OLD_ABI_H */
