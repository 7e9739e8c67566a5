#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The peak bandwidth, on a machine whose memory saturates at 2,000 MB/s.
# guest: --machine cache8
# seconds: 20
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

FAIR_SERVER=/sys/kernel/debug/sched/fair_server

reload() {
	rmmod corral
	modprobe corral
	modprobe corral_testbed
}

# peak_is_within LEAST MOST
peak_is_within() {
	local mbps
	mbps=$(get peak_mbps)
	echo "peak_mbps: $mbps" >&2
	is measured get peak_mbps_source
	((mbps >= $1 && mbps <= $2))
}

measurements() { dmesg | grep -c 'measured a peak_mbps'; }

test_it_is_measured_once_for_the_first_plugin_that_needs_it() {
	local count
	reload
	modprobe corral_elastic
	is unknown get peak_mbps
	[[ $(get peak_mbps_source) == 'unknown: it is measured when'* ]]
	modprobe corral_lfoc
	peak_is_within 1850 2100
	count=$(measurements)
	put plugin none
	put plugin lfoc
	is "$count" measurements
	[[ $(corralctl status) == *"peak:   $(get peak_mbps) MB/s for each socket (measured)"* ]]
}

test_one_cpu_does_not_stand_for_its_socket() {
	reload
	put cpus 1
	modprobe corral_lfoc
	peak_is_within 500 1849
	put cpus auto
	put plugin none
	put plugin lfoc
	peak_is_within 1850 2100
}

test_it_is_measured_beside_busy_tasks_unless_they_are_real_time() {
	local cpu mbps
	reload
	put cpus 4-7
	for cpu in {4..7}; do spawn "hog$cpu" taskset -c "$cpu" sh -c 'while :; do :; done'; done
	put peak_mbps measure
	peak_is_within 1850 2100
	mbps=$(get peak_mbps)
	kill "$hog6" "$hog7"
	# Otherwise Linux gives starved threads 50 ms of each second, which may be enough.
	[[ -d $FAIR_SERVER ]] || mount -t debugfs none /sys/kernel/debug
	trap 'echo 50000000 | tee $FAIR_SERVER/cpu{4,5}/runtime >/dev/null' EXIT
	echo 0 | tee $FAIR_SERVER/cpu{4,5}/runtime >/dev/null
	chrt -f -p 1 "$hog4"
	chrt -f -p 1 "$hog5"
	refused peak_mbps measure 'temporarily unavailable' 'too busy'
	is "$mbps" get peak_mbps
}

test_a_written_value_stands_until_it_is_withdrawn() {
	reload
	put peak_mbps 1234
	modprobe corral_lfoc
	refused peak_mbps 0 'out of range' 'a number from 1 to 10000000, auto or measure'
	refused peak_mbps unknown 'Invalid argument' 'auto or measure'
	is 1234 get peak_mbps
	is 1234 get peak_mbps_requested
	is set get peak_mbps_source
	put peak_mbps auto
	is auto get peak_mbps_requested
	peak_is_within 1850 2100
}

test_it_is_saved_for_this_machine_only() {
	local mbps
	reload
	put peak_mbps measure
	mbps=$(get peak_mbps)
	corralctl config --output /tmp/saved.toml
	put peak_mbps 1
	corralctl apply /tmp/saved.toml
	is "$mbps" get peak_mbps_requested
	sed -i 's/8 CPUs/80 CPUs/' /tmp/saved.toml
	[[ $(corralctl apply /tmp/saved.toml 2>&1) == *'peak_mbps is left to be measured'* ]]
	is auto get peak_mbps_requested
}

run_tests
