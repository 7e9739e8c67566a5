#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# One guest of `make soak`. usage: soak.sh [SECONDS [CYCLES [ROUND]]]
# It runs a round of SECONDS of stress on the processor number ROUND, and then the cycles. 0 is none.
# guest: --machine dual
# tags: full parallel
# seconds: 150
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
seconds=${1:-60} cycles=${2:-3} round=${3:-0}
set --
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh
. tests/vm/soak/tasks.sh
. tests/vm/soak/operators.sh

TIMEOUT_S=180
TEST_TIMEOUT_S=$((seconds * 10 + cycles * 30 + 1800))
FULL_CYCLE=20
mapfile -t PLUGINS < <(shipped_plugins)
# Each round has the next of these processors.
PROCESSORS=('big=2 counters=9' 'amd=1' 'classes=3 rmids=4 counters=2' 'big=2 slow=1 hfi=1')

exec {progress}>&1
report() { echo "# $((SECONDS / 60)) min: $*" >&"$progress"; }

# Grace periods are most of the time that loading and unloading take.
echo 1 >/sys/kernel/rcu_expedited

# turn PLUGIN SECONDS: the tasks are frozen before and after, and run for the SECONDS.
turn() {
	local plugin=$1 name rule
	modprobe -a "corral_$plugin" corral_test_chaos
	put plugin "$plugin"
	put attach '/test/*'
	await_decision "$plugin"
	operate_for "$2"
	# The last undo races with forks too.
	set_frozen 0
	while read -r _ rule <"$SYS/rules" && put detach "$rule"; do :; done
	put plugin none
	set_frozen 1
	rmmod "corral_$plugin" corral_test_chaos
	eventually all_have_their_own_affinity
	is 1 shown pristine
	for name in failed_decisions panicked_calls stalled_calls; do
		[[ $(get "events/$name") == 0 ]] || fail "events/$name is not 0; $(get last_exit)"
	done
}

test_1_every_plugin_under_stress() {
	local plugin parameters processor=${PROCESSORS[round % ${#PROCESSORS[@]}]}
	read -ra parameters <<<"$processor"
	modprobe corral_testbed "${parameters[@]}"
	# The emulator is slow enough here to make a stall of an honest decision.
	put watchdog_ms 60000
	[[ $processor == *big=* ]] || put big_cpus 0-1
	start_witnesses
	start_stress
	start_modelled_programs
	keep_pausing &
	for plugin in "${PLUGINS[@]}"; do
		turn "$plugin" $(((seconds + ${#PLUGINS[@]} - 1) / ${#PLUGINS[@]}))
		report "$plugin over $processor: $(operations)"
	done
	set_frozen 0
	stop_modelled_programs
	rmmod corral_testbed corral
	set_frozen 1
	all_have_their_own_affinity
	set_frozen 0
	stop_stress
	witnesses_are_alive
}

# Each cycle loads a plugin, lets it manage tasks and unloads it. Only some take corral.ko along,
# because finding its ftrace hooks takes the emulator ten times as long as all the rest.
test_2_load_and_unload_cycles() {
	local cycle batch=() plugins=(test_chaos elastic aarr)
	rmmod corral
	start_witnesses
	# The modules are read from memory, not from the host each time.
	cp "/lib/modules/$(uname -r)"/updates/corral_{test_chaos,elastic,aarr}.ko /tmp
	for ((cycle = 1; cycle <= cycles; cycle++)); do
		batch+=("${plugins[cycle % ${#plugins[@]}]}")
		((cycle % FULL_CYCLE == 0 || cycle == cycles)) || continue
		modprobe corral
		put attach '/test/*'
		test-cycle /tmp "${batch[@]}"
		batch=()
		rmmod corral
		all_have_their_own_affinity
		((cycle % 100 && cycle < cycles)) || report "$cycle cycles"
	done
	witnesses_are_alive
}

# An object must be five seconds old, and unreferenced and unchanged in two scans. A stale pointer
# to it hides it for a while, so there are more.
leaks() {
	nap 6
	for _ in {1..4}; do echo scan >/sys/kernel/debug/kmemleak || fail "kmemleak is off"; done
	cat /sys/kernel/debug/kmemleak
}

if [[ -e /sys/kernel/debug/kmemleak ]]; then
	test_3_nothing_has_leaked() {
		rmmod corral
		is '' leaks
	}

	test_4_kmemleak_sees_a_leak() {
		# The allocator's own lists point to the latest objects.
		modprobe corral_test_rogue
		put plugins/test_rogue/period_ms 1
		put plugins/test_rogue/fault leak
		put plugins/test_rogue/site decide
		eventually at_least $(($(get plugins/test_rogue/stats/decisions) + 1000)) plugins/test_rogue/stats/decisions
		put plugin none
		leaks >/tmp/leaks
		report "kmemleak found $(grep -c 'comm "corral/test_rog' /tmp/leaks) of over 1000 planted leaks"
		grep -q 'comm "corral/test_rog' /tmp/leaks || fail "$(head -n 40 /tmp/leaks)"
	}
fi

((seconds)) || unset -f test_1_every_plugin_under_stress
((cycles)) || unset -f test_2_load_and_unload_cycles test_4_kmemleak_sees_a_leak
run_tests
