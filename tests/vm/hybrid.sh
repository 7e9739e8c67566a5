#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Core types, one PMU for each, and Thread Director, over the testbed.
# guest: --machine quad
# seconds: 14
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

SCORES='65/39;77/39;102/39;51/39;'
FEEDBACK_CONFIG=0x17d1
THREAD_CONFIG=0x17d4

# CPUs 0 and 1 are big, 2 is small and 3 slow.
start_hybrid() {
	start_testbed big=2 slow=1 "$@"
	tell trace 'keen 1000000000000 2.5,2'
}

# start_sensors CPU [TRACE]
start_sensors() {
	modprobe corral_test_sensors
	ask period_ms 20
	start_load load "$1" "${2:-keen}"
	eventually is_counting "$load"
	put attach "$load"
}

# The load program is bound, and has opened an event on each PMU.
is_counting() { [[ $(readlink "/proc/$1"/fd/*) == *perf_event*perf_event* ]]; }
ask() { put "plugins/test_sensors/$1" "$2"; }
seen() { get "plugins/test_sensors/stats/$1"; }
seen_near() { near "$1" "$(<"$SYS/plugins/test_sensors/stats/$2")"; }
seen_between() { between "$1" "$2" "$(seen "$3")"; }
run_on() { taskset -pc "$1" "$load" >/dev/null; }

test_kinds_come_from_cpuid_or_the_operator() {
	is none get slow_cpus
	start_hybrid
	is modelled get features/core_types
	is 0-1 get big_cpus
	is 3 get slow_cpus
	is 3 get groups/1/cpus
	modprobe corral_test_sensors
	eventually is 3 seen slow_cpus
	eventually is 0-2 seen cached_cpus

	put slow_cpus 1-2
	is 2 get slow_cpus
	refused slow_cpus slowest 'Invalid argument' 'neither auto, none nor'
	refused slow_cpus 4 'out of range' 'only the CPUs 0-3'
	put slow_cpus none
	is none get slow_cpus
	put slow_cpus auto
	put big_cpus 3
	is none get slow_cpus
	put big_cpus auto
	set_online 2 0
	is 3 get slow_cpus

	# A plugin that counts nothing holds no event, and so does not pin the testbed.
	rmmod corral_testbed
	is 0-1,3 get big_cpus
	start_testbed amd=1 big=1 slow=1
	set_online 2 1
	is 0 get big_cpus
	is 3 get slow_cpus
}

test_a_slot_follows_the_stand_in_and_big_cpus() {
	spawn watcher taskset -c 2 test-page core-type >/tmp/core-type
	eventually is big last_line /tmp/core-type
	start_hybrid
	eventually is small last_line /tmp/core-type
	taskset -pc 1 "$watcher" >/dev/null
	eventually is big last_line /tmp/core-type
	put big_cpus 0
	eventually is small last_line /tmp/core-type
	put big_cpus auto
	taskset -pc 3 "$watcher" >/dev/null
	rmmod corral_testbed
	eventually is big last_line /tmp/core-type
}

test_each_type_of_core_counts_with_its_own_pmu() {
	start_hybrid counters=9
	complains 'No such file' test-pmu 2 0 r19c
	complains 'No such file' test-pmu 0 0 r71
	complains 'No such file' test-pmu 0 0 h7

	# The model gives this program so many loads in 1,000 instructions, on any core.
	local loads=323
	note missing_perf_events
	start_sensors 0
	ask events all
	eventually is 111111111 seen counted
	seen_near 2500 instructions
	seen_between 450 750 frontend_stalls
	seen_between 950 1600 backend_stalls
	seen_near $((loads * 5 / 2)) loads

	run_on 2
	eventually is 11111111 seen counted
	seen_near 1000 instructions
	seen_near "$loads" loads
	run_on 3
	eventually seen_near 700 instructions
	# The codes are still those of a small core.
	put big_cpus 3
	eventually is 111111111 seen counted
	is_unchanged missing_perf_events

	ask events loads
	eventually is 001100000 seen counted
}

test_cores_outside_the_l3_get_no_masks() {
	start_hybrid
	start_load inside 1 needy
	start_load outside 3 needy
	put attach "$inside"
	put attach "$outside"
	modprobe corral_test_meter
	put plugins/test_meter/mask 3
	eventually is '3 2.000000 2.000000 1000' standing "$inside"
	put cpus 3
	await_decision test_meter
	modprobe corral_lfoc
	put plugin lfoc
	await_decision lfoc
	put cpus auto
	await_decision lfoc
	put plugin none
	is 1 shown pristine
	is 0 shown msr_refused
}

test_thread_director_is_on_only_while_a_plan_asks() {
	start_hybrid cache_allocation=0 cache_monitoring=0 bandwidth_allocation=0 bandwidth_monitoring=0
	mount -t resctrl resctrl /sys/fs/resctrl
	trap 'umount /sys/fs/resctrl' EXIT
	is modelled get features/thread_director
	start_sensors 1
	await_decision test_sensors
	is 0 shown msr_writes

	ask classes 1
	eventually is "$SCORES" seen scores
	eventually is 'Some(2)' seen class
	run_on 2
	eventually is 1 seen small
	eventually is None seen class
	is 2 seen classes_seen
	put cpus 0-1,3
	eventually is '65/0;77/0;102/0;51/0;' seen scores
	eventually is 0 rdmsr 2 $THREAD_CONFIG
	put cpus auto

	ask classes 0
	eventually is '' seen scores
	eventually is 1 shown pristine
	is 0 shown msr_refused
	# No row was taken from an update that was under way.
	is 102 seen top_score
}

test_thread_director_restores_what_it_found() {
	start_hybrid
	tell msr "0 $THREAD_CONFIG 1"
	start_sensors 0
	ask classes 1
	eventually is 'Some(2)' seen class
	run_on 1
	eventually is 1 rdmsr 1 $THREAD_CONFIG

	# As a suspend does.
	tell msr "1 $THREAD_CONFIG 0"
	tell msr "0 $FEEDBACK_CONFIG 1"
	eventually is 1 rdmsr 1 $THREAD_CONFIG
	eventually is 3 rdmsr 0 $FEEDBACK_CONFIG
	set_online 1 0
	is 0 rdmsr 1 $THREAD_CONFIG
	set_online 1 1
	run_on 1
	eventually is 1 rdmsr 1 $THREAD_CONFIG

	put plugin none
	is 1 rdmsr 0 $FEEDBACK_CONFIG
	is 1 rdmsr 0 $THREAD_CONFIG
	is 0 rdmsr 1 $THREAD_CONFIG
	is 0 shown msr_refused
}

test_thread_director_is_switched_on_the_cpu_that_intel_hfi_uses() {
	start_hybrid counters=0
	put cpus 1-2
	modprobe corral_test_sensors
	ask period_ms 20
	ask classes 1
	eventually is 3 rdmsr 0 $FEEDBACK_CONFIG
	put plugin none
	is 1 rdmsr 0 $FEEDBACK_CONFIG
	is 0 shown msr_racy
}

lacks_table() { [[ $(get features/thread_director) == *'intel_hfi runs no table'* ]]; }

test_a_stopped_table_runs_while_hsp_asks_for_classes() {
	start_hybrid hfi=3
	modprobe corral_hsp
	await_decision hsp
	is 0 rdmsr 0 $FEEDBACK_CONFIG
	is modelled get features/thread_director

	put plugins/hsp/estimator td
	eventually is 3 rdmsr 0 $FEEDBACK_CONFIG
	is td get plugins/hsp/stats/estimator
	put plugins/hsp/estimator sample
	eventually is 0 rdmsr 0 $FEEDBACK_CONFIG

	put plugins/hsp/estimator td
	eventually is 3 rdmsr 0 $FEEDBACK_CONFIG
	rmmod corral_hsp
	is 0 rdmsr 0 $FEEDBACK_CONFIG
	is modelled get features/thread_director
	is 1 shown pristine
}

test_thread_director_stops_and_starts_with_the_kernels_table() {
	start_hybrid counters=0
	modprobe corral_test_sensors
	ask period_ms 20
	ask classes 1
	eventually is "$SCORES" seen scores

	# The table stops although Corral listens, and starts again.
	tell msr "0 $FEEDBACK_CONFIG 2"
	eventually is '' seen scores
	eventually is 0 rdmsr 0 $FEEDBACK_CONFIG
	eventually lacks_table
	tell msr "0 $FEEDBACK_CONFIG 1"
	eventually is "$SCORES" seen scores
	is modelled get features/thread_director

	put plugin none
	is 1 rdmsr 0 $FEEDBACK_CONFIG
}

test_thread_director_says_why_it_is_unavailable() {
	is 'unavailable: the processor has no Thread Director' get features/thread_director
	modprobe corral_test_sensors
	ask classes 1
	ask period_ms 20
	start_hybrid thread_classes=5 counters=0
	[[ $(get features/thread_director) == *'would widen the rows'* ]]
	local hfi
	for hfi in 0 1; do
		await_decision test_sensors
		is 0 shown msr_writes
		rmmod corral_testbed
		start_hybrid hfi=$hfi zero_scores=1 counters=0
		eventually lacks_table
	done
	await_decision test_sensors
	is 0 shown msr_writes
	# The table starts after all.
	tell msr "0 $FEEDBACK_CONFIG 1"
	eventually is '65/0;77/0;102/0;51/0;' seen scores
}

test_a_trace_sets_the_speed_of_big_cores() {
	start_hybrid
	{
		echo bench,window,sf_observed,sf_thread_director
		printf 'long,%d,2,1.7\n' {0..299}
		printf 'long,%d,3,2.5\n' {300..599}
	} >/tmp/traces.csv
	is 'loaded 1 traces' corral-testbed traces /tmp/traces.csv --window 10000000
	start_sensors 1 long
	ask events all
	ask classes 1
	eventually seen_near 3000 instructions
	eventually is 'Some(2)' seen class
	eventually seen_near 2000 instructions
	eventually is 'Some(0)' seen class

	# This takes 16 s on a big core, and 1 s on a small one, where the other PMU counts.
	tell trace 'stuck 1000000000000 0.0625'
	spawn mover taskset -c 0 corral-testbed run stuck -i 2000000000 >/tmp/seconds
	eventually is_counting "$mover"
	taskset -pc 2 "$mover" >/dev/null
	eventually test -s /tmp/seconds

	rejects trace 'empty 1000000' 'needs a window'
	rejects trace 'short 5 2' 'at least 1000000'
	rejects trace 'odd 1000000 2,4' 'a class of 0 to 3'
	rejects trace 'odd 1000000 two' 'a window is'
	rejects trace 'missing + 2' 'no trace has that name'
	local access
	for access in '0x17d0 2' '0x17d1 4' '0x17d2 0' 0x17d3 '0x17d4 2'; do
		rejects msr "0 $access" refuses
	done
	rejects msr '3 0xc90' refuses
}

run_tests
