# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Turns a line of the `machines` table into QEMU's options and the host's throttles.

PERIOD_US=2000
MEMORY_MB=2048
pcie_ports=0

machine_names() { sed -n 's/^\([a-z0-9]*\)\t.*/\1/p' "${checkout:?}/tools/vm/machines" | xargs; }

# load_machine NAME: sets sockets, cores, threads, cpus and budgets, which may be empty.
load_machine() {
	local name rest
	while read -r name sockets cores threads rest; do
		[[ $name == "$1" && $name != '#' ]] || continue
		if [[ $cores == host ]]; then
			cores=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
			cores=$((cores < 2 ? 2 : cores > 8 ? 8 : cores))
		fi
		cpus=$((sockets * cores * threads))
		read -ra budgets <<<"${rest#-}"
		return
	done <"$checkout/tools/vm/machines"
	fail "$RUNNER_FAILED" "there is no machine '$1'; choose from: $(machine_names)"
}

# With a thread for each CPU, the emulator can abort while a suspend remaps PCI devices. It can also
# miss a change to code that another CPU is running, which a soak patches often enough to hit.
emulator_threads() { if [[ ${machine:?} == odd || ${kernel:-} == kasan ]]; then echo single; else echo multi; fi; }

# The next three print one option or value a line.
odd_options() {
	local node size=$((cpus / sockets))
	printf '%s\n' -machine q35
	for node in 0 2; do
		printf '%s\n' -object "memory-backend-ram,id=ram$node,size=$((MEMORY_MB / 2))M"
	done
	printf '%s\n' -numa "node,memdev=ram0,cpus=0-$((size - 1))" \
		-numa "node,cpus=$size-$((cpus - 1))" -numa node,memdev=ram2
}

topology_options() {
	local node size=$((cpus / sockets))
	printf '%s\n' -m "$MEMORY_MB" -smp "$cpus,sockets=$sockets,cores=$cores,threads=$threads"
	[[ ${machine:?} != odd ]] || { odd_options && return; }
	((sockets > 1)) || return 0
	for ((node = 0; node < sockets; node++)); do
		printf '%s\n' -object "memory-backend-ram,id=ram$node,size=$((MEMORY_MB / sockets))M" \
			-numa "node,memdev=ram$node,cpus=$((node * size))-$((node * size + size - 1))"
	done
}

# share_options TAG FOLDER [OPTIONS]
share_options() {
	local folder="path=${2//,/,,},security_model=none,multidevs=remap${3:+,$3}"
	[[ $machine == odd ]] || { printf '%s\n' -virtfs "local,mount_tag=$1,$folder" && return; }
	# 9p does not survive the reset of its device, which only a PCIe one is spared in a suspend.
	printf '%s\n' -fsdev "local,id=$1,$folder" \
		-device "pcie-root-port,id=$1-port,chassis=$((++pcie_ports)),hotplug=off" \
		-device "virtio-9p-pci,fsdev=$1,mount_tag=$1,bus=$1-port,x-pcie-pm-no-soft-reset=on"
}

# reserve MICROSECONDS CHRT_ARGUMENT...
reserve() {
	chrt --deadline --reset-on-fork --sched-runtime "${1}000" --sched-period "${PERIOD_US}000" "${@:2}"
}

# Asked before anything is built, so that a caller can choose another machine at once.
check_throttling() {
	((${#budgets[@]} == 0)) || reserve "${budgets[0]}" 0 true 2>/dev/null ||
		fail "$CANNOT_THROTTLE" "machine $1 throttles its CPUs with SCHED_DEADLINE, which this" \
			"host refuses: it takes real root and an affinity that spans all CPUs"
}

# throttle PID: gives each of QEMU's CPU threads its reservation.
throttle() {
	local task found=0
	for task in "/proc/$1/task"/*; do
		[[ $(cat "$task/comm" 2>/dev/null) =~ ^CPU\ ([0-9]+)/ ]] || continue
		reserve "${budgets[BASH_REMATCH[1]]:-${budgets[0]}}" --pid 0 "${task##*/}" ||
			fail "$CANNOT_THROTTLE" "the host has too little CPU time left to reserve;" \
				"is another throttled guest running?"
		found=$((found + 1))
	done
	((found == cpus)) || fail "$RUNNER_FAILED" "found $found of QEMU's $cpus CPU threads"
}
