# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Chooses between KVM and the emulator, by `emulate`, `icount` and the loaded machine.
# shellcheck disable=SC2154

# Some hosts offer a /dev/kvm with no hardware behind it, which cannot boot a stock kernel.
kvm_is_usable() { grep -qwE 'vmx|svm' /proc/cpuinfo && (: <>/dev/kvm) 2>/dev/null; }

# Prints one option or value a line.
cpu_options() {
	local model
	if ((!emulate)) && kvm_is_usable; then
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
	if ((icount)); then
		printf '%s\n' -accel tcg -icount shift=0,sleep=off -cpu "$model"
	else
		printf '%s\n' -accel "tcg,thread=$(emulator_threads)" -cpu "$model"
	fi
}
