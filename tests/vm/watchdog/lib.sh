# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the tests of the watchdog share. They run on four CPUs.
# shellcheck disable=SC2154 # spawn sets variables by name.
. tests/vm/lib.sh

# The rogue runs, and has moved a sleeper from its own 1-3 to CPU 3.
start_rogue() {
	[[ -n ${sleeper:-} ]] || spawn_attached sleeper taskset -c 1-3 sleep 1000
	modprobe corral_test_rogue
	put plugins/test_rogue/site none
	put plugin test_rogue
	eventually is 3 cpus_of "$sleeper"
}

# provoke SITE FAULT [MS]
provoke() {
	put plugins/test_rogue/fault "$2"
	put plugins/test_rogue/ms "${3:-1}"
	put plugins/test_rogue/site "$1"
	[[ $1 == decide || $1 == report ]] || await_decision test_rogue
}

# ejected_because REASON
ejected_because() {
	eventually is failed get state
	is "test_rogue: ejected: $1" get last_exit
	is none get plugin
	is 1-3 cpus_of "$sleeper"
}

# Another plugin can be loaded, places the sleeper, and lets go of it when it is unloaded.
another_plugin_runs() {
	confine_to 0x4
	is running get state
	is 2 cpus_of "$sleeper"
	rmmod corral_test_chaos
	is 1-3 cpus_of "$sleeper"
}

rogue_thread() { pgrep '^corral/test_ro'; }
