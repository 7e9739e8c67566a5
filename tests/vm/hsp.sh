#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# corral_hsp and corral_aarr with real threads, on two big and two small cores.
# guest: --machine quad
# seconds: 11
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

start() {
	put big_cpus 0-1
	modprobe "corral_$1"
}

# The CPU list of each thread of a process, in the order of their creation.
cpu_lists_of() {
	local task lists=()
	for task in "/proc/$1"/task/*; do read_cpus "${task##*/}" && lists[${task##*/}]=$REPLY; done
	echo "${lists[*]}"
}
# shellcheck disable=SC2046 # Each list is a word.
sorted_cpu_lists_of() { sorted $(cpu_lists_of "$1"); }

test_a_sequential_program_goes_first_and_its_core_is_refilled_without_a_period() {
	start hsp
	# Twice the timeout of `eventually`, so no period ends during this test.
	put plugins/hsp/period_ms 60000
	spawn_attached parallel test-tasks spinners 3
	eventually is '0-1 0-1 2-3' sorted_cpu_lists_of "$parallel"
	spawn_attached sequential test-tasks spinners 1
	eventually is 0-1 cpus_of "$sequential"
	eventually is '0-1 2-3 2-3' sorted_cpu_lists_of "$parallel"
	is 'none: there are no counters' get plugins/hsp/stats/estimator
	eventually grep -qx "$sequential big 1.50 1.50" "$SYS/plugins/hsp/stats/threads"

	kill -STOP "$sequential"
	eventually is '0-1 0-1 2-3' sorted_cpu_lists_of "$parallel"
	kill -CONT "$sequential"
	eventually is '0-1 2-3 2-3' sorted_cpu_lists_of "$parallel"
	kill "$sequential"
	eventually is '0-1 0-1 2-3' sorted_cpu_lists_of "$parallel"
	rmmod corral_hsp
	is 0-3 cpus_of_all "$parallel"
}

test_priorities_decide_within_an_application() {
	start hsp
	spawn ranked test-page ranked
	eventually is '2-3 2-3 0-1 0-1' cpu_lists_of "$ranked"
	put big_cpus 3
	eventually is '0-2 0-2 0-2 3' cpu_lists_of "$ranked"
	put big_cpus auto
	eventually is 0-3 cpus_of_all "$ranked"
	eventually is 'none: every core is big' get plugins/hsp/stats/estimator
}

# rates PID FACTOR KIND: hsp has about that factor, in hundredths, and has put it there.
rates() {
	local pattern=$'\n'"$1 $3 ([0-9]+)\.([0-9]+) "
	[[ $'\n'$(<"$SYS/plugins/hsp/stats/threads") =~ $pattern ]] && near "$2" "$((10#${BASH_REMATCH[1]}${BASH_REMATCH[2]}))"
}

test_each_estimator_ranks_programs_by_their_counters() {
	start_testbed big=2 counters=9
	modprobe corral_hsp
	local class pids=() pid factors=(1.67 1.97 2.62 1.31) kinds=(small big big small)
	# The worst come first, and so get the big cores.
	for class in 3 0 1 2; do
		tell trace "class$class 1000000000000 ${factors[class]},$class"
		start_load pid 0-3 "class$class"
		put attach "$pid"
		pids[class]=$pid
	done
	all_are_ranked() {
		for class in 0 1 2 3; do
			rates "${pids[class]}" "${factors[class]/./}" "${kinds[class]}" || return
		done
	}
	eventually all_are_ranked
	eventually is 0-1 cpus_of "${pids[2]}"
	eventually is 2-3 cpus_of "${pids[3]}"

	put plugins/hsp/estimator td
	eventually is td get plugins/hsp/stats/estimator
	eventually all_are_ranked

	put plugins/hsp/estimator model-big
	eventually is 'sample: no model is loaded' get plugins/hsp/stats/estimator
	# On the testbed's big cores, the IPC is the factor.
	cat >"$SYS/plugins/hsp/model" <<-END
		corral-speedup-model 1
		big 1.31
		ipc 1.5 0.36
		ipc 1.8 0.3
		ipc 2.3 0.65
		small 1.1
		checksum none
	END
	eventually is model-big get plugins/hsp/stats/estimator
	eventually all_are_ranked
	put plugins/hsp/estimator model
	eventually grep -q ' small 1.10 ' "$SYS/plugins/hsp/stats/threads"
	rmmod corral_hsp
	is 1 shown pristine
	is 0-3 cpus_of_all "${pids[@]}"
}

test_aarr_takes_turns() {
	start aarr
	spawn_attached busy test-tasks spinners 4
	for list in 2-3 0-1 2-3; do
		eventually is "$list" cpus_of "$busy"
	done
}

test_a_damaged_model_is_refused_and_the_old_one_stays() {
	local model=$'corral-speedup-model 1\nbig 1.5\nipc 2 0.5\nsmall 1.5\nchecksum none'
	start hsp
	is none get plugins/hsp/model
	cat <<<"$model" >"$SYS/plugins/hsp/model"
	refused plugins/hsp/model "${model/none/7}" Invalid 'line 5: the checksum does not match'
	refused plugins/hsp/model "${model%checksum*}" Invalid 'line 4: the model ends before'
	refused plugins/hsp/model "${model/model 1/model 2}" Invalid 'only version 1'
	refused plugins/hsp/model "${model/ipc/$'\e[2J'}" Invalid 'not lines of UTF-8 text'
	refused plugins/hsp/model "$(printf '%5000s' '')$model" 'too long' 'longer than 4095'
	is "$model" get plugins/hsp/model
	await_decision hsp
	put plugins/hsp/model none
	is none get plugins/hsp/model
}

run_tests
