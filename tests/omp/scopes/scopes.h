/* SPDX-License-Identifier: GPL-2.0 */
/* What host.c and its libraries call in each other. */
#ifndef SCOPES_H
#define SCOPES_H

/* The host's, for each iteration of a loop. */
void count(void);

/* The host's, for each thread of a region. */
void report(void);

/* A library's loop that has no region of its own. */
void orphan(void);

/* A region of that library. */
void run_static(void);

#endif /* SCOPES_H */
