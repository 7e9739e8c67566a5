#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# A plugin that allocates without end fails at the limit of a list, and harms nobody.
# guest: --machine quad
# tags: full
# seconds: 5
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

test_an_endless_plan_is_ejected_and_kills_nothing() {
	local kills
	kills=$(grep '^oom_kill ' /proc/vmstat)
	# Filling the plan takes seconds, and must not pass for a stall.
	put watchdog_ms 60000
	modprobe corral_test_hoarder
	spawn_attached sleeper sleep 600
	TIMEOUT_S=120 eventually is failed get state
	[[ $(get last_exit) == test_hoarder:*'out of memory' ]] || fail "$(get last_exit)"
	is "$kills" grep '^oom_kill ' /proc/vmstat
	confine_to 0x4
	is 2 cpus_of "$sleeper"
}

run_tests
