#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The cache plugins and `corralctl profile` in the closed loop, over the testbed.
# Only the stock kernel has NUMA balancing, without which no program is moved to another node.
# guest: --kernel stock --machine numa
# seconds: 13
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
	eventually read_standing "${!1}"
	taskset -pc 0-7 "${!1}" >/dev/null
	put attach "${!1}"
}

socket_of() {
	local stat
	read -ra stat <"/proc/$1/stat"
	echo $((stat[38] / 4))
}
are_apart() { [[ $(socket_of "$1") != "$(socket_of "$2")" ]]; }

# is_shielded PID FROM: on one cache, the first has most of the ways and the second none of them.
is_shielded() {
	local mask ways
	read_standing "$1" && read -r mask ways _ <<<"$REPLY" && read_standing "$2" || return
	((${ways%.*} >= 7 && (0x$mask & 0x${REPLY%% *}) == 0))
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
is_confined() { read_cpus "$1" && [[ $REPLY != 0-7 ]]; }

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

test_profile_measures_each_size() {
	local file=/tmp/profiles.csv ipc
	rm -f "$file"
	complains 'it needs counters' corralctl profile -o "$file" -- true
	start_testbed seed=1
	modprobe corral_lfoc
	complains 'only root' as_nobody corralctl profile -- true
	complains 'nothing was written' corralctl profile -o "$file" -- false
	complains 'cannot write' corralctl profile -o /missing/file -- false
	[[ ! -e $file ]]

	corralctl profile -o "$file" --name 'a, b' -- corral-testbed run needy -i 1500000000
	cat "$file"
	mapfile -t ipc < <(awk -F, 'NR > 1 { print int($4 * 1000) }' "$file")
	# Starting the program dilutes the ends of its curve.
	((${#ipc[@]} == 4 && ipc[0] < 800 && ipc[0] < ipc[1] && ipc[1] < ipc[2] && ipc[3] > 1300))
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
