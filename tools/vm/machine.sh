# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Turns a line of the `machines` table into QEMU's options.

MEMORY_MB=2048
pcie_ports=0

machine_names() { sed -n 's/^\([a-z0-9]*\)\t.*/\1/p' "${checkout:?}/tools/vm/machines" | xargs; }

# load_machine NAME: sets sockets, cores, threads, cpus, own_timing, caches, sibling_speed and speeds.
# shellcheck disable=SC2034 # For the scripts that source this.
load_machine() {
	local name rest
	while read -r name sockets cores threads own_timing sibling_speed rest; do
		[[ $name == "$1" && $name != '#' ]] || continue
		if [[ $cores == host ]]; then
			cores=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
			cores=$((cores < 2 ? 2 : cores > 8 ? 8 : cores))
		fi
		cpus=$((sockets * cores * threads))
		: "${own_timing:=parallel}" "${sibling_speed:=100}"
		caches=off
		[[ $own_timing != *+caches ]] || own_timing=${own_timing%+*} caches=on
		read -ra speeds <<<"$rest"
		return
	done <"$checkout/tools/vm/machines"
	die_with_status "$RUNNER_FAILED" "there is no machine '$1'; choose from: $(machine_names)"
}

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
