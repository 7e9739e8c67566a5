#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# `corralctl doctor --selftest` where the emulator counts what its loops really do.
# guest: --machine cache8
# seconds: 40
# shellcheck disable=SC2317 # Helpers take functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh
. tests/vm/doctor/lib.sh

test_every_assumption_holds_and_the_report_names_nobody() {
	local checks=(counters cache_mask own_affinity cycles misses mask_delay occupancy traffic bandwidth_cap peak)
	echo private-host >/proc/sys/kernel/hostname
	cp /bin/sleep /tmp/private-name
	spawn_attached sleeper /tmp/private-name 100
	modprobe corral_testbed
	put peak_mbps 1234
	is "0 modelled ${checks[*]/%/:ok}" selftest
	is 1234 get peak_mbps
	is 1 shown pristine

	is '2 2 true' jq -r '[(.machine.caches | length), (.checks[] | select(.name == "occupancy").figures |
		length, all(.expected == 704))] | join(" ")' /tmp/report.json
	is 0 jq '[.. | strings | select(test("private|root"))] | length' /tmp/report.json
}

run_tests
