// SPDX-License-Identifier: GPL-2.0
/*
 * Loads libraries as Python does, and prints which copy of the OpenMP library
 * runs their regions. It is linked with none. Each argument is a step:
 *
 *	now:FILE, lazy:FILE	load a library locally
 *	global:FILE		load one globally
 *	close:FILE		unload it, and say whether it is gone
 *	run*:FILE		call its function of that name
 *	spawn:FILE		call its run_empty() in a new thread
 *	forks:FILE		call it over and over, beside forks
 *	nest:FILE		call its orphan() in the regions of later steps
 *	threads:FILE		call its set_threads(3)
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scopes.h"

static const char *const copies[] = {
	"libgomp.so.1", "libgomq.so.1", "libomp.so.5", "libomq.so.5"
};

static void (*nested)(void);
static _Atomic int iterations, threads;

static void *load(const char *file, int flags)
{
	void *library = dlopen(file, flags);

	if (!library) {
		puts(dlerror());
		exit(1);
	}
	return library;
}

static void *find(const char *file, const char *name)
{
	void *library = load(file, RTLD_LAZY | RTLD_NOLOAD), *symbol = dlsym(library, name);

	dlclose(library);
	return symbol;
}

void count(void)
{
	iterations++;
}

void report(void)
{
	threads++;
	if (nested)
		nested();
	for (int i = 0; i < sizeof(copies) / sizeof(*copies) && gettid() == getpid(); i++) {
		void *copy = dlopen(copies[i], RTLD_LAZY | RTLD_NOLOAD);
		int (*level)(void) = copy ? dlsym(copy, "omp_get_level") : NULL;

		if (level && level())
			printf("%s ", copies[i]);
	}
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int forks;

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

static void fork_once(int unused)
{
	if (!fork())
		_exit(0);
	wait(NULL);
	forks++;
}

static void *call(void *function)
{
	((void (*)(void))function)();
	return NULL;
}

static void *call_with_the_lock(void *function)
{
	while (forks < 200) {
		lock();
		for (int i = 0; i < 10; i++)
			call(function);
		unlock();
		usleep(100);
	}
	return NULL;
}

/* First a signal handler forks. Then fork handlers wait for a thread that starts regions. */
static void run_beside_forks(void *function)
{
	pthread_t thread;

	call(function);
	signal(SIGALRM, fork_once);
	for (int seen = 0; seen < 100; seen++) {
		setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 200 }, NULL);
		while (forks == seen)
			call(function);
	}
	pthread_create(&thread, NULL, call_with_the_lock, function);
	while (forks < 200)
		fork_once(0);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	pthread_t spawned[argc];
	int spawns = 0;

	pthread_atfork(lock, unlock, unlock);
	for (int i = 1; i < argc; i++) {
		char *file = argv[i], *step = strsep(&file, ":");

		if (!strcmp(step, "close")) {
			void *library = load(file, RTLD_LAZY | RTLD_NOLOAD);

			dlclose(library);
			dlclose(library);
			puts(dlopen(file, RTLD_LAZY | RTLD_NOLOAD) ? "kept" : "gone");
		} else if (!strcmp(step, "spawn")) {
			pthread_create(&spawned[spawns++], NULL, call, find(file, "run_empty"));
		} else if (!strcmp(step, "forks")) {
			run_beside_forks(find(file, "run_empty"));
		} else if (!strncmp(step, "run", strlen("run"))) {
			call(find(file, step));
			printf("%d threads, %d iterations\n", threads, iterations);
			threads = 0;
			iterations = 0;
		} else if (!strcmp(step, "nest")) {
			nested = find(file, "orphan");
		} else if (!strcmp(step, "threads")) {
			((void (*)(int))find(file, "set_threads"))(3);
		} else if (!strcmp(step, "global")) {
			load(file, RTLD_NOW | RTLD_GLOBAL);
		} else {
			load(file, strcmp(step, "lazy") ? RTLD_NOW : RTLD_LAZY);
		}
	}
	while (spawns)
		pthread_join(spawned[--spawns], NULL);
	return 0;
}
