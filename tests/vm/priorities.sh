#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# corral_elastic goes by the quotas, weights, classes and nice values that Linux has.
# guest: --machine quad
# seconds: 5
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh

# Gives the cgroups /test/NAME... the CPU controller until the test ends.
cpu_cgroups() {
	local name
	for name; do cgroup "$name"; done
	enable_controller cpu
}
set_cpu() { echo "$2" >"$CGROUPS/test/$1"; }
reserves() { eventually is "$1" get plugins/elastic/stats/reserved_cpus; }

test_nothing_is_reserved_for_less_important_or_throttled_work() {
	modprobe corral_elastic
	cpu_cgroups service
	borrower job
	spawn_attached service test-tasks spinners 1
	move "$service" service
	local file unusual usual
	while IFS=: read -r file unusual usual; do
		reserves 1
		set_cpu "$file" "$unusual"
		reserves 0
		set_cpu "$file" "$usual"
	done <<-END
		service/cpu.max:50000 100000:max
		cpu.max:5000 10000:max
		cpu.weight:50:100
		service/cpu.idle:1:0
	END
	reserves 1
	renice -n 5 "$service"
	reserves 0
	renice -n 0 "$service"
	reserves 1
	chrt --idle -p 0 "$service"
	reserves 0
	eventually is 4 target job
}

test_a_quota_on_an_ancestor_bounds_a_loan() {
	modprobe corral_elastic
	cpu_cgroups job
	borrower job
	move "$job" job
	eventually is 4 target job
	set_cpu cpu.max '150000 100000'
	eventually is 2 target job
}

test_borrowers_divide_by_weight() {
	modprobe corral_elastic
	cpu_cgroups high low
	set_cpu high/cpu.weight 300
	spawn high corralctl run -- omp-phases dynamic...
	move "$high" high
	borrower low
	move "$low" low
	eventually is 1 target low
	set_cpu high/cpu.weight 100
	eventually is 2 target low
}

test_load_that_is_not_attached_is_left_its_cores() {
	modprobe corral_elastic
	borrower job
	spawn hog taskset -c 0 test-tasks spinners 1
	eventually is 1-3 cpus_of "$job"
	renice -n 19 "$hog"
	eventually is 0-3 cpus_of "$job"
	put plugins/elastic/max_threads 3
	eventually is 1-3 cpus_of "$job"
}

run_tests
