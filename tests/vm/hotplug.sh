#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# CPUs that come and go, on two cores of two threads with a node that has no memory and one that
# has no CPUs.
# guest: --machine odd
# seconds: 8
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh
. tests/vm/changing/lib.sh

mapfile -t PLUGINS < <(operator_plugins)

test_nodes_without_memory_or_cpus() {
	is 0,2 cat /sys/devices/system/node/has_memory
	is 0-1 cat /sys/devices/system/node/has_cpu
	put group_by numa
	is '0-1@0 2-3@1' groups
	spawn_pinned process 0-3 sleepers 2
	confine_to 0xc
	is 2-3 cpus_of_all "$process"
	set_online 2 0
	set_online 3 0
	is 0-1@0 groups
	eventually is 0-1 cpus_of_all "$process"
	set_online 3 1
	is '0-1@0 3@1' groups
	eventually is 3 cpus_of_all "$process"
}

test_smt_is_switched_off_and_on() {
	trap 'set_smt on' EXIT
	spawn_pinned process 1-3 sleepers 1
	confine_to 0xa
	is 1,3 cpus_of "$process"
	note hotplug_rescues
	set_smt off
	is '0@0 2@1' groups
	has_risen hotplug_rescues
	eventually is 1-3 cpus_of "$process"
	set_smt on
	eventually is 1,3 cpus_of "$process"
	put detach "$process"
	is 1-3 cpus_of "$process"
}

# What is left is a big CPU and a small one on different caches, then one CPU, and then none.
test_every_plugin_copes_with_what_is_left() {
	local plugin
	start_testbed big=2
	modprobe -a "${PLUGINS[@]/#/corral_}"
	start_load first 0-3 needy
	start_load second 0-3 stream
	put attach "$first"
	put attach "$second"
	spawn_pinned stranded 1,3 sleepers 1
	note failed_decisions
	set_online 1 0
	set_online 3 0
	for plugin in "${PLUGINS[@]}"; do
		put cpus auto
		put plugin "$plugin"
		put "plugins/$plugin/period_ms" 20
		await_decision "$plugin"
		put cpus 2-3
		await_decision "$plugin"
	done
	set_online 2 0
	is '' groups
	put plugin elastic
	note skipped_decisions
	eventually has_risen skipped_decisions
	is_unchanged failed_decisions
	is 0-3 cpus_of_all "$first" "$second"
}

test_with_none_of_its_cpus_online_corral_waits() {
	spawn_pinned process 0-3 sleepers 1
	spawn client test-page follow >/tmp/targets
	put cpus 3
	confine_to 0x8 2
	eventually is 2 last_line /tmp/targets
	is 3 cpus_of "$process"
	note skipped_decisions
	set_online 3 0
	eventually has_risen skipped_decisions 4
	is running get state
	is 0-3 cpus_of "$process"
	eventually is 0 last_line /tmp/targets
	set_online 3 1
	eventually is 3 cpus_of "$process"
}

test_a_cpuset_partition_isolates_cpus_and_gives_them_back() {
	partition() { echo "$1" >"$CGROUPS/isolated/cpuset.cpus.partition"; }
	spawn_pinned process 0-3 sleepers 1
	confine_to 0xc
	echo +cpuset >"$CGROUPS/cgroup.subtree_control"
	mkdir "$CGROUPS/isolated"
	trap 'partition member; rmdir "$CGROUPS/isolated"' EXIT
	echo 3 >"$CGROUPS/isolated/cpuset.cpus"
	note cpu_changes
	partition isolated
	eventually is '0-1@0 2@1' groups
	has_risen cpu_changes
	eventually is 2 cpus_of "$process"
	put plugin none
	partition member
	eventually is 0-3 get cpus
	eventually is 0-3 cpus_of "$process"
}

run_tests
