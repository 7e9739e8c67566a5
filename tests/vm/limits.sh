#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Promise 2: the user's limits hold.
# guest: --machine quad
# tags: races
# seconds: 25
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
# shellcheck disable=SC2119 # The testbed has its default parameters.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh
. tests/vm/changing/lib.sh

test_a_plan_is_narrowed_to_the_own_affinity() {
	spawn sleeper taskset -c 1,2 sleep 1000
	eventually is 1-2 cpus_of "$sleeper"
	put attach "$sleeper"
	confine_to 0xc
	is 2 cpus_of "$sleeper"
	note empty_placements
	confine_to 0x9
	is 1-2 cpus_of "$sleeper"
	has_risen empty_placements
}

test_taskset_while_confined_is_kept_and_corrected_at_once() {
	spawn_attached sleeper sleep 1000
	confine_to 0x3
	put plugins/test_chaos/period_ms 60000
	taskset -pc 1-3 "$sleeper"
	eventually is 1 cpus_of "$sleeper"
	put detach "$sleeper"
	is 1-3 cpus_of "$sleeper"
}

test_a_refused_taskset_changes_nothing() {
	cgroup set 0-1
	spawn_attached sleeper sleep 1000
	move "$sleeper" set
	confine_to 0x1
	taskset -pc 3 "$sleeper" && fail "a CPU outside the cpuset was accepted"
	put detach "$sleeper"
	is 0-1 cpus_of "$sleeper"
}

test_cpuset_edits_hold_and_keep_the_users_mask() {
	cgroup set 0-2
	spawn sleeper taskset -c 1-3 sleep 1000
	eventually is 1-3 cpus_of "$sleeper"
	move "$sleeper" set
	put attach /test/set
	confine_to 0xd
	is 2 cpus_of "$sleeper"
	cgroup set 0-1
	await_decision test_chaos
	is 1 cpus_of "$sleeper"
	cgroup set 0-3
	eventually is 2-3 cpus_of "$sleeper"
	put detach /test/set
	is 1-3 cpus_of "$sleeper"
}

test_a_child_cloned_into_a_cpuset_keeps_to_it() {
	cgroup set 2-3
	spawn_attached parent test-tasks clone-into "$CGROUPS/test/set"
	confine_to 0x5
	resume "$parent"
	eventually is 2 get managed
	child=$(children_of "$parent")
	eventually is 2 cpus_of "$child"
	put detach "$parent"
	is 2-3 cpus_of "$child"
	is 0-3 cpus_of "$parent"
}

test_cpus_bounds_every_plan() {
	spawn_attached sleeper sleep 1000
	confine_to 0x7
	put plugins/test_chaos/period_ms 60000
	put cpus 1-3
	is 1-2 cpus_of "$sleeper"
	is 1-3 get groups/0/cpus
}

test_changes_that_race_with_plans_win() {
	modprobe corral_test_chaos
	put plugins/test_chaos/period_ms 1
	local racers=() racer
	for _ in 1 2 3; do
		spawn_attached racer test-tasks repin 400
		racers+=("$racer")
	done
	for racer in "${racers[@]}"; do eventually has_state T "$racer"; done
	put plugin none
	is 1-2 cpus_of_all "${racers[@]}"
}

# As in a container that is resized and handed from one cgroup to the next.
test_moves_and_cpuset_edits_that_race_with_plans_win() {
	cgroup low 0-1
	cgroup high 2-3
	cgroup changing 0-3
	spawn process taskset -c 1-3 test-tasks sleepers 4
	eventually is 4 threads_of "$process"
	put attach '/test/*'
	modprobe corral_test_chaos
	put plugins/test_chaos/mode threads
	put plugins/test_chaos/period_ms 1
	for _ in 1 2 3; do
		move "$process" low
		eventually is 1 cpus_of_all "$process"
		move "$process" high
		eventually keeps_to 0xc "$process"
		move "$process" changing
		echo 0-2 >"$CGROUPS/test/changing/cpuset.cpus"
		eventually keeps_to 0x6 "$process"
		echo 0-3 >"$CGROUPS/test/changing/cpuset.cpus"
	done
	eventually is 4 get managed
	put detach '/test/*'
	is 1-3 cpus_of_all "$process"
}

slow_test_programs_that_keep_changing_their_affinity_finish() {
	modprobe corral_test_chaos
	put plugins/test_chaos/period_ms 1
	spawn_pinned bystander 1-3 sleepers 2
	corralctl run -- env -u LD_PRELOAD \
		stress-ng --quiet --temp-path /tmp --affinity 2 --affinity-rand --affinity-ops 400
	is running get state
	eventually is 2 get managed
	put plugin none
	is 1-3 cpus_of_all "$bystander"
}

test_threads_are_placed_one_by_one() {
	spawn sleeper taskset -c 0-2 test-tasks sleepers 8
	eventually is 8 threads_of "$sleeper"
	put attach "$sleeper"
	modprobe corral_test_chaos
	put plugins/test_chaos/mode threads
	put plugins/test_chaos/period_ms 60000
	differ() { [[ $(cpus_of_all "$sleeper") == *" "* ]]; }
	eventually differ
	keeps_to 0x7 "$sleeper"
}

test_hotplug_keeps_the_users_mask() {
	note hotplug_rescues
	cgroup set 0-3
	spawn spinner taskset -c 2-3 test-tasks spinners 1
	spawn sleeper taskset -c 2-3 sleep 1000
	eventually is 2-3 cpus_of_all "$spinner" "$sleeper"
	put attach "$spinner"
	put attach "$sleeper"
	confine_to 0x8
	is 3 cpus_of_all "$spinner" "$sleeper"
	set_online 3 0
	keeps_to 0xc "$spinner"
	keeps_to 0xc "$sleeper"
	is 0-2 get cpus
	has_risen hotplug_rescues 2
	set_online 3 1
	eventually is 3 cpus_of_all "$spinner" "$sleeper"
	rmmod corral_test_chaos corral
	is 2-3 cpus_of_all "$spinner" "$sleeper"
	# Linux itself must still know what the user asked for.
	move "$spinner" set
	is 2-3 cpus_of "$spinner"
}

test_a_sleeper_outlasts_the_loss_of_all_its_cpus() {
	spawn sleeper taskset -c 2-3 sleep 1000
	eventually has_state S "$sleeper"
	eventually is sleep name_of "$sleeper"
	put attach "$sleeper"
	confine_to 0x4
	set_online 3 0
	set_online 2 0
	rmmod corral_test_chaos corral
	set_online 2 1
	set_online 3 1
	is 2-3 cpus_of "$sleeper"
}

test_hotplug_under_changing_plans() {
	spawn spinner taskset -c 1-3 test-tasks spinners 2
	eventually is 2 threads_of "$spinner"
	put attach "$spinner"
	modprobe corral_test_chaos
	put plugins/test_chaos/period_ms 1
	local cpu
	for cpu in 3 2 1 3 2 1; do
		set_online "$cpu" 0
		keeps_to 0xe "$spinner"
		set_online "$cpu" 1
	done
	put detach "$spinner"
	is 1-3 cpus_of_all "$spinner"
}

test_a_hotplug_storm_under_load_loses_no_task() {
	local cpu state=(1 1 1 1) changes=8
	start_testbed
	start_masked load 0-1
	cgroup set 0,3
	spawn_pinned pinned 0,2 spinners 1
	spawn_pinned boxed 0-3 sleepers 3
	move "$boxed" set
	spawn_attached forker bash -c 'while :; do (:); read -rt 0.05 <> <(:); done'
	modprobe corral_test_chaos
	put plugins/test_chaos/mode threads
	note cpu_changes
	RANDOM=5
	for _ in $(seq "$changes"); do
		cpu=$((RANDOM % 3 + 1))
		set_online "$cpu" $((state[cpu] ^= 1))
		eventually keeps_to 0x5 "$pinned"
		eventually keeps_to 0x9 "$boxed"
	done
	for cpu in 1 2 3; do set_online "$cpu" 1; done
	has_risen cpu_changes "$changes"
	is 'test_chaos test_meter' get plugin
	eventually is 3 mask_of "$load"
	await_samples
	kill -STOP "$forker"
	put plugin none
	is 0,2 cpus_of_all "$pinned"
	is 0,3 cpus_of_all "$boxed"
	is 0-3 cpus_of_all "$forker"
	is 1 shown pristine
	is 0 shown msr_refused
}

test_deadline_tasks_and_kernel_threads_are_left_alone() {
	spawn deadline chrt -d -T 1000000 -P 100000000 0 sleep 1000
	eventually is sleep name_of "$deadline"
	spawn sleeper sleep 1000
	put scope all
	confine_to 0x2
	is 1 cpus_of "$sleeper"
	is 0-3 cpus_of "$deadline"
	is 0-3 cpus_of "$KTHREADD"
}

test_real_time_threads_are_left_alone_whenever_they_become_so() {
	local policy
	spawn fifo chrt --fifo 1 sleep 1000
	eventually is sleep name_of "$fifo"
	put attach "$fifo"
	spawn_attached sleeper sleep 1000
	confine_to 0x2
	put plugins/test_chaos/period_ms 60000
	is 0-3 cpus_of "$fifo"
	for policy in --fifo --rr; do
		is 1 cpus_of "$sleeper"
		chrt "$policy" -p 1 "$sleeper"
		eventually is 0-3 cpus_of "$sleeper"
		chrt --other -p 0 "$sleeper"
		eventually is 1 cpus_of "$sleeper"
	done
}

run_tests
