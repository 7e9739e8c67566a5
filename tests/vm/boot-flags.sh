#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Two sockets of two cores of two threads, booted with every flag that takes something away.
# guest: --machine server --append nosmt --append isolcpus=2 --append maxcpus=3 --append numa=off --append rdt=!cmt
# tags: normal-rcu
# seconds: 5
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
# shellcheck disable=SC2119 # The testbed has its default parameters.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh
. tests/vm/changing/lib.sh

TRACING=/sys/kernel/tracing

# The CPUs that Corral's threads have asked to run a function of Rust or of perf. The others are
# the scheduler's, as for a wake-up.
interrupted() {
	grep -oP 'csd_queue_cpu: cpu=\K\d+(?= .* func=(_R|remote_function))' "$TRACING/trace" |
		sort -u | paste -sd ' '
}

# One test, since each is followed by bringing all CPUs online.
test_isolated_late_and_missing_cpus() {
	is 0,2,4 cat /sys/devices/system/cpu/online
	is '0@0 4@0' groups
	put group_by numa
	is 0,4@0 groups
	put group_by auto
	refused cpus 6 'Invalid argument' 'none of these CPUs is online'
	spawn_pinned sleeper 0-7 sleepers 1
	modprobe corral_partition
	eventually is 0,4 cpus_of "$sleeper"

	note cpu_changes
	set_online 6 1
	is '0@0 4,6@0' groups
	eventually is 0,4,6 cpus_of "$sleeper"
	set_smt on
	is '0-1,3@0 4-7@0' groups
	has_risen cpu_changes 5
	eventually is 0-1,3-7 cpus_of "$sleeper"
	put cpus 0-2
	eventually is 0-2 cpus_of "$sleeper"
	put cpus auto
	rmmod corral_partition
	is 0-7 cpus_of "$sleeper"

	put detach "$sleeper"
	start_testbed
	is "unavailable: rdt= on the kernel's command line turns it off" get features/cache_monitoring
	[[ $(get features/bandwidth_allocation) == 'unavailable: '*hyperthread* ]]
	put user_limits 1
	is modelled get features/bandwidth_allocation
	start_masked load 0
	echo 'COMM ~ "corral/*"' >"$TRACING/events/csd/csd_queue_cpu/filter"
	echo 1 >"$TRACING/events/csd/csd_queue_cpu/enable"
	await_samples
	put plugins/test_meter/mask 1
	eventually is 1 mask_of "$load"
	await_decision test_meter
	echo 0 >"$TRACING/events/csd/csd_queue_cpu/enable"
	# A new mask is written through one CPU of each cache, and nothing is polled.
	[[ $(interrupted) == @(0|4|0 4) ]] || fail "it interrupted the CPUs '$(interrupted)'"
}

run_tests
