#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Suspend, resume and reboot. The kernel goes as far as pm_test says and then comes back by itself:
# `core` is everything but the call to the firmware. With `--append SLEEP=real` the guest does
# sleep, until an alarm that a slow host could make it miss.
# guest: --machine odd
# seconds: 7
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh
. tests/vm/changing/lib.sh

MASK_OF_CLASS_1=0xc91
FEEDBACK_CONFIG=0x17d1

# suspend_to LEVEL [SECONDS]
suspend_to() {
	echo "$1" >/sys/power/pm_test
	echo "${2:-0}" >/sys/module/suspend/parameters/pm_test_delay
	if [[ $1 == core && ${SLEEP:-} == real ]]; then
		echo none >/sys/power/pm_test
		echo +15 >/sys/class/rtc/rtc0/wakealarm
	fi
	note suspends
	echo mem >/sys/power/state
	has_risen suspends
}

test_tasks_and_plugins_come_through() {
	start_testbed big=2
	start_masked load 0
	cgroup set 2-3
	spawn_pinned pinned 1,3 sleepers 1
	spawn_pinned boxed 0-3 sleepers 2
	move "$boxed" set
	confine_to 0x8
	is 3 cpus_of_all "$pinned" "$boxed"
	note hotplug_rescues failed_decisions failed_placements refused_registers
	suspend_to core

	eventually is 3 cpus_of_all "$pinned" "$boxed"
	eventually is 3 mask_of "$load"
	await_samples
	is 'test_chaos test_meter' get plugin
	is '0-1@0 2-3@1' groups
	local counter
	for counter in hotplug_rescues failed_decisions failed_placements refused_registers; do
		is_unchanged "$counter"
	done
	put plugin none
	is 1,3 cpus_of_all "$pinned"
	is 2-3 cpus_of_all "$boxed"
	is 1 shown pristine
	# Linux itself must still know what the user asked for.
	move "$pinned" set
	is 3 cpus_of "$pinned"
}

# The model does not lose power, so the register is reset behind Corral's back beforehand.
test_the_boot_cpus_registers_are_written_again() {
	start_testbed classes=2
	start_masked load 0
	tell msr "0 $MASK_OF_CLASS_1 0xf"
	await_decision test_meter
	eventually is f mask_of "$load"
	suspend_to freezer
	eventually is 3 mask_of "$load"
}

test_thread_director_is_on_again() {
	start_testbed big=2
	modprobe corral_test_sensors
	put plugins/test_sensors/period_ms 10
	put plugins/test_sensors/classes 1
	eventually is 3 rdmsr 2 $FEEDBACK_CONFIG
	suspend_to core
	eventually is 3 rdmsr 2 $FEEDBACK_CONFIG
	is modelled get features/thread_director
	rmmod corral_test_sensors
	is 1 shown pristine
}

test_a_reboot_finds_every_register_reset() {
	is_restricted() { [[ $(shown throttles) == *' '[1-9]0* && $(shown associations) == '0 '[1-9]* ]]; }
	start_testbed big=2
	start_masked load 0
	put plugins/test_meter/cap_mbps 1
	modprobe -a corral_test_sensors corral_test_kernel
	put plugins/test_sensors/classes 1
	eventually is 3 rdmsr 2 $FEEDBACK_CONFIG
	eventually is_restricted
	echo 1 >/sys/kernel/debug/corral_test/announce_reboot
	is 1 shown pristine
	# Tasks and plugins run on for a moment.
	start_load latecomer 1 needy
	put attach "$latecomer"
	nap 0.5
	is 1 shown pristine
	# Their own perf events pin the testbed.
	kill "$load" "$latecomer"
	wait "$load" "$latecomer" || true
	rmmod corral_test_sensors corral_test_meter corral_testbed corral
}

test_no_sample_spans_a_suspend() {
	# A sample takes a second of an unbound load, at 2 GHz and an IPC of 1.
	local window_ns=1000000000
	run_time_ns() {
		local fields
		read -ra fields <"/proc/$load/stat"
		echo $(((fields[13] + fields[14]) * 10000000))
	}
	has_run_for() { (($(run_time_ns) >= $1)); }
	start_testbed
	modprobe corral_test_meter
	put plugins/test_meter/instructions $((2 * window_ns))
	spawn_pinned load 1 spinners 1
	await_decision test_meter
	eventually has_run_for $(($(run_time_ns) + window_ns / 2))
	kill -STOP "$load"
	eventually has_state T "$load"
	suspend_to freezer
	await_decision test_meter
	local samples resumed_ns
	samples=$(get plugins/test_meter/stats/samples) resumed_ns=$(run_time_ns)
	kill -CONT "$load"
	eventually at_least $((samples + 1)) plugins/test_meter/stats/samples
	has_run_for $((resumed_ns + window_ns * 3 / 4))
}

run_tests
