#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Every plugin is recorded at work over the testbed, and replayed exactly.
# Only the stock kernel has NUMA balancing, without which dino places nothing here.
# guest: --kernel stock --machine numa
# seconds: 10
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/observing/lib.sh

MODEL=$'corral-speedup-model 1\nbig 1.2\nipc 1.5 1\nsmall 1.1\nchecksum none'

# The plugin becomes the active one, and gets to limit something.
exercise() {
	# dino moves nothing between a group of big cores and one of small ones.
	if [[ $1 == dino ]]; then put big_cpus 0-7; else put big_cpus 0-3; fi
	put plugin "$1"
	[[ $1 != beacon ]] || spawn_attached _caller beacon-caller reuse 6000 600000 /tmp/replayed-loop
	eventually traced "plugin=$1 .*(grants|placements|allotments)=[1-9]"
	await_decisions 8 "$1"
	rm -f /tmp/replayed-loop
}

test_every_plugin_replays_exactly() {
	local name id names
	mapfile -t names < <(shipped_plugins)
	start_testbed big=4 counters=9
	modprobe -a "${names[@]/#/corral_}"
	for name in "${names[@]}"; do put "plugins/$name/period_ms" 30; done
	for name in needy stream; do
		start_load load 0-7 "$name"
		put attach "$load"
	done
	id=$(corralctl status --json | jq '.applications[0].id')
	put plugins/profiler/application "$id"
	put plugins/recorder/application "$id"
	cat <<<"$MODEL" >"$SYS/plugins/hsp/model"
	put plugins/hsp/estimator model
	trace decision

	# These two have learnt something by the time that the recording begins.
	put plugin 'elastic lfoc'
	await_decisions 8 lfoc
	record
	put plugins/lfoc/streaming_ways 1
	await_decisions 8 lfoc
	eventually replays 3 '[.plugins[].with_effect > 0] == [true, true]'
	for name in "${names[@]}"; do
		[[ $name == elastic || $name == lfoc ]] || exercise "$name"
	done
	finish_recording
	is 600 stat -c %a $FILE
	replays 0 '[.plugins[] | select(.with_effect > 0 and .gaps == 0) | .plugin] | join(" ")
		== "'"${names[*]}"'"'
	replays 1 '.plugins[0] | .plugin == "profiler" and .different > 0' --only profiler --set ways=2
	replays 1 '.plugins[0] | .policy == "hsp" and .different > 0' --only lfoc --policy hsp
}

test_under_sudo_a_program_that_only_root_may_run_spares_the_old_recording() {
	install -m 700 /bin/true /tmp/roots-program
	echo old >/tmp/old.rec
	complains 'no such program' env SUDO_USER=nobody corralctl record -o /tmp/old.rec -- /tmp/roots-program
	is old cat /tmp/old.rec
}

run_tests
