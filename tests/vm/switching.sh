#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Threads that switch all the time, for which the hooks take no lock and skip readings.
# guest: --machine numa
# tags: races
# seconds: 4
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

ENDLESS=1000000000

runnable_in_each() { corralctl status --json | jq -c '[.applications[].runnable]'; }
seen() { get "plugins/test_meter/stats/$1"; }

test_runnable_counts_stay_exact_as_threads_change_application() {
	local round side
	modprobe corral_elastic
	# A count that fell below zero would not show, so each has a thread that always runs.
	for side in 0 1; do
		cgroup "$side"
		spawn spinner chrt --idle 0 test-tasks spinners 1
		move "$spinner" "$side"
	done
	put attach '/test/*'
	spawn pair bench-exchange $ENDLESS 1 </dev/null
	for ((round = 0; round < 6; round++)); do
		move "$pair" $((round % 2))
		eventually at_least 3 managed
	done
	kill -STOP "$pair"
	eventually is '[1,1]' runnable_in_each
}

test_samples_of_short_turns_are_their_threads_own() {
	start_testbed mhz=2000
	modprobe corral_test_meter
	start_load other 1 stream
	cgroup pair
	put attach /test/pair
	spawn pair taskset -c 1 bash -c "echo needy >$BED/bind
		echo 0 >$CGROUPS/test/pair/cgroup.procs
		exec bench-exchange $ENDLESS 1 </dev/null"
	eventually is 2 get managed
	await_decision test_meter
	await_samples
	# No later sample may arrive between two of the readings below.
	kill -STOP "$pair"
	await_decision test_meter
	# The sample has the rates of `needy`, over all of its run time.
	near 2000 "$(seen milli_ipc)"
	near 10000 "$(seen milli_mpkc)"
	near $((4 * $(seen run_time_ns))) "$(seen instructions)"
}

run_tests
