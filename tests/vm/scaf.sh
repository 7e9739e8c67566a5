#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# SCAF from end to end. Debian's kernel has what the estimators need: seccomp and CPU clocks.
# guest: --kernel stock --machine quad
# seconds: 15
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/observing/lib.sh

export OMP_CANCELLATION=true

use_scaf() {
	modprobe corral_elastic
	put plugins/elastic/split scaf
	# The split shows in the thread targets only without the cores that are shared.
	put plugins/elastic/share_idle 0
}

# applications FILTER: of each, in the order of their arrival.
applications() { corralctl status --json | jq -c "[.applications | sort_by(.id)[] | $1]"; }

first() { applications "$1" | jq first; }

# The first computes, and the second spends its loop asleep.
start_rivals() {
	spawn busy corralctl run --shrink "$@" -- bench-scaling grid 1000000000 --pause
	eventually is '[true]' applications .malleable
	spawn sleepy corralctl run "$@" -- omp-phases dynamic...
}

test_cores_go_to_the_program_that_uses_them_and_that_replays() {
	use_scaf
	record
	start_rivals
	eventually is '[3,1]' applications .thread_target
	eventually is '[true,true]' applications '.efficiency > 0'
	put plugins/elastic/split equal
	eventually is '[2,2]' applications .thread_target
	finish_recording
	replays 0 '.plugins[0] | .with_effect > 0 and .gaps == 0'
	replays 1 '.plugins[0].different > 0' --set split=equal
}

test_the_same_with_serial_experiments() {
	start_testbed counters=4
	use_scaf
	start_rivals --estimator experiment
	eventually is '[3,1]' applications .thread_target
}

test_cores_that_one_leaves_idle_serve_the_other() {
	modprobe corral_elastic
	start_rivals
	eventually is 4 first .thread_target
	put plugins/elastic/share_idle 0
	eventually is '[2,2]' applications .thread_target
}

test_a_team_that_keeps_its_size_reports_its_efficiency() {
	use_scaf
	spawn _ corralctl run -- bench-scaling grid 1000000000
	spawn _ corralctl run -- bench-scaling amdahl 1000000000
	eventually is '[[false,true],[false,true]]' applications '[.malleable, .efficiency > 0]'
}

test_an_experiment_has_no_effect() {
	start_testbed counters=4
	is 'no effect' corralctl run --estimator experiment -- omp-experiment
	is 'no effect' corralctl run --estimator experiment -- llvm-experiment
}

test_awkward_programs_survive_experiments() {
	start_testbed counters=4
	use_scaf
	corralctl run --estimator experiment -- omp-edges
	OMP_CANCELLATION=false corralctl run --estimator experiment -- llvm-edges
}

test_without_counters_an_experiment_is_refused_once() {
	local output
	use_scaf
	output=$(corralctl run --estimator experiment -- omp-phases dynamic static 2>&1)
	[[ $output == 'libcorral_omp.so: ignoring CORRAL_ESTIMATOR="experiment": cannot count'* ]] ||
		fail "it said '$output'"
	is 1 wc -l <<<"$output"
}

test_unmanaged_load_is_left_its_core() {
	use_scaf
	spawn _ corralctl run -- omp-phases dynamic...
	eventually is '[4]' applications .thread_target
	spawn hog taskset -c 2 test-tasks spinners 1
	eventually is '[false]' applications '.cpus | any(. == 2)'
	eventually at_least 1 plugins/elastic/stats/unmanaged_cpus
	kill "$hog"
	eventually is '[4]' applications .thread_target
}

test_a_silent_client_is_treated_as_rigid() {
	use_scaf
	put plugins/elastic/silence_ms 500
	spawn _ corralctl run -- test-page follow >/dev/null
	eventually is '[["silent",null]]' applications '[.class, .thread_target]'
}

test_libomp_parks() {
	modprobe corral_elastic
	put plugins/elastic/max_threads 1
	OMP_CANCELLATION=false corralctl run -- llvm-edges parked
}

run_tests
