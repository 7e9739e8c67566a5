#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The tracepoints, and how a recording begins, breaks and ends.
# guest: --machine quad
# seconds: 9
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/observing/lib.sh

test_tracepoints_show_decisions_and_migrations() {
	local id
	trace decision migration
	spawn sleeper taskset -c 1-3 sleep 1000
	eventually is 1-3 cpus_of "$sleeper"
	confine_to 0x0b
	put attach "$sleeper"
	id=$(corralctl status --json | jq '.applications[0].id')
	eventually traced "migration: comm=\w+ pid=$sleeper application=$id from=1-3 to=1,3 restored=0"
	eventually traced 'decision: plugin=test_chaos duration_ns=[1-9][0-9]* applications=1 threads=1 samples=0 events=0 grants=1 placements=0 allotments=0 outcome=planned$'

	# The plan lasts through the start of a recording, and a run ends with its reason.
	record
	put plugins/test_chaos/mode nonsense
	eventually is failed get state
	finish_recording
	traced 'grants=0 placements=0 allotments=0 outcome=the plan uses a CPU outside'
	traced "pid=$sleeper application=$id from=1,3 to=1-3 restored=1"
	is 2 grep -c corral_migration $TRACING/trace
	complains 'test_chaos is not built into this program' corralctl replay $FILE
	replays 1 '(.steps[1].recorded[0] | .cpus == [0, 1, 3] and .pid == '"$sleeper"')
		and .steps[-2].recorded[0].text[:27] == "the plan uses a CPU outside"
		and .steps[-1].text[:22] == "ejected: the plan uses"' --policy none
}

test_tracepoints_show_partitions() {
	local class
	start_testbed seed=1
	trace partition class
	modprobe corral_test_meter
	spawn_attached sleeper sleep 1000
	put plugins/test_meter/mask 3
	eventually traced 'class: application=[1-9][0-9]* cache=0 class=[1-9]'
	class=$(grep -oPm1 'corral_class: .* \Kclass=\d+' $TRACING/trace)
	traced "partition: cache=0 $class mask=3 cap_mbps=0 throttle=0"
	put plugins/test_meter/cap_mbps 2000
	eventually traced 'partition: cache=0 class=[0-9]+ mask=3 cap_mbps=2000 '
	rmmod corral_test_meter
	traced "partition: cache=0 $class mask=f cap_mbps=0 throttle=0"
	traced 'class: application=[1-9][0-9]* cache=0 class=0'
}

test_a_slow_reader_gets_a_gap_and_a_killed_one_leaves_a_file() {
	trap 'put record_buffer_kb 16384' EXIT
	put big_cpus 0
	put cpus 0-1
	modprobe corral_aarr
	put plugins/aarr/period_ms 10
	put plugins/aarr/lead_ms 20
	spawn_attached busy test-tasks spinners 2
	record
	complains 'another recording' corralctl record -o /tmp/second.rec
	await_decisions 5 aarr

	kill -STOP "$recording"
	put record_buffer_kb 4
	# No decision takes less than 256 bytes.
	await_decisions 25 aarr
	put record_buffer_kb 16384
	await_decisions 5 aarr
	kill -CONT "$recording"
	eventually replays 3 'any(.steps[]; .missed > 0) and .steps[-1].kind == "decision"' --plans
	kill -KILL "$recording"
	wait "$recording" || true
	replays 3 '.plugins[0] | .gaps >= 1 and .with_effect > 0'
}

test_a_recording_ends_as_asked_and_a_failure_costs_no_file() {
	local status=0 disk=/tmp/disk
	echo old >$FILE
	complains 'only root may record' as_nobody corralctl record -o /tmp/nobodys.rec
	complains 'no such program' corralctl record -o $FILE -- /missing
	complains 'no plugin made a decision' corralctl record -o $FILE --seconds 0.1
	is old cat $FILE

	modprobe corral_elastic
	put plugins/elastic/period_ms 10
	corralctl record -o $FILE --decisions 3
	[[ $(corralctl replay $FILE) == *': 3 of 3 decisions are as recorded' ]]
	spawn recording corralctl record -o $FILE -- test-tasks spinners 1
	eventually at_least 1 managed
	await_decision elastic
	kill "$(children_of "$recording")"
	wait "$recording" || status=$?
	is 143 echo "$status"
	replays 0 '.plugins[0].with_effect > 0'

	mkdir -p $disk
	mount -t tmpfs -o size=4k none $disk
	trap 'umount /tmp/disk' EXIT
	complains 'No space left' corralctl record -o $disk/full.rec
	complains 'decisions are as recorded' corralctl replay $disk/full.rec
}

test_a_plugin_that_refuses_a_fresh_start_goes_on() {
	confine_to 0x4
	put plugins/test_chaos/refuse 1
	await_decision test_chaos
	spawn recording corralctl record -o $FILE 2>/tmp/said
	eventually grep -q 'gap.*it was told to refuse' /tmp/said
	await_decision test_chaos
}

run_tests
