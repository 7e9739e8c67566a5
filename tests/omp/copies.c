// SPDX-License-Identifier: GPL-2.0
/*
 * omp-copies LIBRARY...: runs a loop in each library, as Python does in wheels
 * that each bring their own libgomp. With -DLIBRARY this file is the library.
 */
#include <dlfcn.h>

#include "check.h"

#ifdef LIBRARY
/* This runs while dlopen() holds the loader's lock, which the workers must not need. */
static void __attribute__((constructor)) run_loops(void)
{
	await_target_of_one();
}
#else
int main(int argc, char **argv)
{
	void *previous = NULL;

	CHECK(argc > 2);
	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
		void *copy;

		CHECK(library);
		copy = dlsym(library, "omp_get_thread_num");
		CHECK(copy && copy != previous);
		previous = copy;
	}
	return 0;
}
#endif
