// SPDX-License-Identifier: GPL-2.0
/* Wrappers for the macros and inline functions of the page allocator. */

#include <linux/gfp.h>
#include <linux/mm.h>
#include <linux/topology.h>

#include "shim.h"

long shim_available_pages(void)
{
	return si_mem_available();
}

void *shim_alloc_local_page(void)
{
	gfp_t flags = GFP_KERNEL | __GFP_THISNODE | __GFP_NORETRY | __GFP_NOWARN | __GFP_ZERO;
	struct page *page;

	/* On x86, numa_mem_id() may name a node without memory. */
	if (!node_state(numa_mem_id(), N_MEMORY))
		flags &= ~__GFP_THISNODE;
	page = alloc_pages_node(NUMA_NO_NODE, flags, 0);
	return page ? page_address(page) : NULL;
}

void shim_free_local_page(void *address)
{
	free_page((unsigned long)address);
}
