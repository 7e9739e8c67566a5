# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the tests that load corral_testbed source, after tests/vm/lib.sh.

BED=/sys/kernel/corral_testbed

# A cache of 4 ways at 2 GHz. Two of `needy` split it evenly, which halves the speed of each.
start_testbed() {
	modprobe corral_testbed ways=4 way_kb=1000 noise=0 "$@"
	define_profiles
}

define_profiles() {
	tell profile 'needy 0.5,10,1000 1,10,1000 1.5,10,1000 2,10,1000'
	tell profile 'stream 1,40,4000'
}

tell() { echo "$2" >"$BED/$1"; }
shown() { echo "$(<"$BED/$1")"; }
rdmsr() { tell msr "$1 $2" && shown msr_value; }

# between LEAST MOST FOUND
between() { (($1 <= $3 && $3 <= $2)) || ! echo "$3 is not between $1 and $2" >&2; }

# near WANTED FOUND: within a tenth.
near() { ((10 * $2 >= 9 * $1 && 10 * $2 <= 11 * $1)) || ! echo "$2 is not near $1" >&2; }

# What the model gives a thread: its mask, ways, slowdown and MB/s.
standing() { read_standing "$1" && echo "$REPLY"; }

# The same in REPLY. It fails unless the thread is on a CPU.
read_standing() {
	local lines line
	mapfile -t lines <$BED/running
	for line in "${lines[@]}"; do
		[[ $line != "$1 "* ]] || { REPLY=${line#* * * } && return; }
	done
	return 1
}

mask_of() { read_standing "$1" && echo "${REPLY%% *}"; }

# Waits for samples of test_meter that were begun after this call.
await_samples() {
	local tag=$((($(<"$SYS/plugins/test_meter/tag") + 1) % 1000))
	put plugins/test_meter/tag "$tag"
	eventually is "$tag" get plugins/test_meter/stats/tag
}

# start_load VARIABLE CPUS ARGUMENT...
start_load() { spawn "$1" taskset -c "$2" corral-testbed run --repeat "${@:3}" >/dev/null; }

# rejects FILE VALUE REASON
rejects() {
	! tell "$1" "$2" 2>/dev/null || fail "$1 took '$2'"
	[[ $(<$BED/last_error) == "$1: "*"$3"* ]] || fail "'$2' gave '$(<$BED/last_error)'"
}
