#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Threads wait in their beacons, and are let go again.
# tags: races
# seconds: 13
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/observing/lib.sh

# No thread is let in for an idle core or for having waited, unless a test says so.
use_beacon() {
	rm -f /tmp/loop-*
	modprobe corral_beacon
	put plugins/beacon/cache_kb 1000
	put plugins/beacon/light_kb 1
	put plugins/beacon/idle_ms 60000
	put plugins/beacon/max_wait_ms 3600000
}

# announce NAME KIND KB [MS]
announce() { spawn_attached "$1" beacon-caller "$2" "$3" "${4:-600000}" "/tmp/loop-$1"; }
begins() { eventually test -e "/tmp/loop-$1"; }
waits() {
	eventually is "${2:-1}" get plugins/beacon/stats/waiting
	eventually has_state S "${!1}"
	[[ ! -e /tmp/loop-$1 ]]
}

test_a_loop_waits_for_room_through_signals_and_replays() {
	use_beacon
	record
	announce first reuse 600
	begins first
	announce second reuse 600
	waits second
	eventually is '["reuse","waiting"]' bash -c "corralctl status --json | jq -c '[.applications | sort_by(.id)[].class]'"
	kill -USR1 "$second"
	await_decision beacon
	waits second
	touch /tmp/loop-first.stay
	rm /tmp/loop-first
	begins second
	finish_recording
	replays 0 '.plugins[0] | .with_effect > 0 and .gaps == 0'
}

test_death_frees_a_share_and_ends_a_wait() {
	use_beacon
	announce first reuse 1000
	begins first
	announce second stream 1000
	announce third reuse 1
	waits third 2
	kill -KILL "$third"
	waits second
	kill -KILL "$first"
	begins second
}

test_a_light_loop_does_not_wait() {
	use_beacon
	put plugins/beacon/light_kb 256
	announce first stream 1000
	begins first
	announce second reuse 255
	begins second
	announce third reuse 256
	waits third
	is 1 get plugins/beacon/stats/admitted_light
}

test_each_bound_lets_a_loop_go() {
	use_beacon
	announce first reuse 1000
	begins first
	announce second reuse 1000
	waits second
	put plugins/beacon/idle_ms 20
	begins second
	is 1 get plugins/beacon/stats/admitted_for_idle_cores
	kill "$second"
	put plugins/beacon/idle_ms 60000
	announce third reuse 1000
	waits third
	put plugins/beacon/max_wait_ms 500
	begins third
}

test_a_running_loop_is_suspended_at_a_change_of_mode() {
	use_beacon
	put plugins/beacon/stream_percent 1
	record
	announce first reuse 1000
	begins first
	announce second stream 1000
	begins second
	eventually has_state S "$first"
	is 1 get plugins/beacon/stats/suspended
	rm /tmp/loop-second
	eventually has_state R "$first"
	finish_recording
	replays 0 '.plugins[0] | .with_effect > 0 and .gaps == 0'
}

test_a_loop_that_never_completes_loses_its_share() {
	use_beacon
	announce first reuse 1000 10
	begins first
	announce second reuse 1000
	begins second
	eventually at_least 1 plugins/beacon/stats/overruns
}

test_detaching_or_unloading_lets_everyone_go() {
	use_beacon
	announce first reuse 1000
	begins first
	announce second reuse 1000
	announce third reuse 1000
	waits third 2
	put detach "$second"
	begins second
	waits third
	rmmod corral_beacon
	begins third
	announce fourth reuse 1000
	begins fourth
}

test_a_batch_starts_another_job_for_each_that_waits() {
	use_beacon
	seq -f 'beacon-caller reuse 1000 600000 /tmp/loop-%g' 3 >/tmp/list
	echo 'beacon-kernels gemm 40 >/tmp/loop-light' >>/tmp/list
	# Near the end of its list a batch starts no more for those that wait.
	printf 'true\n%.0s' {1..8} >>/tmp/list
	spawn batch corralctl batch /tmp/list
	eventually test -s /tmp/loop-light
	eventually is 2 get plugins/beacon/stats/waiting
	for _ in 1 2 3; do
		eventually compgen -G '/tmp/loop-[0-9]'
		rm /tmp/loop-[0-9]
	done
	wait "$batch"
}

test_a_batch_keeps_cores_only_while_it_starts_jobs() {
	use_beacon
	put plugins/beacon/idle_ms 20
	put plugins/beacon/start_ms 60000
	seq -f 'exec beacon-caller reuse 1000 600000 /tmp/loop-%g' 2 >/tmp/list
	printf '%s\n' 'exec sleep 600' true >>/tmp/list
	spawn batch corralctl batch /tmp/list
	begins 1
	begins 2
	kill "$batch"
}

test_a_batch_loses_no_job_to_a_limit_on_processes() {
	use_beacon
	put self_attach 1
	cp "$(type -P corralctl)" /tmp/corralctl
	seq -f 'exec sleep 0.%g' 8 >/tmp/list
	as_nobody prlimit --nproc=3 /tmp/corralctl batch --jobs 6 /tmp/list
}

test_a_compiled_loop_announces_itself() {
	use_beacon
	announce first reuse 1000
	begins first
	spawn_attached compiled beacon-kernels gemm 400
	waits compiled
	kill "$first"
	eventually at_least 2 plugins/beacon/stats/admitted
}

run_tests
