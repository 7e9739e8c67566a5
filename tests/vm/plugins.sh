#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The plugin API: loading, switching, events and hints.
# guest: --machine quad
# tags: races
# seconds: 8
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

heard() { get "plugins/test_events/stats/$1"; }

test_modprobe_activates_if_the_resources_are_free() {
	dmesg --clear
	modprobe corral_elastic
	modprobe corral_partition
	modprobe corral_test_events
	is 'elastic test_events' get plugin
	dmesg | grep -q 'elastic is active; next'
	dmesg | grep -q 'partition is loaded but not active.*/sys/kernel/corral/plugin'
	rmmod corral && fail "the framework was unloaded under its plugins"
	# This replaces the reason that an earlier test may have left.
	put plugin test_events
	is 'elastic: switched off' get last_exit
	put plugin 'elastic test_events'
	rmmod corral_elastic
	is test_events get plugin
	is 'elastic: unloaded' get last_exit
	[[ ! -e $SYS/plugins/elastic ]]
}

test_switching_live() {
	spawn_attached first sleep 1000
	spawn_attached second sleep 1000
	confine_to 0x1
	modprobe corral_partition
	for _ in 1 2 3; do
		put plugin partition
		eventually is '0-1 2-3' cpus_of_all "$first" "$second"
		is 'test_chaos: switched off' get last_exit
		put plugin test_chaos
		eventually is 0 cpus_of_all "$first" "$second"
	done
}

test_a_plugin_that_refuses_leaves_the_old_one_running() {
	modprobe corral_test_chaos
	put plugins/test_chaos/refuse 1
	await_decision test_chaos
	modprobe corral_partition
	put plugin partition
	refused plugin test_chaos 'Invalid argument' 'cannot start: it was told to refuse'
	is partition get plugin
	await_decision partition
}

test_parameters_and_statistics() {
	modprobe corral_partition
	put plugins/partition/period_ms 60000
	spawn_attached sleeper sleep 1000
	eventually is 1 get plugins/partition/stats/partitions
	put plugins/partition/spare_cpus 3
	is 3 get plugins/partition/spare_cpus
	eventually is 3 cpus_of "$sleeper"
}

test_every_event_arrives_in_order() {
	modprobe corral_test_events
	spawn shell bash -c 'kill -STOP $$; taskset -c 0 taskset -c 1 timeout 1 test-tasks spinners 2; exit'
	eventually has_state T "$shell"
	put attach "$shell"
	eventually is 1 heard thread_states
	resume "$shell"
	wait "$shell" || true
	# The shell, `timeout`, and the two spinners.
	eventually is 4 heard free
	is 4 heard fork
	is 4 heard exit
	is 4 heard exec
	is 1 heard new_applications
	is 1 heard last_threads
	for event in active inactive migrate tick; do at_least 1 "plugins/test_events/stats/$event"; done
	is 0 heard out_of_order
	is 0 heard dropped
	is 0 heard thread_states
}

test_lost_events_are_reported() {
	note dropped_events
	modprobe corral_test_events
	# A real-time pair that never leaves CPU 0 to the plugin's thread.
	taskset -pc 0 "$(pgrep corral/test_e)"
	spawn_attached shell bash -c 'kill -STOP $$; exec taskset -c 0 chrt -f 1 bench-exchange 5000 1'
	resume "$shell"
	wait "$shell"
	eventually at_least 1 plugins/test_events/stats/dropped
	eventually is $(($(get events/dropped_events) - noted[dropped_events])) heard dropped
}

test_hints_arrive_clamped() {
	modprobe corral_test_events
	spawn client test-page exaggerate
	eventually is 5 heard span_ns
	is 1024 heard desire
	is 65536 heard efficiency
	is 255 heard priority
	is 32 heard ways
}

run_tests
