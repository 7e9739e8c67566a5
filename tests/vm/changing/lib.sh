# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the tests of a changing machine source, after tests/vm/lib.sh.

# spawn_pinned VARIABLE CPUS KIND THREADS: test-tasks with that affinity, attached once it has it.
spawn_pinned() {
	spawn "$1" taskset -c "$2" test-tasks "$3" "$4"
	eventually is test-tasks name_of "${!1}"
	eventually is "$4" threads_of "${!1}"
	put attach "${!1}"
}

# keeps_to MASK PID: no thread of it may run on a CPU outside a bit mask.
keeps_to() {
	local task
	for task in "/proc/$2"/task/*; do
		[[ $(<"$task/status") =~ Cpus_allowed:.([0-9a-f]+) ]] || return
		((0x${BASH_REMATCH[1]} & ~$1)) || continue
		echo "$task has the mask ${BASH_REMATCH[1]}, which is not within $1" >&2
		return 1
	done
}

# Each group as `CPUS@NODE`.
groups() {
	local group all=()
	for group in "$SYS"/groups/*/; do
		[[ ! -d $group ]] || all+=("$(<"$group/cpus")@$(<"$group/node")")
	done
	echo "${all[*]}"
}

set_smt() { echo "$1" >/sys/devices/system/cpu/smt/control; }

# start_masked VARIABLE CPUS: a modelled load, to which test_meter gives the mask 3.
start_masked() {
	start_load "$1" "$2" needy
	put attach "${!1}"
	modprobe corral_test_meter
	put plugins/test_meter/mask 3
	eventually is 3 mask_of "${!1}"
}
