#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# A small change causes no large work. `make bench B=overhead` counts the instructions.
# guest: --machine quad
# seconds: 5
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

test_cgroup_moves_and_path_rules_scan_nothing_else() {
	cgroup managed
	cgroup other
	cgroup spare
	spawn first test-tasks sleepers 3
	spawn second sleep 1000
	spawn parent test-tasks clone-into "$CGROUPS/test/managed"
	eventually is 3 threads_of "$first"
	move "$second" other
	put attach /test/managed
	confine_to 0x4
	note full_scans

	move "$first" managed
	eventually is 2 cpus_of_all "$first"
	move "$first" spare
	eventually is 0-3 cpus_of_all "$first"
	put attach /test/other
	eventually is 2 cpus_of "$second"
	resume "$parent"
	eventually is 2 get managed
	is_unchanged full_scans

	put scope all
	has_risen full_scans
}

test_counting_fewer_events_for_a_moment_opens_none() {
	local opened events
	# Each open event holds a reference to the module.
	open_events() { cat /sys/module/corral_testbed/refcnt; }
	has_samples() { at_least 1 plugins/test_sensors/stats/instructions; }
	start_testbed counters=8
	spawn_attached load test-tasks spinners 1
	modprobe corral_test_sensors
	put plugins/test_sensors/period_ms 10
	put plugins/test_sensors/events all
	eventually has_samples

	opened=$(shown events_opened)
	((opened > 0 && $(open_events) > 0))
	for events in none all loads all none all; do
		put plugins/test_sensors/events "$events"
		await_decision test_sensors
	done
	is "$opened" shown events_opened

	put plugins/test_sensors/events none
	eventually is 0 open_events
}

run_tests
