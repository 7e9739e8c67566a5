/* SPDX-License-Identifier: GPL-2.0 */
/* What a program can ask of the mock of /dev/corral, from within a parallel region. */
#ifndef DEVICE_H
#define DEVICE_H

#include "corral_uapi.h"

/* The calling thread's slot, or NULL if the preload has claimed none for it. */
struct corral_page_slot *mock_slot(void);

/* The page in which the calling thread has that slot. */
struct corral_page_header *mock_header(void);

/* Stops the calling thread's clocks at this time. */
void mock_set_clock(long milliseconds);

#endif /* DEVICE_H */
