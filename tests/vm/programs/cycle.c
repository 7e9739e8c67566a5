// SPDX-License-Identifier: GPL-2.0
/*
 * usage: test-cycle FOLDER PLUGIN...
 *
 * Loads each plugin from FOLDER, waits until it has decided, and unloads it. Under KASAN, starting
 * modprobe and rmmod takes far longer than that.
 */
#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>

#include "expect.h"

static long number_in(const char *path)
{
	FILE *file = fopen(path, "r");
	long number;

	EXPECT(file && fscanf(file, "%ld", &number) == 1);
	fclose(file);
	return number;
}

static void cycle(const char *folder, const char *plugin)
{
	char name[NAME_MAX], path[PATH_MAX];
	int module;

	snprintf(name, sizeof(name), "corral_%s", plugin);
	snprintf(path, sizeof(path), "%s/%s.ko", folder, name);
	module = open(path, O_RDONLY);
	EXPECT(module >= 0 && !syscall(SYS_finit_module, module, "", 0));
	close(module);

	snprintf(path, sizeof(path), "/sys/kernel/corral/plugins/%s/stats/decisions", plugin);
	EVENTUALLY(number_in(path) > 0);
	EXPECT(number_in("/sys/kernel/corral/managed") > 0);
	EXPECT(!syscall(SYS_delete_module, name, O_NONBLOCK));
}

int main(int argc, char **argv)
{
	EXPECT(argc > 2);
	for (int plugin = 2; plugin < argc; plugin++)
		cycle(argv[1], argv[plugin]);
	return 0;
}
