// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Caches and memory for a lockstep machine: -icount ...,caches=on
 *
 * Each CPU has a private cache, and each socket a shared one and a memory. Both caches are
 * set-associative, write back, and evict the least recently used line. The loads and stores of a
 * CPU are replayed through them after each short stretch of instructions, and the CPU then
 * stalls for what its misses cost. An instruction itself takes one cycle.
 *
 * The latencies and the bandwidth are those of a Xeon Gold 6138 at 2 GHz, in its cycles.
 * Documentation/develop/testbed.rst has the limits of the model.
 */

#include "qemu/osdep.h"
#include "exec/memory.h"
#include "hw/boards.h"
#include "hw/core/cpu.h"
#include "system/caches.h"
#include "system/cpu-timers.h"
#include "system/hostmem.h"
#include "system/lockstep.h"
#include "system/numa.h"

#define LINE_BYTES 64
#define LINES_PER_PAGE 64
#define PRIVATE_SETS 64
#define PRIVATE_WAYS 8
#define SHARED_WAYS 11
#define SHARED_SETS_PER_CPU 512
/* Programs that fill a larger cache take too long to emulate. */
#define MAX_SHARED_SETS 4096
#define RMIDS 1024

#define SHARED_CYCLES 50
#define LOCAL_CYCLES 180
#define REMOTE_CYCLES 280
/* How many lines of a stream the prefetcher has in flight. Other misses do not overlap. */
#define STREAM_DEPTH 15
/* The prefetcher follows a stream in each of this many pages. */
#define STREAMS 32
/* A memory moves one line in this time for each CPU of its socket: 2 bytes a cycle. */
#define TRANSFER_CYCLES 32
/*
 * A miss waits for its memory's backlog divided by this. CPUs that take turns send their requests
 * in bursts, so a real queue's full wait would make the load oscillate.
 */
#define BACKLOG_DAMPING 128

/* No instruction makes more accesses than this in generated code. */
#define MAX_ACCESSES_PER_INSTRUCTION 64
#define TRACE_LENGTH (CACHES_MAX_INSTRUCTIONS * MAX_ACCESSES_PER_INSTRUCTION)
#define SHORTCUTS 4096

/*
 * The testbed's registers, which rust/testbed/emulator.rs mirrors. Any CPU may access another's:
 * a number is MSR_BASE | register << 20 | CPU << 12 | RMID.
 */
#define MSR_BASE 0x43000000
enum {
	/* The ways, the KiB of a way from bit 8, and the clock in MHz from bit 32. */
	GEOMETRY,
	/* Written: the CPU's mask of ways, its RMID from bit 32, its delay in percent from 48. */
	CONTROL,
	/* In bytes, for an RMID on the CPU's socket. */
	OCCUPANCY,
	TRAFFIC,
	/* The CPU's counters. */
	INSTRUCTIONS,
	CYCLES,
	REFERENCES,
	MISSES,
	REGISTERS
};

struct private_line {
	/* The host's address in lines, or 0 if the entry is empty. */
	uint64_t host_line;
	uint64_t last_use;
	bool dirty;
};

struct shared_set {
	/* The guest's lines, counted from 1. */
	uint32_t lines[SHARED_WAYS];
	uint16_t dirty_ways;
	uint16_t rmids[SHARED_WAYS];
	uint64_t last_uses[SHARED_WAYS];
};

struct socket {
	struct shared_set *sets;
	uint64_t uses;
	uint64_t held_lines[RMIDS];
	uint64_t moved_lines[RMIDS];

	uintptr_t memory;
	uint64_t memory_bytes;
	uint32_t first_line;
	/* The lines that its memory was asked to move in this round. */
	int transfers;
	int backlog_cycles;
};

struct core {
	struct socket *socket;
	struct private_line sets[PRIVATE_SETS][PRIVATE_WAYS];
	/* Where a line was last found. This spares the host a search, and changes no result. */
	struct private_line *shortcuts[SHORTCUTS];
	uint64_t uses;
	/* The last line that missed in each page. */
	uint32_t streams[STREAMS];
	uint32_t mask;
	int rmid;
	int delay_percent;
	uint64_t counters[REGISTERS];
};

bool caches_enabled;

static struct socket *sockets;
static struct core *cores;
static int socket_count, cpus_per_socket, shared_sets;
/* Only one CPU runs at a time. The slow path can fill half, and leaves the rest to a stretch. */
static uint64_t trace[2 * TRACE_LENGTH];
/* The running CPU's stretch: its budget, and what has been counted of it. */
static int budget, counted_instructions, stall_cycles;

static void init(void)
{
	MachineState *machine = current_machine;
	uint32_t first_line = LINES_PER_PAGE;

	socket_count = machine->smp.sockets;
	cpus_per_socket = machine->smp.cpus / socket_count;
	shared_sets = MIN(pow2floor(cpus_per_socket * SHARED_SETS_PER_CPU), MAX_SHARED_SETS);
	sockets = g_new0(struct socket, socket_count);
	cores = g_new0(struct core, machine->smp.cpus);

	for (int i = 0; i < socket_count; i++) {
		struct socket *socket = &sockets[i];
		HostMemoryBackend *node = machine->numa_state->nodes[i].node_memdev;
		MemoryRegion *memory = node ? host_memory_backend_get_memory(node) : machine->ram;

		socket->sets = g_new0(struct shared_set, shared_sets);
		socket->memory = (uintptr_t)memory_region_get_ram_ptr(memory);
		socket->memory_bytes = memory_region_size(memory);
		socket->first_line = first_line;
		first_line += socket->memory_bytes / LINE_BYTES;
	}
	for (int i = 0; i < machine->smp.cpus; i++) {
		cores[i].socket = &sockets[i / cpus_per_socket];
		cores[i].mask = MAKE_64BIT_MASK(0, SHARED_WAYS);
		for (int j = 0; j < SHORTCUTS; j++)
			cores[i].shortcuts[j] = cores[i].sets[0];
	}
}

/* The guest's line at the host's, or 0 for firmware. Results must not depend on the host's. */
static uint32_t guest_line(uint64_t host_line)
{
	for (int i = 0; i < socket_count; i++) {
		uint64_t offset = host_line * LINE_BYTES - sockets[i].memory;

		if (offset < sockets[i].memory_bytes)
			return sockets[i].first_line + offset / LINE_BYTES;
	}
	return 0;
}

/* Moves a line between @socket and its memory for @rmid, and returns the latency. */
static int transfer(struct socket *socket, int rmid, uint32_t line)
{
	struct socket *home = &sockets[socket_count - 1];

	while (line < home->first_line)
		home--;
	home->transfers++;
	socket->moved_lines[rmid]++;
	return (home == socket ? LOCAL_CYCLES : REMOTE_CYCLES) +
	       home->backlog_cycles / BACKLOG_DAMPING;
}

/* As on silicon, the upper bits are hashed in, so that a stride does not meet only a few sets. */
static struct shared_set *shared_set(struct socket *socket, uint32_t line)
{
	return &socket->sets[(line ^ line >> 11 ^ line >> 22) & (shared_sets - 1)];
}

static int find_way(struct shared_set *set, uint32_t line)
{
	int found = -1;

	for (int way = 0; way < SHARED_WAYS; way++)
		found = set->lines[way] == line ? way : found;
	return found;
}

/* Replaces the least recently used line within the core's mask, and returns its way. */
static int fill_shared(struct core *core, struct shared_set *set, uint32_t line)
{
	struct socket *socket = core->socket;
	uint64_t oldest = UINT64_MAX;
	int victim = 0;

	for (int way = 0; way < SHARED_WAYS; way++) {
		uint64_t last_use = core->mask & BIT(way) ? set->last_uses[way] : UINT64_MAX;

		victim = last_use < oldest ? way : victim;
		oldest = MIN(oldest, last_use);
	}
	if (set->lines[victim])
		socket->held_lines[set->rmids[victim]]--;
	if (set->dirty_ways & BIT(victim))
		transfer(socket, set->rmids[victim], set->lines[victim]);
	set->dirty_ways &= ~BIT(victim);
	set->lines[victim] = line;
	set->rmids[victim] = core->rmid;
	socket->held_lines[core->rmid]++;
	return victim;
}

/* Whether @line is next to the last miss in its page, or one further. */
static bool follows_stream(struct core *core, uint32_t line)
{
	uint32_t *last = &core->streams[line / LINES_PER_PAGE % STREAMS];
	int step = line - *last;

	*last = line;
	return step != 0 && abs(step) <= 2;
}

/* Brings a line to the private cache, and returns how long the core stalls for it. */
static int fetch(struct core *core, uint32_t line)
{
	struct socket *socket = core->socket;
	struct shared_set *set = shared_set(socket, line);
	int way = find_way(set, line);
	int cycles = SHARED_CYCLES;

	core->counters[REFERENCES]++;
	if (way < 0) {
		core->counters[MISSES]++;
		cycles = transfer(socket, core->rmid, line);
		way = fill_shared(core, set, line);
	}
	set->last_uses[way] = ++socket->uses;
	return follows_stream(core, line) ? cycles / STREAM_DEPTH : cycles;
}

/* A modified line goes to the shared cache if that still has it, and otherwise to memory. */
static void write_back(struct core *core, uint32_t line)
{
	struct shared_set *set = shared_set(core->socket, line);
	int way = find_way(set, line);

	if (way < 0)
		transfer(core->socket, core->rmid, line);
	else
		set->dirty_ways |= BIT(way);
}

/* Finds a line in the private cache or puts it there, and adds the stall to @cycles. */
static struct private_line *find_private(struct core *core, uint64_t host_line, int *cycles)
{
	struct private_line *set = core->sets[host_line % PRIVATE_SETS], *victim = set;
	uint32_t line;

	for (int way = 0; way < PRIVATE_WAYS; way++) {
		if (set[way].host_line == host_line)
			return &set[way];
		victim = set[way].last_use < victim->last_use ? &set[way] : victim;
	}
	line = victim->dirty ? guest_line(victim->host_line) : 0;
	if (line)
		write_back(core, line);
	line = guest_line(host_line);
	if (line)
		*cycles += fetch(core, line);
	*victim = (struct private_line){ .host_line = host_line };
	return victim;
}

/* Replays the recorded accesses of @cpu, which has executed @instructions of its stretch. */
static void replay(CPUState *cpu, int instructions)
{
	struct core *core = &cores[cpu->cpu_index];
	uint64_t *end = cpu->neg.access_cursor, uses = core->uses;
	uint64_t earlier_references = core->counters[REFERENCES];
	int executed = MAX(instructions - counted_instructions, 0);
	int cycles = executed;

	for (uint64_t *access = trace; access < end; access++) {
		uint64_t host_line = (*access & ~CACHES_STORE) / LINE_BYTES;
		struct private_line **shortcut = &core->shortcuts[host_line % SHORTCUTS];

		if (unlikely((*shortcut)->host_line != host_line))
			*shortcut = find_private(core, host_line, &cycles);
		(*shortcut)->last_use = ++uses;
		(*shortcut)->dirty |= !!(*access & CACHES_STORE);
	}
	core->uses = uses;
	cpu->neg.access_cursor = trace;

	/* Intel's delay spaces all requests that leave a core, also those that will hit. */
	if (core->delay_percent) {
		int requests = core->counters[REFERENCES] - earlier_references;
		int full_speed = requests * (LOCAL_CYCLES / STREAM_DEPTH);

		cycles = MAX(cycles, full_speed * 100 / (100 - core->delay_percent));
	}
	core->counters[INSTRUCTIONS] += executed;
	core->counters[CYCLES] += cycles;
	counted_instructions += executed;
	stall_cycles += cycles - executed;
}

/* Brings the model up to date in the middle of a stretch. */
static void catch_up(CPUState *cpu)
{
	replay(cpu, budget - cpu->neg.icount_decr.u16.low);
}

void caches_start(CPUState *cpu)
{
	if (!cores)
		init();
	cpu->neg.access_cursor = trace;
	budget = cpu->icount_budget;
	counted_instructions = 0;
	stall_cycles = 0;
}

int caches_stop(CPUState *cpu, int instructions)
{
	replay(cpu, instructions);
	return stall_cycles;
}

void caches_record(CPUState *cpu, void *host, bool is_store)
{
	if (cpu->neg.access_cursor >= trace + TRACE_LENGTH)
		catch_up(cpu);
	*cpu->neg.access_cursor++ = (uintptr_t)host | (is_store ? CACHES_STORE : 0);
}

void caches_end_round(int cycles)
{
	for (int i = 0; i < socket_count; i++) {
		struct socket *socket = &sockets[i];
		int asked = socket->transfers * TRANSFER_CYCLES / cpus_per_socket;

		socket->backlog_cycles = MAX(socket->backlog_cycles + asked - cycles, 0);
		socket->transfers = 0;
	}
}

/* The core that a register belongs to, or NULL if the register is not the model's. */
static struct core *core_of_msr(uint32_t number)
{
	if (!caches_enabled || (number & 0xff000000) != MSR_BASE ||
	    extract32(number, 20, 4) >= REGISTERS ||
	    extract32(number, 12, 8) >= current_machine->smp.cpus)
		return NULL;
	return &cores[extract32(number, 12, 8)];
}

bool caches_read_msr(CPUState *cpu, uint32_t number, uint64_t *value)
{
	struct core *core = core_of_msr(number);
	int name = extract32(number, 20, 4), rmid = number % RMIDS;
	uint64_t mhz;

	if (!core)
		return false;
	catch_up(cpu);
	switch (name) {
	case GEOMETRY:
		mhz = icount_round(SCALE_US) / lockstep_cpus();
		*value = SHARED_WAYS | (shared_sets * LINE_BYTES / 1024) << 8 | mhz << 32;
		break;
	case OCCUPANCY:
		*value = core->socket->held_lines[rmid] * LINE_BYTES;
		break;
	case TRAFFIC:
		*value = core->socket->moved_lines[rmid] * LINE_BYTES;
		break;
	default:
		*value = core->counters[name];
	}
	return true;
}

bool caches_write_msr(CPUState *cpu, uint32_t number, uint64_t value)
{
	struct core *core = core_of_msr(number);

	if (!core || extract32(number, 20, 4) != CONTROL)
		return false;
	catch_up(cpu);
	core->mask = extract64(value, 0, SHARED_WAYS);
	core->rmid = extract64(value, 32, 16) % RMIDS;
	core->delay_percent = MIN(extract64(value, 48, 8), 99);
	return true;
}
