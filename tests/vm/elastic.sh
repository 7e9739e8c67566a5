#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# corral_elastic with real threads, on two sockets.
# guest: --machine numa
# seconds: 8
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

test_lends_idle_cores_and_takes_them_back() {
	modprobe corral_elastic
	borrower malleable
	eventually is 8 target malleable
	spawn_attached rigid test-tasks late-spinners 2
	resume "$rigid"
	eventually is 6 target malleable
	is 0-7 cpus_of_all "$rigid"
	eventually is 6 get plugins/elastic/stats/lent_cpus
	kill -STOP "$rigid"
	eventually is 8 target malleable
	is 0-7 cpus_of "$malleable"
	kill -CONT "$rigid"
	eventually is 6 target malleable
	at_least 2 plugins/elastic/stats/reclaims
}

test_reacts_without_waiting_for_its_period() {
	modprobe corral_elastic
	spawn rigid test-tasks late-spinners 2
	eventually has_state T "$rigid"
	put attach "$rigid"
	# Twice the timeout of `eventually`, so no period ends during this test.
	put plugins/elastic/period_ms 60000
	borrower first
	eventually is 8 target first
	borrower second
	eventually is 4 target first
	kill "$second"
	eventually is 8 target first
	resume "$rigid"
	eventually is 6 target first
	kill "$rigid"
	eventually is 8 target first
}

test_caps() {
	modprobe corral_elastic
	borrower modest 2
	borrower greedy
	eventually is 2 target modest
	eventually is 6 target greedy
	put plugins/elastic/max_threads 3
	eventually is 3 target greedy
}

test_keeps_off_pinned_tasks() {
	modprobe corral_elastic
	spawn_attached rigid taskset -c 6 test-tasks spinners 2
	borrower malleable
	eventually is 0-5,7 cpus_of "$malleable"
	is 6 cpus_of_all "$rigid"
}

test_keeps_applications_in_one_cache_group() {
	modprobe corral_elastic
	borrower first
	borrower second
	eventually is '0-3 4-7' cpus_of_all "$first" "$second"
}

test_groups_by_cache_node_socket_and_core_type() {
	groups() { cat "$SYS"/groups/*/"$1" | xargs; }
	local choice
	for choice in auto llc numa socket; do
		put group_by "$choice"
		is '0-3 4-7' groups cpus
	done
	is '0 1' groups node
	is '0 1' groups socket
	put big_cpus 0-1,4
	is 'mixed mixed' groups core_type
	put group_by core_type
	is '0-1,4 2-3,5-7' groups cpus
	is 'big small' groups core_type
	is '-1 -1' groups node
}

run_tests
