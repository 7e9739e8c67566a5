// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Lockstep: virtual CPUs whose speed does not depend on the host or on each other.
 *
 * The CPUs take turns on one host thread. A turn advances the guest's clock by a fixed
 * step, whether the CPU works or halts, and lets the CPU execute a fixed number of
 * instructions. So an instruction takes 2^shift ns of a CPU's time however many CPUs are
 * busy, and an interrupt waits for at most one round of turns.
 *
 *   -icount shift=2,sleep=off,turn=10000[,speeds=100:100:50:50][,sibling-speed=60][,caches=on]
 *
 * With caches.c, a CPU also spends its turns on the stalls of its cache misses.
 */

#include "qemu/osdep.h"
#include "hw/boards.h"
#include "hw/core/cpu.h"
#include "qapi/error.h"
#include "qemu/cutils.h"
#include "qemu/main-loop.h"
#include "qemu/option.h"
#include "system/caches.h"
#include "system/cpu-timers.h"
#include "system/cpus.h"
#include "system/lockstep.h"
#include "system/runstate.h"
#include "tcg-accel-ops.h"
#include "tcg-accel-ops-icount.h"

#define MAX_CPUS 256
#define FULL_SPEED 100
/* The most instructions in a translation block, which runs whole or not at all. */
#define MAX_BLOCK 512
/* A turn and the credit from the last one must fit the CPU's 16-bit counter. */
#define MAX_TURN (UINT16_MAX - MAX_BLOCK)

/* Instructions in a turn at full speed, or 0 without lockstep. */
static int turn;
/* Each CPU's speed, and the share of it that is left beside a busy sibling, in percent. */
static int speeds[MAX_CPUS];
static int sibling_speed;
/* The instructions that each CPU may still execute. Stalls can leave it in debt. */
static int credits[MAX_CPUS];
/* The instruction count at which the current turn ends. */
static int64_t turn_end;

bool lockstep_enabled(void)
{
	return turn > 0;
}

int lockstep_cpus(void)
{
	return turn > 0 ? current_machine->smp.cpus : 1;
}

static bool parse_speeds(const char *list)
{
	g_auto(GStrv) words = g_strsplit(list, ":", 0);

	for (int i = 0; words[i]; i++) {
		if (i == MAX_CPUS || qemu_strtoi(words[i], NULL, 10, &speeds[i]) < 0 ||
		    speeds[i] < 1 || speeds[i] > FULL_SPEED)
			return false;
	}
	return true;
}

bool lockstep_configure(QemuOpts *opts, Error **errp)
{
	uint64_t instructions = qemu_opt_get_number(opts, "turn", 0);
	uint64_t share = qemu_opt_get_number(opts, "sibling-speed", FULL_SPEED);

	for (int i = 0; i < MAX_CPUS; i++)
		speeds[i] = FULL_SPEED;
	if (instructions > MAX_TURN) {
		error_setg(errp, "icount: a turn has at most %d instructions", MAX_TURN);
		return false;
	}
	if (share < 1 || share > FULL_SPEED || !parse_speeds(qemu_opt_get(opts, "speeds") ?: "")) {
		error_setg(errp, "icount: a speed is a percentage from 1 to 100");
		return false;
	}
	turn = instructions;
	sibling_speed = share;
	caches_enabled = turn > 0 && qemu_opt_get_bool(opts, "caches", false);
	return true;
}

static bool has_busy_sibling(CPUState *cpu)
{
	int threads = current_machine->smp.threads;
	int first = QEMU_ALIGN_DOWN(cpu->cpu_index, threads);

	for (int i = first; i < first + threads; i++) {
		if (i != cpu->cpu_index && !cpu_thread_is_idle(qemu_get_cpu(i)))
			return true;
	}
	return false;
}

static int instructions_in_turn(CPUState *cpu)
{
	int instructions = turn * speeds[cpu->cpu_index] / FULL_SPEED;

	return has_busy_sibling(cpu) ? instructions * sibling_speed / FULL_SPEED : instructions;
}

/* Executes at most @budget instructions, and returns how many, plus the cycles of any stalls. */
static int execute(CPUState *cpu, int budget)
{
	int64_t start = icount_get_raw();
	int result, executed;

	if (caches_enabled)
		budget = MIN(budget, CACHES_MAX_INSTRUCTIONS);
	bql_unlock();
	cpu->icount_budget = budget;
	cpu->neg.icount_decr.u16.low = budget;
	if (caches_enabled)
		caches_start(cpu);
	result = tcg_cpu_exec(cpu);
	icount_process_data(cpu);
	bql_lock();
	if (result == EXCP_DEBUG)
		cpu_handle_guest_debug(cpu);
	executed = icount_get_raw() - start;
	return executed + (caches_enabled ? caches_stop(cpu, executed) : 0);
}

/*
 * A turn ends between two blocks, and the rest of the credit carries over. Ending it exactly
 * would translate a shortened block in nearly every turn.
 */
static void spend_credit(CPUState *cpu)
{
	int *credit = &credits[cpu->cpu_index];

	current_cpu = cpu;
	*credit += instructions_in_turn(cpu);
	while (*credit >= MAX_BLOCK) {
		qemu_wait_io_event_common(cpu);
		if (!cpu_can_run(cpu) || cpu_thread_is_idle(cpu))
			*credit = 0;
		else
			*credit -= execute(cpu, *credit);
	}
}

/* Moves the clock to the end of the turn, and runs the timers that are due. */
static void end_turn(int64_t instructions)
{
	turn_end += instructions;
	icount_advance_to(turn_end);
	icount_handle_deadline();
}

/* While all CPUs halt, the clock jumps from timer to timer. */
static void skip_idle_time(void)
{
	while (runstate_is_running() && all_cpu_threads_idle()) {
		int64_t wait = qemu_clock_deadline_ns_all(QEMU_CLOCK_VIRTUAL, QEMU_TIMER_ATTR_ALL);

		if (wait < 0)
			return;
		turn_end = icount_get_raw();
		end_turn(icount_round(wait));
		/* The monitor must get its chance even if no timer ever wakes a CPU. */
		bql_unlock();
		bql_lock();
	}
}

void lockstep_run_round(void)
{
	CPUState *cpu;

	CPU_FOREACH(cpu) {
		assert(cpu->cpu_index < MAX_CPUS);
		if (!cpu_thread_is_idle(cpu))
			spend_credit(cpu);
		else if (credits[cpu->cpu_index] < 0)
			credits[cpu->cpu_index] = MIN(credits[cpu->cpu_index] + turn, 0);
		end_turn(turn);
	}
	caches_end_round(turn);
	skip_idle_time();
}
