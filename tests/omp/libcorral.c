// SPDX-License-Identifier: GPL-2.0
/*
 * omp-libcorral LIBRARY loaded|absent: calls every function of corral.h, with
 * or without the module. When it is loaded, the plugin must set a target of 3.
 */
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <sys/wait.h>

#include "../../rust/uapi/corral_uapi.h"
#include "../../tools/libcorral/include/corral.h"
#include "check.h"

#define CALL(name, ...) (((typeof(corral_##name) *)dlsym(library, "corral_" #name))(__VA_ARGS__))

static void *library;

static void set_all_hints(struct corral *corral, int slot)
{
	CALL(set_malleable, corral, true);
	CALL(set_max_threads, corral, 8);
	CALL(set_desire, corral, 5);
	CALL(set_efficiency, corral, 0.25);
	CALL(set_efficiency_threads, corral, 6);
	CALL(heartbeat, corral);
	CHECK(!CALL(wants_efficiency, corral));
	CALL(set_deadline, corral, 30, 20, 40);
	CALL(set_big_core_priority, corral, slot, 200);
	CALL(set_cache_ways_limit, corral, slot, 2);
	CALL(set_bandwidth_limit, corral, slot, 900);
	CALL(set_beacon, corral, slot, CORRAL_PHASE_STREAM, 4096, 77);
}

static void without_the_module(void)
{
	uint64_t cpus;

	CHECK(!CALL(open, 0) && errno == ENODEV);
	CHECK(CALL(attach) == -ENODEV);
	CHECK(CALL(own_affinity, 0, &cpus, 1) == -ENODEV);
	CHECK(CALL(wait, NULL, -1) == -ENODEV);
	CHECK(CALL(fd, NULL) == -ENODEV);
	CHECK(CALL(notify, NULL) == -ENODEV);
	CHECK(CALL(claim_slot, NULL) == -ENODEV);
	CHECK(CALL(thread_target, NULL) == 0);
	CHECK(CALL(core_type, NULL, 0) == CORRAL_ON_UNKNOWN_CORE);
	set_all_hints(NULL, 0);
	CALL(close, NULL);
}

static struct corral_page_header *find_page(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	void *page = NULL;
	char line[512];

	while (fgets(line, sizeof(line), maps))
		if (strstr(line, "/dev/corral"))
			page = (void *)strtoul(line, NULL, 16);
	fclose(maps);
	return page;
}

static void hints_reach_the_page(struct corral *corral)
{
	struct corral_page_header *header = find_page();
	int index = CALL(claim_slot, corral);
	struct corral_page_slot *slot = (struct corral_page_slot *)(header + 1) + index;

	CHECK(header->slots >= 100 && index >= 0 && CALL(claim_slot, corral) == index);
	set_all_hints(corral, -ENOSPC);
	set_all_hints(corral, header->slots);
	CHECK(slot->big_core_priority == 0);
	set_all_hints(corral, index);
	CHECK(header->malleable && header->max_threads == 8 && header->desire == 5);
	CHECK(header->efficiency == CORRAL_FRACTION_ONE / 4);
	CHECK(header->efficiency_threads == 6 && header->heartbeat == 3);
	CHECK(header->work_ns == 30 && header->span_ns == 20 && header->period_ns == 40);
	CHECK(slot->big_core_priority == 200 && slot->cache_ways_limit == 2);
	CHECK(slot->bandwidth_limit_mbps == 900 && slot->beacon == CORRAL_BEACON_STREAM);
	CHECK(slot->beacon_footprint_bytes == 4096 && slot->beacon_duration_ns == 77);
	CHECK(CALL(notify, corral) == 0);
}

static void with_the_module(void)
{
	struct corral *corral = CALL(open, 100);
	struct pollfd change = { .fd = CALL(fd, corral), .events = POLLIN };
	uint64_t cpus;
	int status;

	CHECK(!CALL(open, 1 << 20) && errno == EINVAL);
	hints_reach_the_page(corral);
	CHECK(CALL(thread_target, corral) == 0 && CALL(wait, corral, 0) == 0);

	CHECK(CALL(attach) == 0);
	CHECK(poll(&change, 1, 30000) == 1 && CALL(wait, corral, 0) == 1);
	CHECK(CALL(thread_target, corral) == 3 && CALL(wait, corral, 0) == 0);
	CHECK(CALL(own_affinity, 0, &cpus, 1) == sysconf(_SC_NPROCESSORS_ONLN));
	CHECK(CALL(own_affinity, 0, &cpus, 0) == -ERANGE);
	CHECK(CALL(own_affinity, 1, &cpus, 1) == -ESRCH);

	if (!fork()) {
		set_all_hints(corral, 0);
		CHECK(CALL(thread_target, corral) == 0);
		CALL(close, corral);
		_exit(!CALL(open, 0));
	}
	CHECK(wait(&status) > 0 && status == 0);
	CALL(close, corral);
	CHECK(!find_page());
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	library = dlopen(argv[1], RTLD_NOW);
	CHECK(library);
	if (!strcmp(argv[2], "loaded"))
		with_the_module();
	else
		without_the_module();
	return 0;
}
