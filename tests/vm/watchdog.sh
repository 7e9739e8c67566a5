#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Promise 3, as far as a guest gets over it: stalls that end, starvation and SysRq.
# guest: --machine quad
# seconds: 9
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/watchdog/lib.sh

test_a_stall_is_ejected_and_its_late_plan_ignored() {
	note stalled_calls
	start_rogue
	put watchdog_ms 500
	provoke decide sleep 3000
	ejected_because 'it stalled for 500 ms while deciding'
	put watchdog_ms 5000
	confine_to 0x4
	eventually rmmod corral_test_rogue
	is 2 cpus_of "$sleeper"
	has_risen stalled_calls
}

test_a_stall_at_the_start_leaves_the_old_plugin_running() {
	start_rogue
	provoke start sleep 3000
	put plugin none
	confine_to 0x4
	put watchdog_ms 1000
	refused plugin test_rogue 'timed out' 'stalled for 1000 ms while starting'
	is test_chaos get plugin
	is 2 cpus_of "$sleeper"
	eventually rmmod corral_test_rogue
}

test_unloading_outwaits_a_stall_but_undoes_at_once() {
	local thread
	start_rogue
	thread=$(rogue_thread)
	provoke drop sleep 2000
	put watchdog_ms 500
	rmmod corral_test_rogue
	ejected_because 'it stalled for 500 ms while stopping'
	[[ ! -e /proc/$thread ]]
}

test_an_ejection_is_not_hidden_by_another_plugins_end() {
	start_rogue
	modprobe corral_test_meter
	provoke drop sleep 2000
	put watchdog_ms 600
	put plugin none
	is 'test_rogue: ejected: it stalled for 600 ms while stopping' get last_exit
	eventually rmmod corral_test_rogue
}

test_a_real_time_hog_is_not_blamed_on_the_plugin() {
	note starved_calls
	start_rogue
	put watchdog_ms 1500
	taskset -pc 1 "$(rogue_thread)"
	spawn hog taskset -c 1 chrt -f 50 test-tasks spinners 1
	eventually is test-tasks name_of "$hog"
	# Beside the hog, Linux leaves the plugin a twentieth of these 4 seconds.
	provoke decide spin 4000
	eventually has_risen starved_calls
	put plugins/test_rogue/site none
	await_decision test_rogue
	is running get state
	is 3 cpus_of "$sleeper"
}

test_sysrq_stops_every_plugin() {
	start_rogue
	modprobe corral_test_meter
	is 'test_rogue test_meter' get plugin
	echo x >/proc/sysrq-trigger
	eventually is none get plugin
	is idle get state
	[[ $(get last_exit) == test_*': stopped by SysRq' ]]
	is 1-3 cpus_of "$sleeper"
	another_plugin_runs
}

run_tests
