/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef SYSTEM_CACHES_H
#define SYSTEM_CACHES_H

/*
 * A CPU records each of its loads and stores at cpu->neg.access_cursor, as the host's address of
 * the data. This bit marks a store.
 */
#define CACHES_STORE (1ULL << 63)

/* The most instructions between caches_start() and caches_stop(). */
#define CACHES_MAX_INSTRUCTIONS 2000

extern bool caches_enabled;

/* Surround each stretch that a CPU executes. The second returns the cycles that it has stalled. */
void caches_start(CPUState *cpu);
int caches_stop(CPUState *cpu, int instructions);

/* Records an access that the generated code has left to the emulator's slow path. */
void caches_record(CPUState *cpu, void *host, bool is_store);

/* Lets each memory serve what it can in @cycles. */
void caches_end_round(int cycles);

/* Return false for a register that is not the model's. */
bool caches_read_msr(CPUState *cpu, uint32_t number, uint64_t *value);
bool caches_write_msr(CPUState *cpu, uint32_t number, uint64_t value);

#endif
