/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Fork-join parallelism that grows and shrinks. Link with -lcorral_steal.
 *
 * Tasks run on one pool for the process, which starts with the first of them.
 * In a job of corral-jobs they run on the cores of that job. A task must
 * return: no longjmp(), exception or pthread_exit() may leave it. Hold no lock
 * across these calls that another task takes.
 */
#ifndef CORRAL_STEAL_H
#define CORRAL_STEAL_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The tasks that one call of a function has spawned. Only that call uses it. */
struct corral_frame {
	void *tasks;
};

#define CORRAL_FRAME_INIT { NULL }

/* Has @task(@argument) run on some thread, by the time corral_sync() returns. */
void corral_spawn(struct corral_frame *frame, void (*task)(void *), void *argument);

/* Waits for the tasks of @frame, which can then be used again. It must follow every spawn. */
void corral_sync(struct corral_frame *frame);

/* Runs two tasks and waits for both. It is cheaper than a spawn and a sync. */
void corral_join(void (*a)(void *), void *of_a, void (*b)(void *), void *of_b);

/*
 * Calls @body on parts of the range from @begin up to @end, and waits. A part
 * has at most @grain indices; 0 leaves that to the library.
 */
void corral_parallel_for(size_t begin, size_t end, size_t grain,
			 void (*body)(size_t begin, size_t end, void *argument), void *argument);

/* Lets a long task give up its core, if the program has lost one. */
void corral_boundary(void);

/* The most tasks that can run at once. */
size_t corral_workers(void);

/*
 * What a shared object defines to be a job of corral-jobs. It writes UTF-8 of
 * fewer than @size bytes to @output and returns 0. Any other status is a
 * failure, for which @output is the reason. It may be called by many jobs at once.
 * corral-jobs runs each in a process of its own, and cancels one with SIGKILL.
 */
int corral_job(const char *input, char *output, size_t size);

#ifdef __cplusplus
}
#endif

#endif /* CORRAL_STEAL_H */
