#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Which tasks are managed, and as which application.
# guest: --machine quad
# seconds: 15
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

applications() { corralctl status --json | jq -r '[.applications[] | "\(.name):\(.threads)"] | sort | join(" ")'; }

test_a_running_process_is_attached_with_its_threads() {
	spawn sleeper test-tasks sleepers 5
	eventually is 5 threads_of "$sleeper"
	tasks=("/proc/$sleeper"/task/*)
	put attach "${tasks[-1]##*/}"
	is "attach $sleeper" get rules
	is 5 get managed
	put attach "$sleeper"
	is test-tasks:5 applications
	kill "$sleeper"
	eventually is 0 get managed
	is '' get rules
}

test_a_process_whose_leader_has_exited() {
	spawn process test-tasks leaderless
	eventually has_state Z "$process"
	put attach "$process"
	is 1 get managed
}

test_exec_from_another_thread() {
	spawn_attached process test-tasks exec-in-thread
	confine_to 0x2
	resume "$process"
	eventually is sleep:1 applications
	is 1 cpus_of "$process"
	put detach "$process"
	is 0-3 cpus_of "$process"
}

test_exec_from_another_thread_keeps_that_threads_affinity() {
	cgroup job
	confine_to 0x6
	local rule
	for rule in attach:/test/job scope:all; do
		spawn process taskset -c 0-1 test-tasks exec-in-pinned-thread
		eventually has_state T "$process"
		move "$process" job
		put "${rule%:*}" "${rule#*:}"
		eventually is 1 cpus_of_all "$process"
		resume "$process"
		eventually is sleep name_of "$process"
		eventually is 2 cpus_of_all "$process"
		if [[ $rule == attach:* ]]; then put detach /test/job; else put scope attached; fi
		is 2-3 cpus_of_all "$process"
	done
}

test_io_uring_threads_are_followed() {
	spawn_attached process test-tasks io-uring
	confine_to 0x2
	resume "$process"
	eventually is 2 get managed
	put detach "$process"
	is 0-3 cpus_of_all "$process"
}

test_a_path_holds_for_a_cgroup_made_later_and_remade() {
	put attach /test/job/
	is 'attach /test/job' get rules
	spawn sleeper sleep 1000
	cgroup jobs
	move "$sleeper" jobs
	is 0 get managed
	for _ in 1 2; do
		cgroup job/step
		move "$sleeper" job/step
		is 1 get managed
		is /test/job:1 applications
		move "$sleeper" jobs
		is 0 get managed
		rmdir "$CGROUPS"/test/job{/step,}
	done
}

test_clone_into_an_attached_cgroup() {
	cgroup job
	put attach /test/job
	spawn parent test-tasks clone-into "$CGROUPS/test/job"
	resume "$parent"
	eventually is /test/job:1 applications
}

test_exclusion_beats_pid_beats_deepest_path_beats_scope() {
	local name sleeper all
	for name in a a/deep b c; do
		cgroup "$name"
		spawn sleeper sleep 1000
		move "$sleeper" "$name"
	done
	eventually is sleep name_of "$sleeper"
	put attach /test
	is /test:4 applications
	put attach '/test/*'
	is '/test/a:2 /test/b:1 /test/c:1' applications
	put attach /test/a/deep
	put attach "$sleeper"
	is '/test/a/deep:1 /test/a:1 /test/b:1 sleep:1' applications
	put exclude /test/a
	put exclude /test/c
	is /test/b:1 applications
	put scope all
	all=$(applications)
	[[ $all == '/test/b:1 '* && $all != *sleep* ]]
}

test_scope_all_takes_each_user_process() {
	spawn old test-tasks sleepers 2
	put scope all
	spawn new test-tasks sleepers 3
	each_its_own() { [[ $(applications) == *'test-tasks:2 test-tasks:3'* ]]; }
	eventually each_its_own
	put exclude "$old"
	local left
	left=$(applications)
	[[ $left == *test-tasks:3* && $left != *test-tasks:2* && $left != *kthreadd* ]]
	refused detach "$new" 'No such file' 'write it to exclude'
	put scope attached
	is 0 get managed
}

test_users_attach_themselves_only_if_allowed() {
	as_nobody test-page attach-refused
	test-page attach
	put self_attach 1
	as_nobody test-page attach
}

test_a_pid_is_read_in_the_writers_namespace() {
	local wrapper init
	spawn wrapper unshare --pid --fork bash -ec "echo 1 >$SYS/attach; exec sleep 1000"
	eventually is 1 get managed
	init=$(children_of "$wrapper")
	is "attach $init" get rules
	kill -KILL "$init"
	eventually is 0 get managed
}

test_a_pid_namespace_is_managed_from_inside_and_seen_from_both_sides() {
	pids() { "$@" corralctl status --json | jq -c '[.applications[].pid]'; }
	spawn_attached outsider sleep 1000
	spawn wrapper unshare --pid --fork --mount-proc --kill-child bash -c 'sleep 1000 & wait'
	eventually children_of "$wrapper"
	init=$(children_of "$wrapper")
	eventually children_of "$init"
	insider=$(children_of "$init")
	local inside=(nsenter --target "$init" --pid --mount)
	"${inside[@]}" bash -c "echo 2 >$SYS/attach"
	confine_to 0x4
	is 2 cpus_of "$insider"
	is 0-3 cpus_of "$init"
	"${inside[@]}" grep -qx "attach $insider" "$SYS/rules"
	is "[$outsider,$insider]" pids env
	is '[2]' pids "${inside[@]}"
	"${inside[@]}" bash -c "echo 2 >$SYS/detach"
	is 0-3 cpus_of "$insider"

	put attach "$insider"
	kill -KILL "$init"
	eventually is "attach $outsider" get rules
}

test_a_pid_namespace_cannot_name_the_rule_of_a_dead_outsider() {
	spawn parent bash -c 'kill -STOP $$; sleep 1000 &'
	eventually has_state T "$parent"
	put attach "$parent"
	resume "$parent"
	wait "$parent"
	eventually is 1 get managed
	unshare --pid --fork bash -c "echo $parent >$SYS/detach" && fail "it was detached from inside"
	is "attach $parent" get rules
}

run_tests
