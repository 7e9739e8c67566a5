#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# AID against the real module, with one CPU called big. tests/host/omp.sh has more cases.
# tags: races
# seconds: 4
. tests/vm/lib.sh

export OMP_CANCELLATION=true

test_loops_keep_their_meaning_under_migrations_and_parking() {
	local method
	put big_cpus 0
	modprobe corral_test_chaos
	for method in static hybrid dynamic guided,2; do
		corralctl run --aid "$method" -- omp-aid 3
	done
}

test_a_target_of_one_leaves_replaced_loops_one_thread() {
	put big_cpus 0
	modprobe corral_elastic
	put plugins/elastic/max_threads 1
	corralctl run --aid static -- omp-edges parked
}

test_the_master_gets_the_big_core() {
	local pid
	put big_cpus 1
	modprobe corral_hsp
	spawn pid corralctl run -- omp-phases spin...
	# The team, and the thread of the preload.
	eventually is 5 threads_of "$pid"
	eventually is 1 cpus_of "$pid"
	put big_cpus 0
	eventually is 0 cpus_of "$pid"
}

test_corralctl_checks_the_setting() {
	local message status=0
	is guided,4 corralctl run --aid 'Guided, 4' -- printenv CORRAL_AID
	message=$(corralctl run --aid static,0 -- true 2>&1) || status=$?
	[[ $status == 2 && $message == *"the chunk size must be"* ]]
}

run_tests
