#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Promise 1: everything is undone.
# guest: --machine quad
# tags: races
# seconds: 29
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

# A confined shell that was pinned to 1-3, with a threaded child that it forked while confined.
confined_family() {
	spawn parent taskset -c 1-3 bash -c 'kill -STOP $$; test-tasks sleepers 3 & wait'
	eventually has_state T "$parent"
	put attach "$parent"
	confine_to 0x4
	is 2 cpus_of "$parent"
	resume "$parent"
	eventually is 4 get managed
	child=$(children_of "$parent")
	is 2 cpus_of_all "$parent" "$child"
}

test_detach_restores_children_too() {
	confined_family
	put detach "$parent"
	is 1-3 cpus_of_all "$parent" "$child"
	is 0 get managed
	is '' get rules
}

test_switching_off_restores() {
	confined_family
	put plugin none
	is 1-3 cpus_of_all "$parent" "$child"
	is 4 get managed
}

test_unloading_restores() {
	confined_family
	rmmod corral_test_chaos
	is 1-3 cpus_of_all "$parent" "$child"
	confine_to 0x8
	is 3 cpus_of_all "$parent" "$child"
	rmmod corral_test_chaos corral
	is 1-3 cpus_of_all "$parent" "$child"
	[[ ! -e $SYS && ! -e /dev/corral ]]
}

test_a_failing_plugin_is_ejected_and_undone() {
	confined_family
	local fault
	note failed_decisions
	for fault in 'fail:told to fail' 'nonsense:outside' 'spin:budget'; do
		put plugins/test_chaos/mode "${fault%:*}"
		eventually is failed get state
		is none get plugin
		[[ $(get last_exit) == "test_chaos: ejected: "*"${fault#*:}"* ]]
		is 1-3 cpus_of_all "$parent" "$child"
		put plugins/test_chaos/mode fixed
		put plugin test_chaos
		is running get state
		eventually is 2 cpus_of_all "$parent" "$child"
	done
	has_risen failed_decisions 9
}

test_excluding_or_detaching_a_child_restores_only_it() {
	confined_family
	put exclude "$child"
	is 1-3 cpus_of_all "$child"
	put detach "$child"
	eventually is 2 cpus_of_all "$child"
	put detach "$child"
	is 1-3 cpus_of_all "$child"
	is 2 cpus_of "$parent"
	is 1 get managed
}

test_orphans_are_detached_by_their_dead_parents_pid() {
	confined_family
	kill -KILL "$parent"
	eventually is 3 get managed
	put detach "$parent"
	is 1-3 cpus_of_all "$child"
}

test_leaving_the_cgroup_restores() {
	cgroup in
	cgroup out
	spawn sleeper test-tasks sleepers 2
	move "$sleeper" in
	put attach /test/in
	confine_to 0x1
	eventually is 0 cpus_of_all "$sleeper"
	move "$sleeper" out
	eventually is 0-3 cpus_of_all "$sleeper"
}

test_forks_that_race_with_detach_are_restored() {
	confine_to 0x3
	spawn forker test-tasks forker 150
	until has_state T "$forker"; do
		put attach "$forker"
		nap 0.03
		put detach "$forker"
	done
	mapfile -t children < <(children_of "$forker")
	is 150 echo "${#children[@]}"
	eventually is 0-3 cpus_of_all "$forker" "${children[@]}"
}

# What sched_getaffinity says about a task.
reported_cpus() { taskset -pc "$1" | sed 's/.*: //'; }

test_a_mask_that_is_read_and_set_back_is_the_own_one() {
	confined_family
	is 1-3 reported_cpus "$child"
	taskset -pc "$(reported_cpus "$child")" "$child"
	eventually is 2 cpus_of "$child"
	taskset -p 4000000 && fail "a pid that is not in use has a mask"
	rmmod corral_test_chaos
	is 1-3 cpus_of_all "$child"
}

test_children_in_a_pid_namespace_show_their_own_mask_from_birth() {
	modprobe corral_test_chaos
	put plugins/test_chaos/mode threads
	put plugins/test_chaos/period_ms 1
	put attach "$BASHPID"
	taskset -c 1-3 unshare --pid --fork test-tasks births 60
}

start_in_cgroup() { move "$BASHPID" . && exec "$@"; }
is_stuck_in_clone() { [[ $(<"/proc/$1/syscall") == '56 '* ]]; }

slow_test_a_fork_that_takes_long_is_restored_even_by_unloading() {
	# Below the top cpuset, a fork copies the mask once more at its end.
	echo -cpuset +memory >"$CGROUPS/cgroup.subtree_control"
	cgroup .
	spawn parent start_in_cgroup test-tasks slow-fork
	put attach "$parent"
	confine_to 0x2
	eventually has_state T "$parent"
	echo 4M >"$CGROUPS/test/memory.high"
	resume "$parent"
	eventually is_stuck_in_clone "$parent"
	dmesg --clear
	spawn unloader rmmod corral_test_chaos corral
	is_named() { [[ $(dmesg) == *"waits for task $parent "* ]]; }
	eventually is_named
	is 0-3 cpus_of "$parent"
	echo max >"$CGROUPS/test/memory.high"
	wait "$unloader"
	is 0-3 cpus_of "$(children_of "$parent")"
}

test_a_fork_that_failed_is_not_waited_for() {
	spawn_attached parent test-tasks failed-fork
	confine_to 0x2
	resume "$parent"
	eventually has_state T "$parent"
	dmesg --clear
	rmmod corral_test_chaos corral
	dmesg >/tmp/messages
	is '' sed -n '/corral.*task/p' /tmp/messages
	is 0-3 cpus_of "$parent"
}

test_a_fork_that_failed_inside_a_long_system_call_is_not_waited_for() {
	spawn_attached parent test-tasks failed-worker
	confine_to 0x2
	resume "$parent"
	is_in_io_uring_enter() { [[ $(<"/proc/$parent/syscall") == '426 '* ]]; }
	eventually is_in_io_uring_enter
	is 1 threads_of "$parent"
	spawn _ rmmod corral_test_chaos corral
	eventually test ! -d /sys/module/corral
}

test_the_thread_target_is_lifted() {
	confine_to 0x3 2
	spawn client test-page follow >/tmp/targets
	eventually is 2 last_line /tmp/targets
	put detach "$client"
	eventually is 0 last_line /tmp/targets
	put attach "$client"
	eventually is 2 last_line /tmp/targets
	rmmod corral_test_chaos
	eventually is 0 last_line /tmp/targets
}

test_no_hook_outlives_its_use() {
	hooked() { grep -oE '^(sched_tick|__set_cpus_allowed_ptr)' /sys/kernel/tracing/enabled_functions | sort | xargs; }
	eventually is '' hooked
	spawn_attached sleeper sleep 1000
	is __set_cpus_allowed_ptr hooked
	modprobe corral_elastic
	is '__set_cpus_allowed_ptr sched_tick' hooked
	put plugin none
	eventually is __set_cpus_allowed_ptr hooked
	kill "$sleeper"
	eventually is '' hooked
}

run_tests
