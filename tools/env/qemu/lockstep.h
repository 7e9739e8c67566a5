/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef SYSTEM_LOCKSTEP_H
#define SYSTEM_LOCKSTEP_H

/* The instructions that a `pause` counts as. It takes about as many cycles on a real core. */
#define LOCKSTEP_PAUSE_COST 100

/* Reads the options of -icount that belong to lockstep. */
bool lockstep_configure(QemuOpts *opts, Error **errp);
bool lockstep_enabled(void);
/* The number of CPUs whose turns add up to the instruction count; 1 without lockstep. */
int lockstep_cpus(void);
/* Gives each CPU one turn. The caller is the CPUs' thread, and holds the BQL. */
void lockstep_run_round(void);

#endif
