# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The tasks of the soak, on four CPUs, and the affinity that each must end with.
# shellcheck disable=SC2154 # spawn sets variables by name.

# All have CPU 0, which stays online, so Linux itself never has a reason to change them.
PINS=('0-1' '0,2' '0,2-3')

# start_in VARIABLE CGROUP COMMAND...
start_in() {
	cgroup "$2"
	# shellcheck disable=SC2016 # For the inner shell.
	spawn "$1" bash -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$CGROUPS/test/$2" "${@:3}"
}

# The cgroup of a witness names its own affinity. One of them keeps forking.
start_witnesses() {
	local pin witness
	for pin in "${PINS[@]}"; do
		start_in witness "pin-$pin" taskset -c "$pin" test-tasks sleepers 3
		witnesses+=("$witness")
	done
	start_in witness "pin-$pin" taskset -c "$pin" bash -c 'while :; do sleep 3 & sleep 1; done'
	witnesses+=("$witness")
	eventually is 3 threads_of "${witnesses[2]}"
	eventually all_have_their_own_affinity
}

witnesses_are_alive() {
	local witness
	for witness in "${witnesses[@]}"; do is_alive "$witness" || fail "witness $witness has died"; done
}

# stress-ng refuses to exec as root. The affinity stressor is apart, since its masks are its own.
start_stress() {
	local stress=(setpriv --reuid=65534 --regid=65534 --clear-groups nice -n 19
		stress-ng --temp-path /tmp --timeout 0 --metrics-brief)
	start_in stressor stress "${stress[@]}" --fork 1 --clone 1 --clone-max 8 --exec 1 \
		--exec-max 2 --futex 1 --switch 1 &>/tmp/stress.log
	start_in repinner restless "${stress[@]}" --affinity 1 --affinity-sleep 200000000 &>/tmp/restless.log
	# At nice 19, beside the other tasks, stress-ng can take a whole round to start its workers.
	eventually has_processes stress 6
	eventually has_processes restless 2
}

# has_processes CGROUP COUNT: at least that many.
has_processes() { (($(wc -l <"$CGROUPS/test/$1/cgroup.procs") >= $2)); }

# Emulated, a task that loops over a system call is next to never seen in user mode. That holds up
# the grace period for which ftrace waits, so every task is made to sleep now and then.
keep_pausing() {
	while :; do
		echo 1 >"$CGROUPS/test/cgroup.freeze"
		nap 0.5
		echo 0 >"$CGROUPS/test/cgroup.freeze"
		nap 1.5
	done
}

# set_frozen 1|0: the emulator gives a busy CPU as much time as any other, so the test's own work
# is several times quicker with the tasks frozen. This is independent of `keep_pausing`.
set_frozen() {
	local file
	for file in "$CGROUPS"/test/*/cgroup.freeze; do echo "$1" >"$file"; done
}

# Every stressor was still running, and has done some work.
stop_stress() {
	local name
	kill -INT "$stressor" "$repinner"
	wait "$stressor" "$repinner" || true
	cat /tmp/{stress,restless}.log
	for name in fork clone exec affinity futex switch; do
		grep -qE "\] $name +[1-9]" /tmp/{stress,restless}.log || fail "$name did no work"
	done
}

start_modelled_programs() {
	corral-testbed profiles samples/profiles/synthetic.csv
	start_in needy needy corral-testbed run --repeat cache_cliff >/dev/null
	start_in stream stream corral-testbed run --repeat stream_copy >/dev/null
	start_in stealer stealer nice -n 19 steal-forks restless
	start_in announcer announcer nice -n 19 beacon-kernels gemm 400 1000000
}

stop_modelled_programs() {
	is_alive "$stealer" || fail "the work-stealing program has failed"
	kill "$needy" "$stream" "$stealer" "$announcer"
	wait "$needy" "$stream" "$stealer" "$announcer" || true
}

# Of every live user thread on the machine, whether or not it was ever attached. Kernel threads
# and those that have exited have no memory.
all_have_their_own_affinity() {
	local found
	found=$(grep -sHE '^(0:|Name|VmSize|Cpus_allowed_list):' \
		/proc/[0-9]*/task/*/{cgroup,status}) || true
	awk -F '[/:\t]+' '
		/cgroup:0::/ { group[$5] = $NF }
		/Name:/ { name[$5] = $NF }
		/VmSize:/ { is_live[$5] }
		/Cpus_allowed_list:/ && $5 in group && $5 in is_live && group[$5] != "restless" {
			own = group[$5] ~ /^pin-/ ? substr(group[$5], 5) : "0-3"
			pinned += own != "0-3"
			if ($NF != own && ++stranded)
				print name[$5] " " $5 " of /" group[$5] " has " $NF ", not " own
		}
		END { exit stranded || pinned < 10 }
	' <<<"$found" >&2
}
