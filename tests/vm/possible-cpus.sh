#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# A machine with many more possible CPUs than online ones. The debug kernel allows only 64.
# guest: --kernel stock --machine widest --append maxcpus=2
# seconds: 25
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

PROCESSES=500
# The records of a process take about 2,000 bytes. A word for each of 255 CPUs would add 2,040.
MAX_RECORD_BYTES=3000
# The total also has the view's arrays, which double in size, so it varies from 3,000 to 5,000 bytes.
# A cache line for each CPU would add 16,320, and be too large for a slab.
MAX_TOTAL_BYTES=10000

record_bytes() { awk '/^kmalloc-/ { bytes += $2 * $4 } END { print bytes }' /proc/slabinfo; }

total_bytes() {
	echo 1 >/proc/sys/vm/stat_refresh
	awk '/^(SUnreclaim|VmallocUsed|Percpu):/ { kb += $2 } END { print kb * 1024 }' /proc/meminfo
}

test_a_process_costs_no_memory_for_each_cpu() {
	local records total
	is 0-254 cat /sys/devices/system/cpu/possible
	modprobe corral_elastic
	spawn forker test-tasks forker "$PROCESSES"
	eventually has_state T "$forker"
	# This installs the hooks, whose memory is not the processes'.
	put attach "$$"
	await_decision elastic
	records=$(record_bytes) total=$(total_bytes)
	put scope all
	eventually at_least "$PROCESSES" managed
	await_decision elastic
	records=$((($(record_bytes) - records) / $(get managed)))
	total=$((($(total_bytes) - total) / $(get managed)))
	((records > 0 && records <= MAX_RECORD_BYTES && total <= MAX_TOTAL_BYTES)) ||
		fail "a process takes $total bytes, $records of them in records"
}

run_tests
