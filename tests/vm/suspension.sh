#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# A plan suspends threads, and every way of ending that lets them go on.
# tags: races
# seconds: 6
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

# suspended VARIABLE: starts a shell that spins, and counts each SIGUSR1 in /tmp/signals.
suspended() {
	modprobe corral_test_parts
	put plugins/test_parts/suspends 1
	rm -f /tmp/signals
	spawn "$1" bash -c 'trap "echo >>/tmp/signals" USR1; : >/tmp/signals; while :; do :; done'
	eventually test -e /tmp/signals
	put attach "${!1}"
	eventually has_state S "${!1}"
}

test_a_thread_gets_no_time_until_the_plan_leaves_it_out() {
	suspended shell
	await_decision test_parts
	local before
	before=$(sched_field nr_switches "$shell")
	await_decisions 5 test_parts
	is "$before" sched_field nr_switches "$shell"
	put plugins/test_parts/suspends 0
	eventually has_state R "$shell"
}

test_detaching_stopping_and_unloading_each_let_it_go_on() {
	suspended shell
	put detach "$shell"
	eventually has_state R "$shell"
	put attach "$shell"
	eventually has_state S "$shell"
	put plugin none
	eventually has_state R "$shell"
	put plugin test_parts
	eventually has_state S "$shell"
	rmmod corral_test_parts corral
	has_state R "$shell"
}

# A shell runs its trap after the handler, and the next decision may come between the two.
has_trapped_a_signal() { kill -USR1 "$1" && test -s /tmp/signals; }

test_it_handles_a_signal_and_is_suspended_again() {
	suspended shell
	eventually has_trapped_a_signal "$shell"
	eventually has_state S "$shell"
}

test_it_can_be_stopped_frozen_and_killed() {
	suspended shell
	kill -STOP "$shell"
	eventually has_state T "$shell"
	kill -CONT "$shell"
	eventually has_state S "$shell"
	cgroup frozen
	move "$shell" frozen
	echo 1 >"$CGROUPS/test/frozen/cgroup.freeze"
	eventually grep -qx 'frozen 1' "$CGROUPS/test/frozen/cgroup.events"
	echo 0 >"$CGROUPS/test/frozen/cgroup.freeze"
	await_decision test_parts
	eventually has_state S "$shell"
	kill -KILL "$shell"
	eventually is 0 get managed
}

test_a_thread_that_becomes_real_time_goes_on() {
	suspended shell
	# On one CPU, so that the other is left to the test.
	taskset -p 1 "$shell" >/dev/null
	chrt --fifo -p 1 "$shell"
	eventually has_state R "$shell"
	kill -KILL "$shell"
}

run_tests
