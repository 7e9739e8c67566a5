#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Promise 3: a plugin that spins for good. No script can follow this one in a guest, so it must
# stay the last by name of those on its machine.
# guest: --machine odd
# seconds: 4
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/watchdog/lib.sh

test_the_machine_goes_on_beside_an_endless_loop() {
	modprobe corral_elastic
	start_rogue
	provoke decide spin 4000000000
	ejected_because 'it stalled for 5000 ms while deciding'
	[[ $(chrt -p "$(rogue_thread)") == *SCHED_IDLE* ]]
	! rmmod corral_test_rogue || fail 'the running code was unloaded'
	refused plugin test_rogue 'busy' 'still has a thread that stalled'
	another_plugin_runs

	# Removing the hooks that are unused now would hang, and with it the next modprobe.
	put detach "$sleeper"
	is 0 get managed
	nap 3
	put plugin elastic
	await_decision elastic
	rmmod corral_elastic
	put attach "$sleeper"
	another_plugin_runs
}

run_tests
