#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Failed allocations. Each sweep fails one of an operation's allocations; `--append SEED=N` picks
# another, and `--append SWEEP=all` fails them all; see `sweep`.
# guest: --machine odd
# seconds: 28
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh
. tests/vm/changing/lib.sh
. tests/vm/changing/faults.sh

[[ -z ${SWEEP:-} ]] || TEST_TIMEOUT_S=7200
MODULES=/lib/modules/$(uname -r)/updates

# A process that is pinned to 1-3 and, once attached, confined to 2.
start_victim() {
	spawn victim taskset -c 1-3 test-tasks sleepers 3
	eventually is 3 threads_of "$victim"
}
is_confined() { eventually is 2 cpus_of_all "$victim"; }
is_free() { eventually is 1-3 cpus_of_all "$victim"; }

settings() {
	local file
	for file in plugin rules scope cpus big_cpus slow_cpus group_by; do echo "$(<"$SYS/$file")"; done
	groups
}

# insist FILE VALUE: a write that is refused for want of memory changes nothing, and works later.
insist() {
	local before
	before=$(settings)
	armed put "$@" && return
	has_struck || fail "$1 refused '$2' though memory was there"
	eventually is "$before" settings
	put "$@"
}

test_loading_and_unloading_corral() {
	load() {
		if armed_program insmod "$MODULES/corral.ko"; then
			eventually is '0-1@0 2-3@1' groups
			rmmod corral
		fi
		[[ ! -e $SYS && ! -e /dev/corral ]]
	}
	start_victim
	put attach "$victim"
	confine_to 0x4
	prepare_faults
	set_faults probability 100
	nth=1 lasting=1 armed_program rmmod corral_test_chaos corral
	is 1-3 cpus_of_all "$victim"
	sweep 300 load
}

# The first use of a hook allocates its filter, and ftrace takes an empty one for all functions.
slow_test_installing_the_hooks() {
	hooked() { wc -l </sys/kernel/tracing/enabled_functions; }
	first_attach() {
		rmmod corral
		insmod "$MODULES/corral.ko"
		insist attach "$victim"
		(($(hooked) < 10))
		eventually is 3 get managed
	}
	start_victim
	prepare_faults
	for nth in 3 4 5 6; do lasting=0 armed put attach "$victim" && break; done
	(($(hooked) < 10))
	sweep 40 first_attach
}

test_loading_and_activating_a_plugin() {
	load() {
		armed_program insmod "$MODULES/corral_$1.ko" || {
			[[ ! -e $SYS/plugins/$1 ]]
			is none get plugin
			return
		}
		put plugin "$1"
		await_decision "$1"
		rmmod "corral_$1"
		is_free
	}
	switch() {
		insist plugin 'test_chaos test_meter'
		is_confined
		eventually is 3 mask_of "$load"
		armed put plugin none || put plugin none
		is_free
		is 1 shown pristine
	}
	start_testbed big=2
	start_victim
	put attach "$victim"
	sweep 150 load hsp
	start_masked load 0
	confine_to 0x4
	put plugin none
	sweep 60 switch
}

test_loading_the_testbed() {
	load() {
		armed_program insmod "$MODULES/corral_testbed.ko" ways=4 || return 0
		eventually is modelled get features/counters
		armed_program rmmod corral_testbed
		eventually is 'unavailable: perf has no hardware counters here' get features/counters
	}
	# Linux 7.3.11 oopses if this runs out of memory: perf_pmu_free() cancels the timer of a NULL context.
	spare perf_pmu_register
	sweep 150 load
}

test_writing_rules() {
	attach_and_detach() {
		insist "$1" "$2"
		is_confined
		insist "$3" "$4"
		is_free
	}
	exclude() {
		insist exclude "$victim"
		is_free
		insist detach "$victim"
		is_confined
	}
	cgroup job
	start_victim
	move "$victim" job
	confine_to 0x4
	sweep 14 attach_and_detach attach "$victim" detach "$victim"
	sweep 10 attach_and_detach attach '/test/*' detach '/test/*'
	sweep 60 attach_and_detach scope all scope attached
	put attach /test/job
	sweep 6 exclude
}

test_writing_settings() {
	change() {
		insist "$1" "$2"
		eventually is "$3" groups
		put "$1" auto
		is_confined
	}
	start_victim
	put attach "$victim"
	confine_to 0x4
	sweep 60 change cpus 1-2 '1@0 2@1'
	sweep 30 change group_by core_type 0-3@-1
	sweep 45 change big_cpus 0-1 '0-1@0 2-3@1'
	sweep 11 change slow_cpus 3 '0-1@0 2-3@1'
}

test_a_runtime_works_with_or_without_its_page() {
	run() {
		armed_program env LD_PRELOAD="$PWD/build/bin/libcorral_omp.so" omp-phases dynamic
		eventually is 0 cat /sys/module/corral/refcnt
	}
	attach() {
		armed_program test-page attach || has_struck
		eventually is '' get rules
	}
	sweep 17 run
	sweep 24 attach
}

test_a_child_that_cannot_be_tracked_is_not_lost() {
	# fork COMMAND ARGUMENT CONFINED OWN
	fork() {
		spawn parent taskset -c 1-3 test-tasks "$1" "$2"
		eventually has_state T "$parent"
		put attach "$parent"
		eventually is 1-2 cpus_of "$parent"
		arm "$parent"
		resume "$parent"
		eventually is 2 get managed
		child=$(children_of "$parent")
		kill -KILL "$parent"
		eventually is "$3" cpus_of "$child"
		put detach "$child"
		is "$4" cpus_of "$child"
		kill -KILL "$child"
	}
	cgroup set 2-3
	confine_to 0x6
	note untracked_forks lost_rules
	sweep 1 fork clone-into "$CGROUPS" 1-2 1-3
	sweep 1 fork clone-into "$CGROUPS/test/set" 2 2-3
	has_risen untracked_forks
	is_unchanged lost_rules
}

test_an_exclusion_outlasts_two_generations_without_memory() {
	local nth=1 lasting=1
	cgroup job
	put attach /test/job
	# shellcheck disable=SC2016 # The inner shell expands it.
	spawn parent bash -c 'kill -STOP $$; (sleep 1000 & echo $! >/tmp/grandchild) &'
	eventually has_state T "$parent"
	put exclude "$parent"
	move "$parent" job
	rm -f /tmp/grandchild
	housekeeper=$(pgrep -x corral)
	prepare_faults
	set_faults probability 100
	arm "$parent"
	arm "$housekeeper"
	resume "$parent"
	eventually test -s /tmp/grandchild
	set_faults probability 0
	disarm "$housekeeper"
	# A reader waits for a scan, which a move asks for.
	move "$(</tmp/grandchild)" job
	is 0 get managed
	wait "$parent"
	put detach "$parent"
	eventually is 1 get managed
}

test_a_child_that_waits_for_memory_can_be_detached() {
	local nth=1 lasting=1
	confine_to 0x4
	# shellcheck disable=SC2016 # The inner shell expands it.
	spawn_attached parent bash -c 'kill -STOP $$; sleep 1000 & echo $! >/tmp/child; wait'
	eventually is 2 cpus_of "$parent"
	rm -f /tmp/child
	housekeeper=$(pgrep -x corral)
	note untracked_forks
	prepare_faults
	set_faults probability 100
	arm "$parent"
	arm "$housekeeper"
	resume "$parent"
	eventually test -s /tmp/child
	has_risen untracked_forks
	disarm "$(</tmp/child)"
	put detach "$(</tmp/child)"
	set_faults probability 0
	disarm "$housekeeper"
	await_decision test_chaos
	is 1 get managed
	is 0-3 cpus_of "$(</tmp/child)"
	is 2 cpus_of "$parent"
}

test_the_housekeeper() {
	arrive() {
		note failed_allocations
		arm "$housekeeper"
		move "$victim" job
		has_struck_or() { has_struck || is 2 cpus_of_all "$victim"; }
		eventually has_struck_or
		disarm "$housekeeper"
		is_confined
		# kvrealloc tries twice, so it hides a single failure.
		((!lasting)) || ! has_struck || has_risen failed_allocations
		move "$victim" other
		is_free
	}
	housekeeper=$(pgrep -x corral)
	cgroup job
	cgroup other
	start_victim
	put attach /test/job
	confine_to 0x4
	prepare_faults
	set_faults probability 100
	nth=1 lasting=1 strike arrive
	has_struck
	sweep 9 arrive
}

test_the_hotplug_callback() {
	# replug ONLINE: the one of the two steps in which allocations fail.
	replug() {
		local online
		for online in 0 1; do
			((online != $1)) || arm "$hotplug_thread"
			set_online 2 "$online"
			disarm "$hotplug_thread"
			[[ $online == 1 || $(get cpus) == 0-1,3 ]]
			eventually keeps_to 0xe "$victim"
		done
		eventually is '0-1@0 2-3@1' groups
		is_confined
		eventually is 3 mask_of "$load"
		await_samples
		is 'test_chaos test_meter' get plugin
	}
	hotplug_thread=$(pgrep -x cpuhp/2)
	start_testbed
	start_masked load 0
	spawn_pinned victim 1-3 sleepers 1
	confine_to 0x4
	sweep 36 replug 0
	sweep 56 replug 1
	put plugin none
	is 1 shown pristine
	is 0 shown msr_refused
	# Linux itself must still know what the user asked for.
	cgroup set 0-3
	move "$victim" set
	is 1-3 cpus_of "$victim"
}

# From its start through its first decisions. A thread that is yet to be made can be armed only
# through its parent, and counted only by `interval`, whose count never goes back to 0.
test_the_plugins_thread() {
	local plugin plugins=(test_meter) count=0 first nth made before
	RANDOM=${SEED:-1}
	first=$((RANDOM % 30 + 2))
	[[ -z ${SWEEP:-} ]] || { first=2 && mapfile -t -O 1 plugins < <(echo test_chaos && operator_plugins); }
	decisions() { get "plugins/$plugin/stats/decisions"; }
	is_spent() { (($(<"${FAULTS[0]}/times") == 0)); }
	is_spent_or_past() { is_spent || (($(decisions) > before)); }
	# Each write of a parameter asks for a decision.
	decide() {
		before=$(decisions)
		put "plugins/$plugin/period_ms" 60000
		eventually is_spent_or_past
	}
	start_armed() {
		echo 1 >"/proc/$KTHREADD/make-it-fail"
		put plugin "$plugin" 2>/dev/null || [[ $(get last_error) == *memory* ]]
		disarm "$KTHREADD"
	}
	# The failure may have cost it its start.
	works() { put plugin "$plugin" && (($(decisions) > before)); }
	start_testbed big=2
	modprobe -a "${plugins[@]/#/corral_}"
	put plugins/test_meter/mask 3
	start_load load 0-3 needy
	put attach "$load"
	start_victim
	put attach "$victim"
	put plugin none
	prepare_faults
	for plugin in "${plugins[@]}"; do
		put "plugins/$plugin/period_ms" 60000
		for ((nth = first, made = 0; made < 2; nth = REPLY)); do
			echo "$plugin: allocation $nth" >&2
			echo $((count += nth)) >"${FAULTS[0]}/interval"
			echo 1 >"${FAULTS[0]}/times"
			echo 100 >"${FAULTS[0]}/probability"
			start_armed
			for ((made = 0; made < 2; made++)); do
				! is_spent || break
				decide
			done
			# Later decisions may allocate nothing, and the count must reach the failure.
			until is_spent; do
				put plugin none
				start_armed
			done
			before=$(decisions)
			put "plugins/$plugin/period_ms" 10
			eventually works
			put "plugins/$plugin/period_ms" 60000
			put plugin none
			is 1 shown pristine
			is 1-3 cpus_of_all "$victim"
			[[ -n ${SWEEP:-} ]] || return 0
			next_in_share "$nth" "$first"
		done
		echo "# the thread of $plugin: under $((nth - first)) allocations" >>/tmp/sweeps
	done
}

slow_test_a_spell_of_random_failures() {
	local round thread threads
	start_testbed
	start_masked load 0
	cgroup job
	start_victim
	move "$victim" job
	spawn forker taskset -c 1-3 bash -c 'kill -STOP $$; exec test-tasks forker 20'
	eventually has_state T "$forker"
	put attach "$forker"
	confine_to 0x4
	note failed_allocations
	prepare_faults
	# Later plugins' threads inherit this from kthreadd.
	mapfile -t threads < <(pgrep '^(kthreadd|corral$|corral/|cpuhp/)')
	for thread in "$BASHPID" "$forker" "${threads[@]}"; do nth=0 lasting=1 arm "$thread"; done
	set_faults probability 10
	resume "$forker"
	for round in 1 2; do
		put attach /test/job || true
		put plugin 'test_chaos test_meter' || true
		set_online "$round" 0
		put group_by numa || true
		set_online "$round" 1
		put detach /test/job || true
		put group_by auto || true
	done
	eventually has_state T "$forker"
	eventually has_risen failed_allocations
	set_faults probability 0
	for thread in /proc/[0-9]*; do disarm "${thread##*/}" 2>/dev/null || true; done

	put attach /test/job
	put plugin 'test_chaos test_meter'
	eventually is '0-1@0 2-3@1' groups
	mapfile -t children < <(children_of "$forker")
	eventually is 2 cpus_of_all "$victim" "$forker" "${children[@]}"
	eventually is 3 mask_of "$load"
	await_samples
	rmmod corral_test_chaos corral_test_meter
	eventually is 1-3 cpus_of_all "$victim" "$forker" "${children[@]}"
	is 1 shown pristine
}

run_tests
status=$?
[[ ! -e /tmp/sweeps ]] || cat /tmp/sweeps
exit "$status"
