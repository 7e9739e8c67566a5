#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# A thread that cannot be moved holds up nothing else. Each test has two of them inside
# migrate_disable(), one runnable and one asleep, as if they were starved there.
# guest: --machine quad
# seconds: 12
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/changing/lib.sh

# These tests fail by hanging.
[[ -z ${LOCKSTEP:-} ]] || TEST_TIMEOUT_S=40
FILES=/sys/kernel/debug/corral_test

# pin STAYS_RUNNABLE: until a signal comes.
pin() {
	taskset -pc 1 "$BASHPID" >/dev/null
	echo "$1" >$FILES/pin
	exec sleep 1000
}

# All four threads have the mask 1-3. A plan has moved two to CPU 2, and waits for the pinned ones.
start_stuck_move() {
	local task
	modprobe corral_test_kernel
	spawn pinned_runner pin 1
	spawn pinned_sleeper pin 0
	pinned=("$pinned_runner" "$pinned_sleeper")
	eventually is 2 cat $FILES/pinned_tasks
	for task in "${pinned[@]}"; do
		taskset -pc 1-3 "$task"
		put attach "$task"
	done
	spawn_pinned runner 1-3 spinners 1
	spawn_pinned sleeper 1-3 sleepers 1
	modprobe corral_test_chaos
	put plugin none
	put plugins/test_chaos/mask 4
	put plugins/test_chaos/mode fixed
	put plugin test_chaos
	# The kernel stores the new mask before it waits.
	eventually is 2 cpus_of_all "${pinned[@]}" "$runner" "$sleeper"
}

# unpin CPUS: the pinned threads go on, and end up with that mask.
unpin() {
	is 2 cat $FILES/pinned_tasks
	kill -STOP "${pinned[@]}"
	eventually is 0 cat $FILES/pinned_tasks
	kill -CONT "${pinned[@]}"
	eventually is "$1" cpus_of_all "${pinned[@]}"
}

test_other_threads_follow_later_plans() {
	start_stuck_move
	confine_to 0x8
	eventually is 3 cpus_of_all "$runner" "$sleeper"
	unpin 3
}

test_the_device_opens_and_sysfs_answers() {
	local file
	start_stuck_move
	: <>/dev/corral
	for file in plugin state rules cpus last_exit; do get "$file"; done
	is 4 get managed
	corralctl status
	put detach "$sleeper"
	is 1-3 cpus_of "$sleeper"
	put detach "$pinned_runner"
	put detach "$pinned_sleeper"
	unpin 1-3
}

test_another_cpu_goes_and_comes() {
	start_stuck_move
	set_online 3 0
	eventually is 0-2 get cpus
	set_online 3 1
	eventually is 0-3 get cpus
	unpin 2
}

test_plugin_none_undoes_the_rest() {
	start_stuck_move
	put plugin none
	is 1-3 cpus_of_all "$runner" "$sleeper"
	unpin 1-3
}

test_sysrq_undoes_the_rest() {
	start_stuck_move
	echo x >/proc/sysrq-trigger
	eventually is none get plugin
	eventually is 1-3 cpus_of_all "$runner" "$sleeper"
	unpin 1-3
}

test_an_ejection_undoes_the_rest() {
	start_stuck_move
	put plugins/test_chaos/mode nonsense
	eventually is failed get state
	eventually is 1-3 cpus_of_all "$runner" "$sleeper"
	unpin 1-3
}

run_tests
