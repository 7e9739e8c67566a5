#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# CPUs that stop their tick for a lone task. The debug kernel has none.
# guest: --kernel stock --machine small --append nohz_full=1
# tags: full
# seconds: 3
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

# ticks_are STATE: the tick of CPU 1 is `stopped` or `running`.
ticks_are() {
	local flag states=(running stopped)
	flag=$(sed -n '/^cpu: 1$/,$s/^ *\.tick_stopped *: //p' /proc/timer_list)
	[[ ${states[flag]} == "$1" ]]
}

hears_more_ticks() {
	local file=plugins/test_events/stats/tick
	eventually at_least $(($(get $file) + 200)) $file
}

test_a_tickless_cpu_is_used_and_ticks_only_while_a_plugin_needs_that() {
	is 0-1 get cpus
	spawn_attached spinner taskset -c 1 test-tasks spinners 1
	eventually is test-tasks name_of "$spinner"
	eventually ticks_are stopped
	modprobe corral_test_events
	hears_more_ticks
	ticks_are running
	put detach "$spinner"
	eventually ticks_are stopped
	put attach "$spinner"
	hears_more_ticks
	put cpus 0
	eventually ticks_are stopped
	put cpus auto
	hears_more_ticks
	put plugin none
	eventually ticks_are stopped
}

run_tests
