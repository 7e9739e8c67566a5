// SPDX-License-Identifier: GPL-2.0
/*
 * Feeds Corral bad input from a seeded generator. Run it as root, in a guest:
 *
 *	test-fuzz SEED STEPS [sysfs|page|ioctl] [alone]
 *
 * It makes STEPS steps against the target, or against each, and puts back the
 * settings that it changed. `alone` promises that nothing else changes Corral
 * meanwhile, and adds the checks that rely on that. Without it, files and the
 * device may come and go.
 */

#include "fuzz/fuzz.h"
#include "fuzz/values.h"
#include "fuzz/sysfs.h"
#include "fuzz/page.h"
#include "fuzz/ioctl.h"
#include "allowed.h"

#define NOBODY 65534

/* A malleable program of root's, on the lower half of the CPUs. */
static void start_bystander(cpu_set_t *own)
{
	struct corral_page_header *header;
	int ready[2], device;
	char byte;

	CPU_ZERO(own);
	for (int cpu = 0; cpu < (get_nprocs_conf() + 1) / 2; cpu++)
		CPU_SET(cpu, own);
	CHECK(!pipe(ready));
	bystander = fork_tied();
	if (bystander) {
		close(ready[1]);
		CHECK(read(ready[0], &byte, 1) == 1);
		close(ready[0]);
		return;
	}
	CHECK(!sched_setaffinity(0, sizeof(*own), own));
	device = open("/dev/corral", O_RDWR);
	header = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, device, 0);
	if (header != MAP_FAILED)
		header->malleable = 1;
	CHECK(!ioctl(device, CORRAL_IOC_ATTACH) || !alone);
	/* An open file would keep the module from being unloaded. */
	if (!alone) {
		munmap(header, PAGE_BYTES);
		close(device);
	}
	CHECK(write(ready[1], "", 1) == 1);
	for (;;)
		usleep(5000);
}

static bool keeps_to(const cpu_set_t *own)
{
	unsigned int allowed = allowed_cpus(bystander);

	CHECK(allowed);
	return !(allowed & ~*(const unsigned long *)own);
}

static void check_bystander(const cpu_set_t *own)
{
	/* If it was managed from birth, a plan may have raced with its own choice. */
	for (int waited_ms = 0; !keeps_to(own); waited_ms += 10) {
		CHECK(!alone && waited_ms < TIMEOUT_MS);
		usleep(10000);
	}
}

struct target {
	const char *name;
	void (*step)(void);
	void (*finish)(void);
	bool as_root;
};

static void make_steps(const struct target *target, long steps)
{
	if (!target->as_root) {
		CHECK(!setgroups(0, NULL) && !setgid(NOBODY) && !setuid(NOBODY));
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	}
	for (progress->step = 0; progress->step < steps; progress->step++) {
		/* So that what happens in one step does not change the random numbers of the next. */
		random_state = progress->seed * 1000003 + progress->step;
		random_state = roll();
		target->step();
	}
	if (target->finish)
		target->finish();
	exit(0);
}

static void fuzz(const struct target *target, long steps)
{
	struct text self_attach, plugins, now;
	cpu_set_t own;
	pid_t stepper;
	int status;

	progress->target = target->name;
	get("self_attach", &self_attach);
	get("plugin", &plugins);
	put_string("self_attach", "1");
	start_bystander(&own);
	stepper = fork_tied();
	if (!stepper)
		make_steps(target, steps);
	while (!waitpid(stepper, &status, WNOHANG)) {
		check_bystander(&own);
		usleep(10000);
	}
	kill(bystander, SIGKILL);
	waitpid(bystander, NULL, 0);
	put("self_attach", &self_attach);
	CHECK(!status);
	/* No plugin was ejected. */
	CHECK(!alone || (get("plugin", &now) && same(&now, &plugins)));
}

int main(int argc, char **argv)
{
	static const struct target targets[] = {
		{ "sysfs", sysfs_step, sysfs_finish, true },
		{ "page", page_step },
		{ "ioctl", ioctl_step },
	};
	int fuzzed = 0;

	/* A process that has just called exec does not own the page that it kept. */
	if (argc == 3 && !strcmp(argv[1], "after-exec"))
		return ioctl(atoi(argv[2]), CORRAL_IOC_CLAIM_SLOT) != -1 || errno != EPERM;

	progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	alone = !strcmp(argv[argc - 1], "alone");
	argc -= alone;
	for (int index = 0; index < COUNT(targets) && (argc == 3 || argc == 4); index++) {
		if (geteuid() || (argc == 4 && strcmp(argv[3], targets[index].name)))
			continue;
		progress->seed = strtoull(argv[1], NULL, 0);
		fuzz(&targets[index], atol(argv[2]));
		fuzzed++;
	}
	if (!fuzzed)
		fprintf(stderr, "usage, as root: test-fuzz SEED STEPS [sysfs|page|ioctl] [alone]\n");
	return fuzzed ? 0 : 2;
}
