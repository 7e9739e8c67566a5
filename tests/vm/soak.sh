#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Everything at once, for a long time. usage: soak.sh [MINUTES [CYCLES]]; see `make soak`.
# guest: --machine dual
# tags: full parallel
# seconds: 150
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
minutes=${1:-1} cycles=${2:-3}
set --
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh
. tests/vm/soak/tasks.sh
. tests/vm/soak/operators.sh

PATIENCE_S=180
TEST_TIMEOUT_S=$((minutes * 600 + cycles * 30 + 1800))
LONGEST_LAP_S=450
FULL_CYCLE=20
mapfile -t PLUGINS < <(shipped_plugins)
# Each lap has the next of these processors.
PROCESSORS=('big=2 counters=9' 'amd=1' 'classes=3 rmids=4 counters=2' 'big=2 slow=1 hfi=1')

exec {progress}>&1
report() { echo "# $((SECONDS / 60)) min: $*" >&"$progress"; }

# Grace periods are most of the time that loading and unloading take.
echo 1 >/sys/kernel/rcu_expedited

# turn PLUGIN SECONDS
turn() {
	local plugin=$1 name
	modprobe -a "corral_$plugin" corral_test_chaos
	put plugin "$plugin"
	put attach '/test/*'
	await_decision "$plugin"
	operate_for "$2"
	rmmod "corral_$plugin" corral_test_chaos
	eventually all_have_their_own_affinity
	is 1 shown pristine
	for name in failed_decisions panicked_calls stalled_calls; do
		[[ $(get "events/$name") == 0 ]] || fail "events/$name is not 0; $(get last_exit)"
	done
}

# lap PROCESSOR SECONDS
lap() {
	local plugin end=$((SECONDS + $2)) left=${#PLUGINS[@]} parameters share
	# Turns overrun, and must not leave the last plugins without time.
	local least=$(($2 / left / 2))
	read -ra parameters <<<"$1"
	modprobe corral_testbed "${parameters[@]}"
	# The emulator is slow enough here to make a stall of an honest decision.
	put watchdog_ms 60000
	[[ $1 == *big=* ]] || put big_cpus 0-1
	start_modelled_programs
	for plugin in "${PLUGINS[@]}"; do
		share=$(((end - SECONDS) / left))
		turn "$plugin" $((share > least ? share : least))
		left=$((left - 1))
		report "$plugin over $1: $(operations)"
	done
	stop_modelled_programs
	rmmod corral_testbed corral
	all_have_their_own_affinity
}

test_1_every_plugin_under_stress() {
	local number seconds=$((minutes * 60))
	local laps=$(((seconds + LONGEST_LAP_S - 1) / LONGEST_LAP_S))
	rmmod corral
	start_witnesses
	start_stress
	keep_pausing &
	for ((number = 0; number < laps; number++)); do
		lap "${PROCESSORS[number % ${#PROCESSORS[@]}]}" $((seconds / laps))
	done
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
		# That would have seen a leak. The allocator's own lists point to the latest objects.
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

run_tests
