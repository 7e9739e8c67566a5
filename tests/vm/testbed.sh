#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# corral_testbed by itself: its counters, its model and its registers. The times of its runs hold
# only in lockstep.
# guest: --machine numa
# seconds: 7
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

# run_takes MILLISECONDS CPUS ARGUMENT...
run_takes() {
	local seconds
	seconds=$(taskset -c "$2" corral-testbed run "${@:3}")
	near "$1" $((10#${seconds/./} / 1000))
}

# counts_at RATES COMMAND...: test-pmu counts that many of each event in 100 us of counting.
counts_at() {
	local wanted count enabled running output
	output=$("${@:2}")
	for wanted in $1; do
		read -r count enabled running
		((running > 0))
		near "$wanted" $((count * 100000 / running))
	done <<<"$output"
	multiplexed=$((10 * running < 9 * enabled))
}

test_counts_follow_the_profile() {
	start_testbed counters=4
	counts_at '200000 200000 200 20' test-pmu task 200 h0 h1 h2 h3
	((!multiplexed))
	# The shell passes its profile on to the child that counts.
	counts_at '200000 400000 2000 80000' \
		corral-testbed exec needy -- sh -c 'test-pmu task 200 h0 rc0 r412e h4; true'
	counts_at '200000 400000 2000 80000 1600 200000' \
		taskset -c 5 corral-testbed exec needy -- test-pmu 5 400 h0 h1 h3 h4 h5 r3c
	((multiplexed))
	complains 'No such file' test-pmu task 0 h6
	complains 'No such file' test-pmu task 0 r1234
	complains 'not supported' test-pmu task 0 s0
}

test_sharing_slows_as_the_model_says() {
	start_testbed peak_mbps=6000
	taskset -pc 7 $BASHPID >/dev/null
	start_load first 0 needy
	eventually is 'f 4.000000 1.000000 1000' standing "$first"
	run_takes 500 4 needy -i 2000000000
	run_takes 1000 1 needy -i 2000000000
	# Half a second at an IPC of 1 and as long at 2, and then the first phase again.
	run_takes 1250 4 stream:1000000000 needy:2000000000 -i 3500000000

	tell msr '0 0xc91 0x1'
	tell msr "0 0xc8f $((1 << 32 | 3))"
	eventually is '1 1.000000 4.000000 1000' standing "$first"
	tell msr "0 0xc8d $((3 << 32 | 1))"
	eventually is 12 rdmsr 0 0xc8e
	tell msr '0 0xc91 0xf'
	tell profile 'hog 1,40,2000'
	tell msr '0 0xd51 90'
	kill "$first"
	start_load hog 0 hog
	eventually is 'f 4.000000 1.998002 1001' standing "$hog"

	# Two threads are one tenant, and together ask for more than the peak.
	start_load pair 4,5 stream --threads 2
	eventually is 'f 4.000000 1.333333 6000' standing "$pair"
}

test_intels_registers_refuse_what_silicon_does() {
	start_testbed classes=4 throttles=2 rmids=8 shareable=0xc widen=1
	local access
	for access in '0xc90 0' '0xc90 5' '0xc90 0x1f' '0xc90 0x100000001' '0xc94 1' 0xc94 '0xd50 15' \
		'0xd50 100' '0xd52 10' '0xc8f 8' "0xc8f $((4 << 32))" '0xc8d 0x100' '0xc8e 0' 0xc0000200; do
		rejects msr "0 $access" refuses
	done
	is 1 shown pristine
	tell msr '5 0xc91 0x8'
	is 12 rdmsr 6 0xc91
	is 15 rdmsr 0 0xc91
	is 0 shown pristine
	tell msr "0 0xc8d $((8 << 32 | 1))"
	is 9223372036854775808 rdmsr 0 0xc8e
	tell msr "0 0xc8d $((7 << 32 | 2))"
	is $((2 ** 24 - 3276)) rdmsr 0 0xc8e

	mount -t resctrl resctrl /sys/fs/resctrl
	complains 'in use' /sbin/rmmod corral_testbed
	umount /sys/fs/resctrl
	is 1 shown pristine
}

traffic_has_wrapped() { (($(rdmsr 0 0xc8e) < 2 ** 40)); }

test_amds_registers_limit_a_class_and_wrap() {
	start_testbed amd=1 cache_monitoring=0
	taskset -pc 7 $BASHPID >/dev/null
	rejects msr '0 0xd50 10' refuses
	rejects msr '0 0xc0000200 4096' refuses
	tell msr '0 0xc91 5'
	tell msr "0 0xc8d $((1 << 32 | 1))"
	is 9223372036854775808 rdmsr 0 0xc8e
	tell msr "0 0xc8d $((1 << 32 | 2))"
	is $((1 << 62)) rdmsr 0 0xc8e
	is $((2 ** 44 - 2 ** 22)) rdmsr 0 0xc8e

	tell msr '0 0xc0000200 32'
	tell msr '0 0xc8f 1'
	start_load one 0 stream
	start_load other 1 stream
	eventually is 'f 2.000000 1.999000 2001' standing "$one"
	eventually traffic_has_wrapped
}

test_bad_input_is_named() {
	complains 'modprobe corral_testbed' corral-testbed run needy
	complains 'out of range' /sbin/modprobe corral_testbed ways=33
	start_testbed counters=0
	complains 'counters=0' corral-testbed run needy
	complains 'no profile has that name' corral-testbed run missing
	rejects profile 'empty' 'from 1 to 32 points'
	rejects profile 'short 1,2' 'a point is'
	rejects profile 'still 0,1,1' 'an IPC of'
	rejects bind 'needy stream:1000000' 'only the last phase'
	rejects bind 'needy:5' 'at least 1000000'
	rejects msr '99 0xc90' 'no such CPU'
	corral-testbed profiles samples/profiles/synthetic.csv
	(tell bind cache_cliff)
}

test_unloads_under_a_bound_task_but_not_under_a_counter() {
	start_testbed
	is modelled get features/cache_allocation
	start_load load 3 needy
	eventually is 'f 4.000000 1.000000 1000' standing "$load"
	tell msr '3 0xc8f 1'
	set_online 3 0
	is 1 shown pristine
	set_online 3 1
	complains 'in use' /sbin/rmmod corral_testbed
	kill "$load"
	wait "$load" || true
	tell bind stream
	eventually rmmod corral_testbed
	[[ ! -e $BED && $(get features/cache_allocation) == unavailable* ]]
	complains 'No such file' test-pmu task 0 h1
}

run_tests
