# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Gives each CPU of the loaded machine a CPU of the host that is of the same kind.
# shellcheck disable=SC2154

# expand_cpu_list LIST: prints the CPUs of a list such as 0-3,8, one a line.
expand_cpu_list() {
	local range
	for range in ${1//,/ }; do
		seq "${range%-*}" "${range#*-}"
	done
}

# host_cores DEVICES LIST: for each core among those CPUs, prints its threads that are in the list.
host_cores() {
	local cpu listed siblings_file
	listed=$(expand_cpu_list "$2")
	for cpu in $listed; do
		siblings_file=$1/system/cpu/cpu$cpu/topology/thread_siblings_list
		# An offline CPU has no topology.
		[[ -e $siblings_file ]] || continue
		expand_cpu_list "$(<"$siblings_file")" | grep -xF "$listed" | xargs
	done | sort -nu
}

# choose_host_cpus DEVICES ALLOWED: sets host_cpus. DEVICES is /sys/devices, and ALLOWED a CPU list.
choose_host_cpus() {
	local cpu core kind small_cpus='' big=() small=() siblings
	[[ ! -e $1/cpu_atom/cpus ]] || small_cpus=$(expand_cpu_list "$(<"$1/cpu_atom/cpus")")
	while read -ra siblings; do
		((${#siblings[@]} >= threads)) || continue
		core=${siblings[*]:0:threads}
		if grep -qx "${siblings[0]}" <<<"$small_cpus"; then small+=("$core"); else big+=("$core"); fi
	done < <(host_cores "$1" "$2")

	host_cpus=()
	for ((cpu = 0; cpu < cpus; cpu += threads)); do
		if ((${speeds[cpu]:-0} < ${speeds[0]:-0})); then
			kind=small core=${small[0]:-} small=("${small[@]:1}")
		else
			kind=full-size core=${big[0]:-} big=("${big[@]:1}")
		fi
		[[ -n $core ]] || die_with_status "$NO_REAL_CORES" "this host has too few $kind cores for machine $machine," \
			"which has $((cpus / threads)) cores and $cpus CPUs"
		read -ra siblings <<<"$core"
		host_cpus+=("${siblings[@]}")
	done
}

# Sets host_cpus from this host, or ends the script with the reason why it cannot.
require_real_cores() {
	kvm_is_usable || die_with_status "$NO_REAL_CORES" "real cores need KVM: a CPU with VMX or SVM, and access to /dev/kvm"
	choose_host_cpus /sys/devices "$(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status)"
}

# pin_cpus QEMU_PID: waits for the thread of each of the guest's CPUs, and pins it.
pin_cpus() {
	local task pinned=0
	while ((pinned < cpus)) && kill -0 "$1" 2>/dev/null; do
		sleep 0.05
		pinned=0
		for task in "/proc/$1/task"/*; do
			[[ $(cat "$task/comm" 2>/dev/null) =~ ^CPU\ ([0-9]+)/ ]] || continue
			taskset --cpu-list --pid "${host_cpus[BASH_REMATCH[1]]}" "${task##*/}" >/dev/null
			pinned=$((pinned + 1))
		done
	done
}
