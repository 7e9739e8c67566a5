# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Chooses how the loaded machine's CPUs run, by `timing`:
#   parallel    on a host thread each, under KVM if there is one
#   emulated    the same without KVM
#   real-cores  under KVM, on a core of the host each
#   lockstep    in turns, each at a fixed number of instructions a second
#   icount      in turns, on a clock that counts the instructions of all
# shellcheck disable=SC2154

# In lockstep an instruction takes 2^2 ns, and a round of turns 10,000 times that.
LOCKSTEP=shift=2,sleep=off,turn=10000

# Some hosts offer a /dev/kvm with no hardware behind it, which cannot boot a stock kernel.
kvm_is_usable() { grep -qwE 'vmx|svm' /proc/cpuinfo && (: <>/dev/kvm) 2>/dev/null; }

uses_kvm() { [[ $timing =~ ^(parallel|real-cores)$ ]] && kvm_is_usable; }

# With a thread for each CPU, the emulator can abort while a suspend remaps PCI devices. It can also
# miss a change to code that another CPU is running, which a soak patches often enough to hit.
emulator_threads() {
	if [[ $timing =~ ^(lockstep|icount)$ || $machine == odd || ${kernel:-} == kasan ]]; then
		echo single
	else
		echo multi
	fi
}

# Prints one option or value a line.
cpu_options() {
	local model
	if uses_kvm; then
		# With no PMU of its own, the guest can be given a modelled one.
		model=host,pmu=off
		! grep -qw topoext /proc/cpuinfo || model+=,topoext=on
		printf '%s\n' -accel kvm -cpu "$model"
		return
	fi
	# A fifth level of page tables only slows the emulator down.
	model=max,la57=off
	# The emulator can describe sibling threads only in Intel's terms.
	((threads == 1)) || model+=,vendor=GenuineIntel
	# These features make programs copy memory with `rep movsb`, where each byte is an instruction.
	model+=,erms=off,fsrm=off,fzrm=off,fsrs=off,fsrc=off
	printf '%s\n' -accel "tcg,thread=$(emulator_threads)" -cpu "$model"
	case $timing in
	icount) printf '%s\n' -icount shift=0,sleep=off ;;
	lockstep)
		printf '%s\n' -icount \
			"$LOCKSTEP,caches=$caches,sibling-speed=$sibling_speed,speeds=$(IFS=: && echo "${speeds[*]}")"
		;;
	*) return ;;
	esac
	# A device then serves a request at once, in the CPU's thread, and so in no time.
	printf '%s\n' -global virtio-9p-pci.ioeventfd=off
	# A guest that sees the same random numbers and date makes the same choices in each run. The date is
	# later than any of the host's files. A suspended guest's clock stands, so `odd` wakes by the host's.
	printf '%s\n' -seed 1
	[[ $machine == odd ]] || printf '%s\n' -rtc base=2037-01-01,clock=vm
}
