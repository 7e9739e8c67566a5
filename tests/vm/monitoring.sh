#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# What `corralctl top` and `metrics` learn from the kernel. tests/host/top.sh has the terminal.
# guest: --machine numa
# seconds: 7
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

snapshot() { corralctl top --json | jq -c "$1"; }

# prints PATTERN COMMAND...
prints() {
	local output
	output=$("${@:2}") && [[ $output =~ $1 ]] || ! echo "'${*:2}' printed: $output" >&2
}

test_masks_are_shown_for_every_cache_and_only_to_their_users() {
	start_testbed
	modprobe corral_test_meter
	put plugins/test_meter/mask 6
	eventually prints 'Nothing is attached' corralctl top
	spawn_attached sleeper sleep 1000
	eventually is '[[4,[0,1,2,3]],[4,[4,5,6,7]],"6","6"]' \
		snapshot '[(.caches[] | [.ways, .cpus]), .applications[0].allotments[].mask]'
	prints 'cache 0 .* 2  A sleep.*cache [1-9].* 2  A sleep' corralctl top
	prints 'undivided.*Nothing of yours is attached' as_nobody corralctl top
	prints 'statistic="samples".*application_cache_ways[{]id="[0-9]+",name="sleep",cache="0"[}] 2' \
		corralctl metrics
}

test_two_plugins_tell_a_class_and_a_factor() {
	start_testbed big=2 counters=9
	modprobe -a corral_hsp corral_lfoc
	put plugins/hsp/estimator td
	tell trace 'eager 1000000000000 2.62,2'
	start_load eager 0-7 eager
	put attach "$eager"
	eventually is '["light",true,[0,1]]' \
		snapshot '.applications[0] | [.class, .speedup_factor > 2.4 and .speedup_factor < 2.8, .thread_cpus]'
}

test_a_move_is_counted_and_a_wider_mask_is_none() {
	confine_to 0x01
	spawn_attached busy test-tasks spinners 1
	eventually is '[0]' snapshot '.applications[0].running_cpus'
	local before
	before=$(snapshot '.applications[0].moves')
	confine_to 0x20
	confine_to 0xf0
	is "[$((before + 1)),0,5]" snapshot '.applications[0] | [.moves, .last_move.from, .last_move.to]'
}

slow_test_a_live_view_follows_the_module_and_does_not_hold_it() {
	local tmux=(tmux -u -S /tmp/monitoring.socket)
	shows() { prints "$1" "${tmux[@]}" capture-pane -p; }
	# The server leaves the test's process group.
	trap 'tmux -S /tmp/monitoring.socket kill-server' EXIT
	spawn_attached sleeper sleep 1000
	"${tmux[@]}" new-session -d -x 80 -y 24 corralctl top --interval 0.3
	eventually shows "8 CPUs.* sleep +$sleeper"
	eventually rmmod corral
	eventually shows 'Corral is not loaded'
	prints 'gauge.corral_up 0$' corralctl metrics
	complains 'not loaded' corralctl top --once
	modprobe corral
	set_online 7 0
	eventually shows '7 CPUs.*Nothing is attached'
}

run_tests
