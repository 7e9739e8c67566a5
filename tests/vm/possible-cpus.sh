#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# A machine with many more possible CPUs than online ones. The debug kernel allows only 64.
# guest: --kernel stock --machine widest --append maxcpus=2
# seconds: 25
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

PROCESSES=500
# A process takes about 3,100 bytes with 2 possible CPUs. A word for each of 255 would add 2,040.
MAX_BYTES_PER_PROCESS=4500

kernel_bytes() {
	echo 1 >/proc/sys/vm/stat_refresh
	awk '/^(SUnreclaim|VmallocUsed|Percpu):/ { kb += $2 } END { print kb * 1024 }' /proc/meminfo
}

test_a_process_costs_no_memory_for_each_cpu() {
	local before bytes
	is 0-254 cat /sys/devices/system/cpu/possible
	modprobe corral_elastic
	spawn forker test-tasks forker "$PROCESSES"
	eventually has_state T "$forker"
	# This installs the hooks, whose memory is not the processes'.
	put attach "$$"
	await_decision elastic
	before=$(kernel_bytes)
	put scope all
	eventually at_least "$PROCESSES" managed
	await_decision elastic
	bytes=$((($(kernel_bytes) - before) / $(get managed)))
	((bytes > 0 && bytes <= MAX_BYTES_PER_PROCESS)) || fail "a process takes $bytes bytes"
}

run_tests
