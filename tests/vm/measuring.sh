#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# What the commands that run users' programs share: the user, the lock and the signals.
# guest: --machine quad
# seconds: 15
# shellcheck disable=SC2016,SC2154,SC2317 # Jobs expand their own variables; spawn sets ours by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

WHO='echo $(id -un) $(id -G) $HOME $USER >>seen'
NOBODY='nobody 65534 /nonexistent nobody'

enter_folder() { cd "$(mktemp -d)" && chmod 777 .; }
sudo_by_nobody() { SUDO_USER=nobody SUDO_UID=65534 SUDO_GID=65534 "$@"; }
stop() { kill "$1" && { wait "$1" || true; }; }

test_under_sudo_programs_and_results_are_the_users() {
	local sudo=(sudo_by_nobody corralctl)
	enter_folder
	start_testbed big=2 counters=9
	modprobe corral_elastic
	"${sudo[@]}" batch --status statuses - <<<"$WHO"
	complains 'exit status: 1' "${sudo[@]}" profile -- sh -c "$WHO; false"
	complains 'exit status: 1' "${sudo[@]}" train "$WHO; false" true
	"${sudo[@]}" record -- sh -c "$WHO; until [ -e corral.rec ]; do sleep 0.1; done"
	is "$(printf '%s\n' "$NOBODY"{,,,})" cat seen
	is $'nobody 644\nnobody 600' stat -c '%U %a' statuses corral.rec

	# The machine's configuration is not a result.
	"${sudo[@]}" config --output corral.toml
	is root stat -c %U corral.toml
}

test_measurements_and_recordings_exclude_each_other() {
	local command
	enter_folder
	start_testbed seed=1
	modprobe corral_elastic
	printf 'version = 1\n[[program]]\ncommand = "true"\npreload = false\n' >w.toml

	spawn recording corralctl record
	eventually test -e corral.rec
	for command in 'profile true' 'train true false' 'compare w.toml' 'doctor --selftest'; do
		# shellcheck disable=SC2086 # It has several words.
		complains 'a recording' corralctl $command
	done
	corralctl use elastic
	stop "$recording"

	spawn profile corralctl profile -- sh -c ': >begun; exec sleep 1000'
	eventually test -e begun
	for command in record 'compare w.toml' 'use elastic' "exclude $profile"; do
		# shellcheck disable=SC2086 # It has several words.
		complains 'profile` is running' corralctl $command
	done
	stop "$profile"
	is elastic get plugin
}

test_a_measurement_survives_a_hangup_under_nohup() {
	enter_folder
	start_testbed seed=1
	# The program outlives the signal that it sends to corralctl and to itself.
	complains 'exit status: 7' nohup corralctl profile -- sh -c 'kill -HUP $PPID $$; sleep 1; exit 7'
}

test_a_batch_runs_for_any_user_and_is_attached_only_for_beacon() {
	enter_folder
	modprobe corral_elastic
	as_nobody corralctl batch - <<<true
	is 0 corralctl batch - <<<"cat $SYS/managed"
	corralctl use beacon
	as_nobody corralctl batch - <<<true
}

test_a_quota_on_an_ancestor_bounds_a_batch() {
	enter_folder
	modprobe corral_beacon
	cgroup limited/inner
	enable_controller cpu
	echo '100000 100000' >"$CGROUPS/test/limited/cpu.max"
	printf 'mkdir alone && sleep 0.%d && rmdir alone\n' 3 4 5 >list
	(move "$BASHPID" limited/inner && exec corralctl batch list)
}

run_tests
