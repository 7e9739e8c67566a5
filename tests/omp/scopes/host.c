// SPDX-License-Identifier: GPL-2.0
/*
 * Loads libraries as Python does, and prints which copy of the OpenMP library
 * runs their regions. It is linked with none. Each argument is a step:
 *
 *	now:FILE, lazy:FILE	load a library locally
 *	global:FILE		load one globally
 *	close:FILE		unload it, and say whether it is gone
 *	run:FILE		call its run()
 *	nest:FILE		call its orphan() in the regions of later steps
 *	threads:FILE		call its set_threads(3)
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		char *file = argv[i], *step = strsep(&file, ":");

		if (!strcmp(step, "close")) {
			void *library = load(file, RTLD_LAZY | RTLD_NOLOAD);

			dlclose(library);
			dlclose(library);
			puts(dlopen(file, RTLD_LAZY | RTLD_NOLOAD) ? "kept" : "gone");
		} else if (!strcmp(step, "run")) {
			((void (*)(void))find(file, "run"))();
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
	return 0;
}
