// SPDX-License-Identifier: GPL-2.0
/* A heavy loop that must not allocate, as in an allocator or a signal handler. */
#include <stdbool.h>
#include <stdlib.h>

void *__libc_malloc(size_t bytes);

static _Atomic bool is_in_loop;
int numbers[1 << 22];

void *malloc(size_t bytes)
{
	if (is_in_loop)
		abort();
	return __libc_malloc(bytes);
}

static void sweep(int count)
{
	for (int i = 0; i < count; i++)
		numbers[i] += i;
}

int main(int argc, char **argv)
{
	is_in_loop = true;
	sweep((1 << 22) - argc);
	is_in_loop = false;
	return 0;
}
