#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The drivers for counters, RDT and PQoS, over the testbed.
# guest: --machine numa
# seconds: 19
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh
. tests/vm/testbed/meter.sh

test_missing_hardware_is_named() {
	is 'unavailable: perf has no hardware counters here' get features/counters
	modprobe -a corral_dino corral_lfoc
	is none get plugin
	refused plugin dino 'No such device' 'dino cannot start: it needs counters, but perf has no'
	start_testbed cache_allocation=0
	refused plugin lfoc 'No such device' 'it needs cache_allocation, but the processor has no L3'
	put plugin dino
	is modelled get features/counters
}

test_samples_are_each_threads_own() {
	note missing_perf_events
	start_meter
	# They take turns on one CPU, and only one is managed.
	start_load other 1 stream
	start_managed needy 1 needy
	await_samples
	seen_near 2000 milli_ipc
	# Both together would have 25,000. The debug kernel's slow switch leaves some 3% of the time
	# with the other's rate.
	seen_between 9000 13000 milli_mpkc
	seen_near 50000000 run_time_ns
	# Of four events, the PMU lacks one.
	is 3 seen counted
	has_risen missing_perf_events 8
	at_least 1 plugins/test_meter/stats/events

	ask instructions 400000000
	await_samples
	seen_near 400000000 instructions

	ask period_ms 60000
	ask urgent 1
	eventually at_least $(($(seen samples) + 3)) plugins/test_meter/stats/samples
	put big_cpus 0
	eventually is 1 seen small
	await_samples
	is 2 seen counted
	seen_near 2000 milli_ipc
}

test_counters_are_shared_with_perf_and_survive_hotplug() {
	start_meter counters=3
	start_managed needy 2 needy
	ask instructions 800000000
	spawn perf test-pmu 2 3000 h2 h4 h5 >/tmp/counts
	await_samples
	seen_near 2000 milli_ipc
	wait "$perf"
	# Each of the three events has a count, and time on a counter.
	is 3 grep -cE '^[1-9][0-9]* [0-9]+ [1-9][0-9]*$' /tmp/counts

	set_online 2 0
	set_online 2 1
	taskset -pc 2 "$needy" >/dev/null
	await_samples
	seen_near 2000 milli_ipc
}

test_masks_follow_the_plan_and_are_undone() {
	start_meter
	start_managed needy 0 needy
	start_load other 4 needy
	ask mask 3
	eventually is 3 mask_of "$needy"
	eventually is f mask_of "$other"
	[[ $(corralctl status --json) == *'"mask":"3"'* ]]
	eventually seen_near 2048000 occupancy_bytes

	# A cache keeps its masks when the CPU that wrote them goes.
	taskset -pc 6 "$needy" >/dev/null
	set_online 4 0
	eventually is 3 mask_of "$needy"
	put detach "$needy"
	eventually is f mask_of "$needy"
	put attach "$needy"
	eventually is 3 mask_of "$needy"
	rmmod corral_test_meter
	is 1 shown pristine
	is 0 shown msr_refused

	modprobe corral_test_meter
	ask mask 5
	eventually is 'test_meter: ejected: the plan has a mask that the cache does not take' get last_exit
	is 1 shown pristine
}

test_traffic_is_monitored_through_a_wrap_or_estimated() {
	start_meter rmids=2
	# Its misses explain 1,280 MB/s of that.
	tell profile 'writer 1,10,3000'
	start_managed writer 0 writer
	bandwidth_settles_near 3000
	note monitor_shortages
	start_managed second 4 writer
	eventually has_risen monitor_shortages
	eventually is 1 seen monitored
	put detach "$writer"
	bandwidth_settles_near 3000

	rmmod corral_test_meter
	kill "$writer" "$second"
	eventually rmmod corral_testbed
	start_meter bandwidth_monitoring=0
	tell profile 'writer 1,10,3000'
	start_managed writer 0 writer
	bandwidth_settles_near 1280
}

test_intel_finds_a_cap_by_feedback() {
	start_meter
	start_managed hog 0 stream
	ask mask 15
	ask cap_mbps 2000
	eventually got_mbps 2000 "$hog"
	ask cap_mbps 3000
	eventually got_mbps 3000 "$hog"
	put plugin none
	is 1 shown pristine
}

test_amd_takes_gaps_and_absolute_caps() {
	start_meter amd=1
	start_managed hog 0 stream
	start_managed other 1 stream
	ask mask 5
	ask cap_mbps 1500
	eventually got_mbps 1500 "$hog"
	eventually got_mbps 1500 "$other"
	eventually is 5 mask_of "$hog"
	bandwidth_settles_near 1500
	await_samples
	seen_near 15000 milli_mpkc

	# A class keeps its number when an older application goes.
	local association
	association=$(rdmsr 1 0xc8f)
	put detach "$hog"
	await_decision test_meter
	eventually is "$association" rdmsr 1 0xc8f
	put plugin none
	is 1 shown pristine
	is 0 shown msr_refused
}

test_too_few_classes_cost_caps_and_then_masks() {
	start_meter amd=1 classes=3
	start_managed first 0 stream
	start_managed second 1 stream
	start_managed third 2 stream
	ask mask 1
	note dropped_caps
	ask cap_mbps 1000
	eventually has_risen dropped_caps
	eventually got_mbps 1000 "$first"
	eventually got_mbps 4000 "$third"
	eventually is 1 mask_of "$third"

	note class_shortages
	ask shifted 1
	eventually has_risen class_shortages
	eventually is 2 mask_of "$second"
	eventually is f mask_of "$third"
	is 0 shown msr_refused
}

test_an_altered_mask_is_counted() {
	start_meter shareable=0xc widen=1
	start_managed needy 0 needy
	note altered_masks
	ask mask 8
	eventually has_risen altered_masks
}

test_resctrl_has_the_registers_to_itself() {
	start_testbed
	start_managed needy 0 needy
	start_managed hog 1 stream
	modprobe corral_lfoc
	eventually is 0 shown pristine
	note yielded_registers
	mount -t resctrl resctrl /sys/fs/resctrl
	trap 'umount /sys/fs/resctrl' EXIT
	eventually is failed get state
	eventually has_risen yielded_registers
	# The plugin may be gone before the mount is visible, and the reason is worded accordingly.
	[[ $(get last_exit) == 'lfoc: ejected: it needs cache_allocation, but resctrl '@(is|was)' mounted'* ]]
	refused plugin lfoc 'No such device' 'resctrl is mounted'
	is 'unavailable: resctrl is mounted' get features/cache_monitoring

	# A plugin that can do without them runs on.
	modprobe corral_test_meter
	ask mask 1
	await_samples
	seen_near 10000 milli_mpkc
	is 0 seen caches
	is 1 shown pristine
	is 0 shown msr_while_mounted
	trap - EXIT
	umount /sys/fs/resctrl
	put plugin lfoc
	eventually is 0 shown pristine
}

test_another_managers_masks_are_left_alone() {
	start_testbed
	tell msr '5 0xc92 0x3'
	modprobe corral_lfoc
	refused plugin lfoc 'No such device' 'another program has set cache masks'
	is 3 rdmsr 5 0xc92
	tell msr '5 0xc92 0xf'
	put plugin lfoc
}

run_tests
