#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Borrowers by rule, and how they yield to lenders. The cores are 0-1 and 2-3.
# guest: --machine odd
# tags: races
# seconds: 25
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

# spinner NAME CPU: keeps that CPU busy from the cgroup /test/NAME, which has the CPU controller.
# Linux gives two such spinners half of a CPU each, even if one of them is SCHED_IDLE.
spinner() {
	cgroup "$1"
	enable_controller cpu
	spawn "$1" taskset -c "$2" test-tasks spinners 1
	move "${!1}" "$1"
	eventually is test-tasks name_of "${!1}"
}

# gets NAME LOW HIGH: over a second, the cgroup /test/NAME runs for that many thousandths of it.
gets() {
	local file=$CGROUPS/test/$1/cpu.stat before after start=${EPOCHREALTIME/./} share
	read -r _ before <"$file"
	nap 1
	read -r _ after <"$file"
	share=$(((after - before) * 1000 / (${EPOCHREALTIME/./} - start)))
	((share >= $2 && share <= $3)) || fail "$1 gets $share thousandths of a CPU, not $2 to $3"
}

# field NAME KEY: of the application /test/NAME.
field() { corralctl status --json | jq -r ".applications[] | select(.name == \"/test/$1\") | .$2"; }
role_of() { corralctl status --json | jq -r ".applications[] | select(.pid == $1) | .role"; }

# pair LENDER_CPU BORROWER_CPU: the spinners `service` and `batch`, attached in their roles.
pair() {
	modprobe corral_elastic
	spinner service "$1"
	spinner batch "$2"
	put attach /test/service
	put borrow /test/batch
	await_decision elastic
}

test_a_lender_keeps_its_cpu_and_the_borrower_is_not_starved() {
	pair 2 2
	# For a moment, the spinners' load from before the rules still counts as a third party's.
	eventually is 'idle 0' priority_of "$batch"
	gets batch 1 50
	gets service 930 1010
	kill -STOP "$service"
	gets batch 930 1010
	kill -CONT "$service"
	put detach /test/batch
	is 'normal 0' priority_of "$batch"
	gets batch 400 600
}

test_a_lender_keeps_its_whole_core_unless_siblings_are_lent() {
	pair 2 3
	gets batch 1 50
	kill -STOP "$service"
	gets batch 930 1010
	kill -CONT "$service"
	put plugins/elastic/lend_siblings 1
	await_decision elastic
	gets batch 930 1010
}

test_a_task_that_is_not_attached_keeps_its_own_cpu() {
	pair 2 2
	put detach /test/service
	gets batch 1 50
	taskset -pc 3 "$batch"
	gets batch 930 1010
}

test_nobody_yields_to_less_important_work() {
	pair 2 2
	echo 300 >"$CGROUPS/test/batch/cpu.weight"
	await_decision elastic
	gets batch 650 850
	put detach /test/service
	await_decision elastic
	gets batch 650 850
}

test_a_borrower_that_waits_takes_signals_and_outlives_the_module() {
	pair 2 3
	kill -STOP "$batch"
	eventually has_state T "$batch"
	kill -CONT "$batch"
	eventually has_state I "$batch"
	rmmod corral_elastic corral
	is 'normal 0' priority_of "$batch"
	gets batch 930 1010
}

test_signals_do_not_keep_a_borrower_from_yielding() {
	modprobe corral_elastic
	spawn_attached service taskset -c 2 test-tasks spinners 1
	cgroup batch
	spawn batch taskset -c 3 test-tasks interrupted
	move "$batch" batch
	put borrow /test/batch
	await_decision elastic
	gets batch 1 50
}

test_status_shows_what_was_borrowed_and_taken_back() {
	pair 2 2
	nap 1
	is 'borrower lender true false' echo "$(field batch role)" "$(field service role)" \
		"$(field batch yields)" "$(field service yields)"
	(($(field service taken_back_ms) >= 900 && $(field service cpu_ms) >= 900))
	kill "$service"
	nap 1
	(($(field batch borrowed_ms) >= 900 && $(field batch taken_back_ms) == 0))
}

test_borrowers_without_a_runtime_get_cores_of_their_own() {
	modprobe corral_elastic
	spawn first test-tasks spinners 4
	put borrow "$first"
	await_decision elastic
	is 0-3 cpus_of_all "$first"
	spawn second corralctl run -- test-tasks spinners 4
	eventually is 2 count_cpus "$second"
	eventually is 2 count_cpus "$first"
	((($(cpu_mask_of "$first") & $(cpu_mask_of "$second")) == 0))
}

count_cpus() {
	local mask
	mask=$(cpu_mask_of "$1")
	echo $(((mask & 1) + (mask >> 1 & 1) + (mask >> 2 & 1) + (mask >> 3 & 1)))
}

# static_loops STEPS: a team of static loops that never ends.
static_loops() { exec "${@:2}" bench-regions static 24 "$1" 0 $((1 << 62)); }

# The sizes of the sets of threads of a process that are kept together on one CPU.
set_sizes() {
	local task
	for task in "/proc/$1"/task/*; do cpus_of "${task##*/}"; done | grep -x '[0-9]' | sort | uniq -c |
		while read -r size _; do echo "$size"; done | sort -r | xargs
}

test_a_large_team_is_dealt_evenly_to_its_cores() {
	modprobe corral_elastic
	spawn team static_loops 200 env OMP_NUM_THREADS=5 corralctl run -- taskset -c 0-1
	eventually is '3 2' set_sizes "$team"
}

test_a_team_with_long_phases_rotates() {
	modprobe corral_elastic
	spawn team static_loops 20000 env OMP_NUM_THREADS=3 corralctl run -- taskset -c 0-1
	eventually is 300000 sched_field se.slice "$team"
	local before
	before=$(sched_field se.nr_migrations "$team")
	eventually has_migrated "$team" $((before + 20))
}

has_migrated() { (($(sched_field se.nr_migrations "$1") >= $2)); }

test_only_threads_that_spin_on_each_other_get_a_short_slice() {
	modprobe corral_elastic
	local own_slice_ns
	own_slice_ns=$(sched_field se.slice $$)
	spawn worker static_loops 200 env OMP_NUM_THREADS=1
	spawn team static_loops 200 env OMP_WAIT_POLICY=active
	put borrow "$worker"
	put borrow "$team"
	eventually is 200000 sched_field se.slice "$team"
	nap 0.5
	is "$own_slice_ns" sched_field se.slice "$worker"
	put detach "$team"
	is "$own_slice_ns" sched_field se.slice "$team"
}

test_the_later_of_attach_and_borrow_holds() {
	cgroup jobs/a
	spawn sleeper sleep 1000
	move "$sleeper" jobs/a
	put borrow '/test/jobs/*'
	is borrower field jobs/a role
	put attach /test/jobs/a
	is lender field jobs/a role
	put borrow /test/jobs/a
	is $'borrow /test/jobs/*\nborrow /test/jobs/a' get rules
	refused detach 'attach /test/jobs/a' 'No such file' 'there is no rule attach'
	put detach 'borrow /test/jobs/a'
	put detach '/test/jobs/*'

	put borrow "$sleeper"
	is "borrow $sleeper" get rules
	put attach "$sleeper"
	is "attach $sleeper" get rules
	is lender role_of "$sleeper"
}

test_corralctl_makes_borrowers() {
	spawn job corralctl run -- sleep 1000
	spawn service corralctl run --lend -- sleep 1000
	# Only the operator may make a lender of a borrower.
	spawn inner corralctl run -- corralctl run --lend -- sleep 1000
	local process
	for process in "$job" "$service" "$inner"; do eventually is sleep name_of "$process"; done
	is 'borrower lender borrower' echo "$(role_of "$job")" "$(role_of "$service")" "$(role_of "$inner")"
	kill "$job" "$service" "$inner"
	eventually is '' get rules

	corralctl attach /a /b
	corralctl attach --borrow /b /c
	is $'attach /a\nborrow /b\nborrow /c' get rules
	echo 'borrow = ["/a"]' >/tmp/corral.toml
	corralctl apply /tmp/corral.toml
	is $'borrow /b\nborrow /c\nborrow /a' get rules
	echo 'attach = ["/a"]' >>/tmp/corral.toml
	! corralctl apply /tmp/corral.toml 2>/tmp/said || fail "a cgroup was given both roles"
	grep -q '/a is in both attach and borrow' /tmp/said
}

run_tests
