#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# /dev/corral: the page and the ioctls.
# guest: --machine quad
# tags: races
# seconds: 8
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

test_anyone_may_open_it_and_misuse_is_refused() {
	as_nobody test-page misuse
	is 0 get managed
}

test_opening_attaches_nothing_but_pins_the_module() {
	spawn client test-page follow-unattached
	eventually grep -q /dev/corral "/proc/$client/maps"
	is 0 get managed
	rmmod corral && fail "the module was unloaded while mapped"
	is 1 cat /sys/module/corral/refcnt
}

test_the_target_is_split_between_processes() {
	cgroup job
	put attach /test/job
	confine_to 0xf 5
	local index client
	for index in 1 2; do
		spawn client test-page follow-unattached >"/tmp/targets$index"
		move "$client" job
	done
	both() { sorted "$(last_line /tmp/targets1)" "$(last_line /tmp/targets2)"; }
	eventually is '2 3' both
	kill "$client"
	eventually is 5 last_line /tmp/targets1
}

test_slots_follow_the_core_type_and_are_reused() {
	put big_cpus 0
	test-page slots
}

test_a_thread_may_have_a_slot_in_each_page() {
	put big_cpus 0
	modprobe corral_test_events
	spawn client test-page many-pages
	eventually is 3 get plugins/test_events/stats/ways
	eventually is 7 get plugins/test_events/stats/priority
	resume "$client"
	eventually is 9 get plugins/test_events/stats/priority
}

test_a_confined_thread_can_ask_for_its_own_affinity() {
	confine_to 0x1
	test-page own-affinity
}

test_exec_ends_the_page() {
	modprobe corral_elastic
	put plugins/elastic/max_threads 1
	spawn client test-page exec
	eventually is 1 get plugins/elastic/stats/lent_cpus
	kill -USR1 "$client"
	eventually is sleep name_of "$client"
	eventually is 0-3 cpus_of "$client"
}

test_users_see_only_their_own_applications() {
	spawn_attached theirs sleep 1000
	spawn_attached mine setpriv --reuid=65534 sleep 1000
	eventually is 1 as_nobody test-page count
	is 2 test-page count
}

test_garbage_harms_no_neighbour() {
	modprobe corral_elastic
	modprobe corral_test_events
	put self_attach 1
	spawn neighbour test-page follow >/tmp/targets
	eventually is 4 last_line /tmp/targets
	as_nobody test-page scribble 300
	is running get state
	eventually is 4 last_line /tmp/targets
	grep -qx '[01]' /tmp/targets && fail "the neighbour fell below its half: $(xargs </tmp/targets)"
	grep -qx '[23]' /tmp/targets
}

run_tests
