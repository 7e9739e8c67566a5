#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Promise 3: a plugin that panics. An oops turns lockdep off, so this has a boot of its own.
# guest: --machine quad --expect-oops
# seconds: 4
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/watchdog/lib.sh

test_a_panic_is_contained_wherever_it_happens() {
	start_rogue
	provoke decide panic
	ejected_because 'it panicked while deciding'
	another_plugin_runs

	start_rogue
	provoke report panic
	ejected_because 'it panicked while reporting'
	put detach "$sleeper"
	eventually is '' cat /sys/kernel/tracing/enabled_functions
	put attach "$sleeper"

	start_rogue
	provoke start panic
	put plugin none
	refused plugin test_rogue 'Input/output error' 'cannot start: it panicked while starting'
	is 'test_rogue: ejected: it panicked while starting' get last_exit

	start_rogue
	provoke check panic
	refused plugins/test_rogue/text words 'Input/output error' 'panicked while checking a text'
	is none get plugins/test_rogue/text
	ejected_because 'it panicked while checking a text'

	start_rogue
	provoke drop panic
	rmmod corral_test_rogue
	ejected_because 'it panicked while stopping'
	another_plugin_runs
	is 5 get events/panicked_calls
	rmmod corral
	is 5 eval 'dmesg | grep -cE "\] (Oops: |BUG: |WARNING: )"'
}

run_tests
