#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The cache plugins and `corralctl profile` in the closed loop, over the testbed.
# guest: --machine numa
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

start_synthetic() {
	modprobe corral_testbed
	corral-testbed profiles samples/profiles/synthetic.csv
}

# start_on VARIABLE CPU PROGRAM: it starts there, attached, and is then free to move.
start_on() {
	start_load "$@"
	eventually is_running "${!1}"
	taskset -pc 0-7 "${!1}" >/dev/null
	put attach "${!1}"
}

is_running() { [[ -n $(standing "$1") ]]; }
socket_of() {
	local stat
	read -ra stat <"/proc/$1/stat"
	echo $((stat[38] / 4))
}
are_apart() { [[ $(socket_of "$1") != "$(socket_of "$2")" ]]; }

# is_shielded PID FROM: on one cache, the first has most of the ways and the second none of them.
is_shielded() {
	local mask ways other
	read -r mask ways _ <<<"$(standing "$1")"
	read -r other _ <<<"$(standing "$2")"
	[[ -n $mask && -n $other ]] && ((${ways%.*} >= 7 && (0x$mask & 0x$other) == 0))
}

test_lfoc_confines_a_stream_beside_elastic() {
	start_synthetic
	modprobe -a corral_elastic corral_lfoc
	is 'elastic lfoc' get plugin
	start_load needy 0 cache_cliff
	# It turns into a stream after a few seconds.
	start_load hog 1 light_compute:15000000000 stream_copy
	put attach "$needy"
	put attach "$hog"
	eventually at_least 3 plugins/lfoc/stats/samplings
	eventually is_shielded "$needy" "$hog"
	rmmod corral_lfoc
	is 1 shown pristine
}

# separates PLUGIN: two programs that each want most of a cache end up on one each.
separates() {
	start_synthetic
	start_on first 0 cache_chase
	start_on second 1 cache_chase
	start_load pinned 2 stream_copy
	put attach "$pinned"
	modprobe "corral_$1"
	eventually are_apart "$first" "$second"
	eventually is_confined "$first"
	is 2 cpus_of "$pinned"
	is 0 shown msr_refused
	rmmod "corral_$1"
	is 0-7 cpus_of_all "$first" "$second"
	is 1 shown pristine
}
is_confined() { [[ $(cpus_of "$1") != 0-7 ]]; }

test_dc_separates_rivals() { separates dc; }
test_fair_separates_rivals() { separates fair; }

test_dino_spreads_misses_beside_lfoc() {
	start_synthetic
	start_on first 0 stream_copy
	start_on second 1 stream_scan
	modprobe -a corral_dino corral_lfoc
	is 'dino lfoc' get plugin
	eventually is_confined "$first"
	eventually are_apart "$first" "$second"
	eventually at_least 2 plugins/lfoc/stats/samplings
}

# Starting the program dilutes the ends of its curve, and more so on a busy host.
measures_a_rising_curve() {
	local ipc
	rm -f "$1"
	corralctl profile -o "$1" --name 'a, b' -- corral-testbed run needy -i 1500000000 || return
	mapfile -t ipc < <(awk -F, 'NR > 1 { print int($4 * 1000) }' "$1")
	((${#ipc[@]} == 4 && ipc[0] < 800 && ipc[0] < ipc[1] && ipc[1] < ipc[2] && ipc[3] > 1300))
}

test_profile_measures_each_size() {
	local file=/tmp/profiles.csv
	rm -f "$file"
	complains 'it needs counters' corralctl profile -o "$file" -- true
	start_testbed seed=1
	modprobe corral_lfoc
	complains 'only root' as_nobody corralctl profile -- true
	complains 'nothing was written' corralctl profile -o "$file" -- false
	complains 'cannot write' corralctl profile -o /missing/file -- false
	[[ ! -e $file ]]

	eventually measures_a_rising_curve "$file"
	is lfoc get plugin
	[[ ! -d /sys/module/corral_profiler ]]
	complains 'already' corralctl profile -o "$file" --name 'a, b' -- false
	corralctl sim --profiles "$file" --workloads <(echo '"a, b","a, b"') --policy equal

	cp "$file" "$file.before"
	spawn profile corralctl profile -o "$file" -- sleep 100
	eventually pgrep -P "$profile" -x sleep
	kill "$profile"
	wait "$profile" && fail 'it was not interrupted'
	is lfoc get plugin
	cmp "$file" "$file.before"
}

run_tests
