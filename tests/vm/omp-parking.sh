#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The OpenMP preload and libcorral, against the real module.
# tags: races
# seconds: 27
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

PRELOAD=$PWD/build/bin/libcorral_omp.so
LIBCORRAL=$PWD/build/cargo/release/libcorral.so
export OMP_CANCELLATION=true

run() { corralctl run -- "$@"; }

cap_at_one_thread() {
	modprobe corral_elastic
	put plugins/elastic/max_threads 1
}

application() { corralctl status --json | jq -c ".applications[0] | $1"; }

test_every_kind_of_loop_parks() {
	cap_at_one_thread
	run omp-loops parked
}

test_no_loop_parks_without_a_target() {
	OMP_WAIT_POLICY=passive run omp-loops unparked
}

test_awkward_programs_survive_parking() {
	cap_at_one_thread
	run omp-edges parked
}

test_iterations_run_once_under_chaos() {
	modprobe corral_test_chaos
	run omp-loops
	run omp-edges
}

# frees_the_team COMMAND: before the parked threads would free themselves.
frees_the_team() {
	[[ -n ${LOCKSTEP:-} ]] || skip "it compares times, which only lockstep makes exact"
	run omp-release "$1"
}

test_a_higher_target_frees_parked_threads() {
	confine_to 1 1
	frees_the_team "echo 4 >$SYS/plugins/test_chaos/target"
}

test_detaching_frees_parked_threads() {
	cap_at_one_thread
	frees_the_team "echo \$PPID >$SYS/detach"
}

test_unloading_frees_parked_threads() {
	cap_at_one_thread
	frees_the_team "rmmod corral_elastic"
}

test_a_runtime_killed_while_parked_leaves_nothing_behind() {
	cap_at_one_thread
	spawn pid corralctl run -- omp-phases dynamic...
	eventually is '[true,1]' application '[.malleable, .thread_target]'
	kill -KILL "$pid"
	eventually is 0 get managed
	is '' get rules
	eventually is 0 get plugins/elastic/stats/lent_cpus
	rmmod corral_elastic
	eventually rmmod corral
}

test_a_runtime_stopped_while_parked_gives_up_its_cores_and_goes_on_later() {
	local stop
	modprobe corral_elastic
	spawn pid corralctl run -- omp-phases dynamic...
	eventually is true application .malleable
	spawn neighbour test-page follow >/tmp/targets
	cgroup job
	move "$pid" job
	signal() { if (($1)); then kill -STOP "$pid"; else kill -CONT "$pid"; fi; }
	freezer() { echo "$1" >"$CGROUPS/test/job/cgroup.freeze"; }
	for stop in signal freezer; do
		eventually is 1 last_line /tmp/targets
		eventually is 1 application .thread_target
		note stopped_runtimes
		"$stop" 1
		eventually is 2 last_line /tmp/targets
		has_risen stopped_runtimes
		"$stop" 0
	done
	eventually is 1 last_line /tmp/targets
}

test_a_runtime_that_is_stopped_all_the_time_runs_each_iteration_once() {
	cap_at_one_thread
	spawn pid corralctl run -- omp-loops
	while is_alive "$pid" && kill -STOP "$pid" && nap 0.05 && kill -CONT "$pid"; do nap 0.1; done 2>/dev/null
	wait "$pid"
}

test_a_program_that_stops_adapting_gets_its_cpus_back() {
	local pid
	cap_at_one_thread
	spawn pid corralctl run -- omp-phases dynamic static...
	has_one_cpu() { read_cpus "$pid" && [[ $REPLY == [01] ]]; }
	eventually has_one_cpu
	eventually is 0-1 cpus_of "$pid"
	is '[true,false]' application '[.has_runtime, .malleable]'
}

test_a_confined_program_starts_a_whole_team() {
	confine_to 1
	# shellcheck disable=SC2016 # The inner shell expands it.
	is 2 run bash -ec '
		until grep -qx "Cpus_allowed_list:.0" /proc/$$/status; do sleep 0.05; done
		omp-phases size'
}

test_descendants_choose_their_own_thread_count() {
	modprobe corral_elastic
	is $'1\n1' run taskset -c 0 sh -c 'nproc; omp-phases size'
}

# How the threads of omp-waits wait at present.
waits() {
	: >/tmp/waits
	eventually test -s /tmp/waits
	last_line /tmp/waits
}

test_threads_spin_only_while_each_has_a_core() {
	local program
	modprobe corral_elastic
	for program in 'omp-waits long' 'omp-waits short' 'llvm-waits short'; do
		# shellcheck disable=SC2086 # It has an argument.
		spawn team corralctl run -- taskset -c 0,1 $program >>/tmp/waits
		eventually is spins waits
		spawn_attached service taskset -c 0 test-tasks spinners 1
		eventually is 1 cpus_of "$team"
		eventually is sleeps waits
		kill "$service"
		eventually is spins waits
		kill "$team"
	done
}

test_the_users_wait_policy_holds() {
	modprobe corral_elastic
	spawn team env OMP_WAIT_POLICY=passive corralctl run -- omp-waits short >>/tmp/waits
	await_decision elastic
	waits
	is sleeps waits
}

test_under_sudo_the_program_is_its_users_and_attached() {
	local folder
	folder=$(mktemp -d)
	chmod 755 "$folder"
	cp build/bin/{corralctl,libcorral_omp.so} "$folder"
	modprobe corral_elastic
	spawn pid env SUDO_USER=nobody SUDO_UID=65534 SUDO_GID=65534 "$folder/corralctl" run -- sleep 1000
	eventually is '"sleep"' application .name
	is nobody stat -c %U "/proc/$pid"
}

test_a_filter_ends_the_claim_and_kills_nothing() {
	cap_at_one_thread
	run omp-restricted parked watcher pause parked filter loop
}

test_other_programs_keep_nothing_open() {
	local descriptors
	descriptors=$(run bash -c 'nproc; ls -l /proc/$$/fd /proc/self/fd; cat /proc/$$/maps')
	[[ $descriptors == *libcorral_omp.so* && $descriptors != */dev/corral* ]]
}

# tests/host/openmp.sh runs such programs on every change, against a mock of the module.
slow_test_debian_programs_give_the_same_output() {
	local picture=(magick -size 64x512 gradient: -fx 'u*u' -blur 0x2 -format %# info:)
	local expected
	expected=$("${picture[@]}")
	modprobe corral_test_chaos
	is "$expected" run "${picture[@]}"
	is 4118054813 run primecount --legendre 1e11
	run omp-blas
}

test_each_library_keeps_its_own_libgomp() {
	cap_at_one_thread
	LD_LIBRARY_PATH=$PWD/build/copies run omp-copies first.so second.so
}

test_the_c_interface_reaches_the_kernel() {
	confine_to 1 3
	omp-libcorral "$LIBCORRAL" loaded
}

test_the_sample_follows_its_target() {
	confine_to 1 3
	spawn _ corralctl run -- corral-sample-malleable 4000000000 >/tmp/sample
	eventually is "threads: 3" last_line /tmp/sample
	rmmod corral_test_chaos
	eventually is "threads: 8" last_line /tmp/sample
}

test_all_is_harmless_without_the_module() {
	rmmod corral
	omp-libcorral "$LIBCORRAL" absent
	is $'threads: 8\n9592 primes below 100000' corral-sample-malleable 100000
	OMP_WAIT_POLICY=passive LD_PRELOAD=$PRELOAD omp-loops unparked
	is 2 env LD_PRELOAD="$PRELOAD" nproc
}

run_tests
