#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The sample corral_isolate. The cores are 0-1, 2-3, 4-5 and 6-7.
# guest: --machine smt8
# seconds: 5
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

# stands PROCESS CPUS PRIORITY
stands() { is "$2" cpus_of_all "$1" && is "$3" priority_of "$1"; }

# Starts the process `db`, as the service, and `other`, which forks once it is resumed.
start_mix() {
	modprobe corral_isolate
	ln -sf "$(command -v test-tasks)" /tmp/db
	spawn_attached db /tmp/db sleepers 2
	# shellcheck disable=SC2016 # The inner shell expands it.
	spawn_attached other nice -n 3 bash -c 'kill -STOP $$; sleep 1000 & wait'
	eventually has_state T "$other"
	put plugins/isolate/service db
	eventually stands "$db" 0-1 'normal 0'
	eventually stands "$other" 2-7 'idle 3'
}

fork_child() {
	resume "$other"
	eventually children_of "$other"
	child=$(children_of "$other")
	eventually stands "$child" 2-7 'idle 3'
}

test_the_service_has_whole_cores_for_as_long_as_it_runs() {
	start_mix
	put plugins/isolate/cores 2
	eventually stands "$db" 0-3 'normal 0'
	eventually stands "$other" 4-7 'idle 3'
	put plugins/isolate/cores 4
	eventually stands "$other" 0-7 'idle 3'
	kill "$db"
	eventually stands "$other" 0-7 'normal 3'
}

test_a_cgroup_is_chosen_by_its_path_and_gets_cores_that_it_may_use() {
	start_mix
	cgroup web 4-7
	spawn web test-tasks spinners 1
	move "$web" web
	put attach /test/web
	put plugins/isolate/service /test/web
	eventually stands "$web" 4-5 'normal 0'
	eventually stands "$db" 0-3,6-7 'idle 0'
	refused plugins/isolate/service $'db\nweb' Invalid 'line 2'
	put plugins/isolate/service none
	eventually stands "$web" 4-7 'normal 0'
}

test_a_detach_undoes_all_in_children_too() {
	start_mix
	fork_child
	put detach "$other"
	stands "$other" 0-7 'normal 3'
	stands "$child" 0-7 'normal 3'
	stands "$db" 0-1 'normal 0'
}

test_unloading_undoes_all_in_children_too() {
	start_mix
	fork_child
	rmmod corral_isolate
	stands "$other" 0-7 'normal 3'
	stands "$child" 0-7 'normal 3'
	stands "$db" 0-7 'normal 0'
}

run_tests
