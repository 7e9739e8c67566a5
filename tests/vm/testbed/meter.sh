# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the tests that drive the testbed with corral_test_meter source, after lib.sh.

# start_meter [TESTBED PARAMETER...]
start_meter() {
	start_testbed "$@"
	modprobe corral_test_meter
}

ask() { put "plugins/test_meter/$1" "$2"; }
seen() { get "plugins/test_meter/stats/$1"; }
seen_near() { near "$1" "$(<"$SYS/plugins/test_meter/stats/$2")"; }
seen_between() { between "$1" "$2" "$(seen "$3")"; }
got_mbps() { read_standing "$2" && near "$1" "${REPLY##* }"; }

# bandwidth_settles_near MBPS: one good reading could be luck, so the next ones must be good too.
bandwidth_settles_near() {
	await_decision test_meter
	eventually seen_near "$1" bandwidth_mbps
	for _ in 1 2 3; do
		nap 0.4
		seen_near "$1" bandwidth_mbps
	done
}

# A sample that begins after this call has only the program's own counts.
start_managed() {
	start_load "$@"
	eventually read_standing "${!1}"
	put attach "${!1}"
}
