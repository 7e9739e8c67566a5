#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The view's names, nodes, memory, waits, times and sleepers, and the plan's priorities, thread ways
# and time of decision.
# Only the stock kernel has utilisation clamps, run-queue waits and NUMA balancing.
# guest: --kernel stock --machine numa
# seconds: 8
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
# shellcheck disable=SC2119 # The testbed has its default parameters.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

PARTS=plugins/test_parts

seen() { get "$PARTS/stats/$1"; }
sees() { [[ " $(seen application) " == *" $1 "* ]] || ! echo "it sees '$(seen application)', not '$1'" >&2; }

# plan PARAMETER=VALUE...: waits until a plan with them is in force.
plan() {
	local setting
	for setting; do put "$PARTS/${setting%=*}" "${setting#*=}"; done
	await_decision test_parts
}

second_thread_of() {
	local task
	for task in "/proc/$1"/task/*; do
		[[ ${task##*/} == "$1" ]] || { echo "${task##*/}" && return; }
	done
	return 1
}

test_a_process_has_its_name_role_and_own_priority() {
	modprobe corral_test_parts
	ln -sf "$(command -v test-tasks)" $'/tmp/odd\xff'
	spawn_attached odd nice -n 3 $'/tmp/odd\xff' spinners 1
	eventually sees 'name=odd\xff cgroup=/ weight=0 quota=0 role=Lender class=Normal nice=3'
	plan class=idle nice_plus_21=40
	is 'idle 19' priority_of "$odd"
	await_decision test_parts
	sees 'class=Normal nice=3'
	kill "$odd"
	borrower job
	eventually sees role=Borrower
}

test_a_cgroup_has_its_name_weight_and_lowest_quota() {
	modprobe corral_test_parts
	cgroup db.service
	enable_controller cpu
	echo 300 >"$CGROUPS/test/db.service/cpu.weight"
	echo '250000 100000' >"$CGROUPS/test/db.service/cpu.max"
	spawn service test-tasks spinners 1
	move "$service" db.service
	put attach /test/db.service
	eventually sees 'name=db.service cgroup=/test/db.service weight=300 quota=250'
	echo '150000 100000' >"$CGROUPS/test/cpu.max"
	echo 50 >"$CGROUPS/test/db.service/cpu.weight"
	eventually sees 'weight=50 quota=150'
}

test_nodes_have_their_cpus_and_distances() {
	modprobe corral_test_parts
	local near far
	read -r near far </sys/devices/system/node/node0/distance
	eventually is "node0=0-3[$near, $far] node1=4-7[$far, $near] cores=8" seen machine
	put cpus 5-6
	eventually is "node1=5-6[$near] cores=2" seen machine
}

set_numa_balancing() { echo "$1" >/proc/sys/kernel/numa_balancing; }

test_memory_stays_where_it_was_touched_unless_numa_balancing_moves_it() {
	modprobe corral_test_parts
	trap 'set_numa_balancing 1' EXIT
	spawn spinner taskset -c 5 test-tasks spinners 1
	eventually is test-tasks name_of "$spinner"
	put attach "$spinner"
	eventually sees 'node=Some(1) fixed=false'
	# This is memory tiering alone.
	set_numa_balancing 2
	eventually sees 'node=Some(1) fixed=true'
	taskset -apc 1 "$spinner"
	await_decision test_parts
	sees 'node=Some(1) fixed=true'
}

# holds_memory PERL EXPECTED: what the view says of a process on node 0 that has run that code.
holds_memory() {
	spawn_attached holder taskset -c 1 perl -e "$1 or die \$!; 1 while 1"
	eventually sees "$2"
	kill "$holder"
}

test_a_cpuset_a_memory_policy_and_huge_pages_fix_memory() {
	modprobe corral_test_parts
	cgroup bound 0-7
	echo 1 >"$CGROUPS/test/bound/cpuset.mems"
	holds_memory "open(F, '>$CGROUPS/test/bound/cgroup.procs') && syswrite(F, 0)" 'node=Some(1) fixed=true'

	trap 'echo 0 >/proc/sys/vm/nr_hugepages' EXIT
	echo 2 >/proc/sys/vm/nr_hugepages
	# mmap with MAP_PRIVATE, MAP_ANONYMOUS, MAP_POPULATE and MAP_HUGETLB.
	holds_memory 'syscall(9, 0, 1 << 21, 3, 0x48022, -1, 0) != -1' 'node=Some(0) fixed=true'
	# set_mempolicy with MPOL_BIND.
	# shellcheck disable=SC2016 # The variable is Perl's.
	holds_memory 'syscall(238, 2, my $nodes = pack("Q", 2), 64) == 0' 'node=Some(1) fixed=true'
}

test_threads_that_share_a_cpu_wait() {
	[[ -e /proc/self/schedstat ]] || skip 'the kernel has no CONFIG_SCHED_INFO'
	modprobe corral_test_parts
	spawn_attached pair taskset -c 1 test-tasks spinners 2
	eventually at_least 100 "$PARTS/stats/wait_ms"
	kill -STOP "$pair"
	eventually has_state T "$pair"
	await_decisions 3 test_parts
	near "$(cat "/proc/$pair"/task/*/schedstat | awk '{ ns += $2 } END { print int(ns / 1e6) }')" "$(seen wait_ms)"
}

test_events_have_the_times_at_which_they_happened() {
	modprobe corral_test_parts
	spawn_attached keeper sleep 1000
	# shellcheck disable=SC2016 # The inner shell expands it.
	spawn_attached brief bash -c 'kill -STOP $$; exec sleep 0.3'
	eventually has_state T "$brief"
	await_decision test_parts
	put $PARTS/period_ms 60000
	resume "$brief"
	wait "$brief"
	nap 0.2
	plan period_ms=20
	between 300 400 "$(seen exec_to_exit_ms)"
	between 200 400 "$(seen exit_age_ms)"
}

test_sleepers_leave_the_awake_set_and_rejoin_it() {
	modprobe corral_test_parts
	spawn_attached quiet test-tasks sleepers 3
	spawn_attached busy test-tasks late-spinners 2
	eventually is 'applications=0/2 threads=0/4' seen awake
	resume "$busy"
	eventually is 'applications=1/2 threads=2/5' seen awake
	kill -STOP "$busy"
	eventually is 'applications=0/2 threads=0/5' seen awake
	kill -CONT "$busy"
	eventually is 'applications=1/2 threads=2/5' seen awake
	kill "$quiet"
	eventually is 'applications=1/1 threads=2/2' seen awake
}

test_class_nice_and_slice_are_set_and_undone_one_by_one() {
	modprobe corral_test_parts
	spawn_attached sleeper nice -n 3 sleep 1000
	eventually is sleep name_of "$sleeper"
	local own_slice_ns
	own_slice_ns=$(sched_field se.slice "$sleeper")
	plan nice_plus_21=16 slice_ns=500000
	is 'normal -5' priority_of "$sleeper"
	is 500000 sched_field se.slice "$sleeper"
	plan slice_ns=0
	is "$own_slice_ns" sched_field se.slice "$sleeper"
	plan class=idle nice_plus_21=0
	is 'idle 3' priority_of "$sleeper"
	plan nice_plus_21=31 slice_ns=500000
	put plugin none
	is 'normal 3' priority_of "$sleeper"
	is "$own_slice_ns" sched_field se.slice "$sleeper"
}

test_clamps_are_set_and_undone_or_do_nothing() {
	modprobe corral_test_parts
	spawn_attached sleeper sleep 1000
	plan util_min=200 util_max=600 nice_plus_21=22
	is 'normal 1' priority_of "$sleeper"
	sched_field uclamp.min "$sleeper" || skip 'without CONFIG_UCLAMP_TASK, only the rest of the priority is set'
	is 200 sched_field uclamp.min "$sleeper"
	is 600 sched_field uclamp.max "$sleeper"
	put detach "$sleeper"
	is 0 sched_field uclamp.min "$sleeper"
	is 1024 sched_field uclamp.max "$sleeper"
}

test_one_thread_gets_a_priority_of_its_own() {
	modprobe corral_test_parts
	spawn_attached pair test-tasks sleepers 2
	eventually is 2 get managed
	plan subject=main_threads class=idle
	is 'idle 0' priority_of "$pair"
	is 'normal 0' priority_of "$(second_thread_of "$pair")"
	rmmod corral_test_parts
	is 'normal 0' priority_of "$pair"
}

test_what_the_user_sets_under_a_plan_becomes_the_threads_own() {
	modprobe corral_test_parts
	spawn_attached sleeper sleep 1000
	plan nice_plus_21=31
	renice -n 4 "$sleeper"
	eventually sees nice=4
	eventually is 'normal 10' priority_of "$sleeper"
	plan class=idle
	chrt --batch -p 0 "$sleeper"
	eventually is 'idle 10' priority_of "$sleeper"
	put detach "$sleeper"
	is 'batch 4' priority_of "$sleeper"
}

test_a_real_time_thread_is_left_alone() {
	modprobe corral_test_parts
	spawn early chrt --fifo 1 sleep 1000
	eventually is sleep name_of "$early"
	put attach "$early"
	spawn_attached late sleep 1000
	plan class=idle
	is 'fifo 0' priority_of "$early"
	is 'idle 0' priority_of "$late"
	chrt --fifo -p 1 "$late"
	await_decisions 3 test_parts
	is 'fifo 0' priority_of "$late"
	put plugin none
	is 'fifo 0' priority_of "$late"
}

test_one_thread_gets_ways_of_its_own() {
	start_testbed
	modprobe corral_test_parts
	start_load pair 0-3 needy --threads 2
	put attach "$pair"
	eventually is 2 get managed
	plan main_mask=12
	eventually is c mask_of "$pair"
	eventually is f mask_of "$(second_thread_of "$pair")"
	plan main_mask=0
	eventually is f mask_of "$pair"
}

test_a_decision_comes_at_the_time_that_a_plan_asks_for() {
	modprobe corral_test_parts
	spawn_attached sleeper sleep 1000
	plan again_ms=50
	put $PARTS/period_ms 60000
	eventually at_least 1 "$PARTS/stats/requested_decisions"
	local all requested
	all=$(seen decisions) requested=$(seen requested_decisions)
	eventually at_least $((requested + 5)) "$PARTS/stats/requested_decisions"
	# A decision before its time counts only among all.
	between 5 8 $(($(seen decisions) - all))
	between 0 10 "$(seen max_delay_ms)"
}

run_tests
