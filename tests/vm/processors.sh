#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# What starts on particular processors, and what is refused. The tests of dumps take hwloc's
# tests/hwloc/x86/*.tar.bz2 from CPUID_DUMPS, and are skipped without them.
# guest: --machine numa
# seconds: 40
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh
. tests/vm/testbed/meter.sh

CPUID_DUMPS=../shared/data/cpuid
# CPUID's signatures, from the family, model and stepping.
SKYLAKE=0x50654 CASCADE_LAKE=0x50657 ICE_LAKE=0x606a6
ZEN_1=0x800f11 ZEN_2=0x830f10 ZEN_3=0xa00f11 ZEN_4=0xa10f11 ZEN_5=0xb00f21
NO_MASKS='it needs cache_allocation, but the processor has no L3 cache allocation'
NO_MISSES='it needs cache_misses, but the processor has no event for L3 misses'
ERRATUM='Linux turns it off for an erratum'

# start_dump NAME [TESTBED PARAMETER...]
start_dump() {
	local dump=$CPUID_DUMPS/$1.tar.bz2
	[[ -f $dump ]] || skip "$dump is absent"
	corral-testbed processor "$dump" noise=0 "${@:2}"
	define_profiles
}

# Unloads the testbed and the plugins, so that a test can go on with another processor.
stop_testbed() {
	local modules=(/sys/module/corral_*) names
	names=${modules[*]##*/}
	[[ -z ${load:-} ]] || { kill "$load" && wait "$load"; } || true
	load=
	# shellcheck disable=SC2086 # It is a list.
	[[ $names == corral_testbed ]] || rmmod ${names/corral_testbed/}
	eventually rmmod corral_testbed
}

# The features that are available.
features() {
	local file names=()
	for file in "$SYS"/features/*; do
		[[ $(<"$file") != modelled ]] || names+=("${file##*/}")
	done
	echo "${names[*]}"
}

lacks() { [[ $(get "features/$1") == "unavailable: "*"$2"* ]] || fail "$1 is $(get "features/$1")"; }

# start PLUGIN...: each of them starts and decides.
start() {
	local plugin
	for plugin; do
		modprobe "corral_$plugin"
		is "$plugin" get plugin
		eventually at_least 1 "plugins/$plugin/stats/decisions"
		put plugin none
		rmmod "corral_$plugin"
	done
}

# are_refused REASON PLUGIN...
are_refused() {
	local plugin
	for plugin in "${@:2}"; do
		modprobe "corral_$plugin"
		refused plugin "$plugin" 'No such device' "$1"
		rmmod "corral_$plugin"
	done
}

# hsp_estimates_by ESTIMATOR REPORT
hsp_estimates_by() {
	modprobe corral_hsp
	put plugins/hsp/estimator "$1"
	eventually is "$2" get plugins/hsp/stats/estimator
	rmmod corral_hsp
}

# stream_is_controlled CPU WAY_KB: a stream there gets its mask and its cap, and its misses, traffic
# and occupancy are seen. Its misses alone would be taken for 5,120 MB/s.
stream_is_controlled() {
	modprobe corral_test_meter
	start_managed load "$1" stream
	ask mask 3
	eventually is 3 mask_of "$load"
	await_samples
	seen_near 40000 milli_mpkc
	eventually seen_near $(($2 * 2048)) occupancy_bytes
	bandwidth_settles_near 4000
	[[ $(get features/bandwidth_allocation) != modelled ]] || {
		ask cap_mbps 2000
		eventually got_mbps 2000 "$load"
	}
	put plugin none
	is 1 shown pristine
	is 0 shown msr_refused
}

has_ways_of() {
	modprobe corral_test_meter
	eventually is "$1" seen way_kb
}

# cpuid_of VENDOR SIGNATURE L3_KB: a CPU with 16 ways and masks, and with little else.
cpuid_of() {
	local vendor
	printf -v vendor %02x "'${1:3:1}" "'${1:2:1}" "'${1:1:1}" "'${1:0:1}"
	echo "1 0 0 0 0 => 10 $vendor 0 0"
	echo "1 1 0 0 0 => ${2#0x} 0 0 0"
	echo "5 7 0 0 0 => 0 8000 0 0"
	echo "5 10 0 0 0 => 0 2 0 0"
	echo "5 10 0 1 0 => f 0 0 f"
	echo "1 80000000 0 0 0 => 80000020 0 0 0"
	printf '5 8000001d 0 0 0 => 63 3c0003f %x 0\n' $(($3 - 1))
}

test_each_cache_has_its_own_size() {
	mkdir -p /tmp/stacked
	cpuid_of AuthenticAMD $ZEN_4 $((32 << 10)) >/tmp/stacked/pu0
	cpuid_of AuthenticAMD $ZEN_4 $((96 << 10)) >/tmp/stacked/pu1
	corral-testbed processor /tmp/stacked
	has_ways_of '6144;2048;'
	complains 'cannot load' corral-testbed processor /tmp/stacked
	rejects cpuid '0 0,0,0,0,0,0' 'has its leaves already'
	rejects cpuid '0 0,0' 'write CPU'
	complains 'no archive' corral-testbed processor /tmp/stacked/pu0
}

test_plugins_that_need_misses_are_refused_without_them() {
	start_testbed amd=1 signature=$ZEN_1
	is modelled get features/counters
	are_refused "$NO_MISSES" dino
	start beacon
	stop_testbed

	mkdir -p /tmp/hygon
	cpuid_of HygonGenuine 0x900f02 8192 >/tmp/hygon/pu0
	corral-testbed processor /tmp/hygon
	is 'cache_allocation counters' features
	are_refused "$NO_MISSES" lfoc
}

sensed() { get "plugins/test_sensors/stats/$1"; }
has_sensed() { near "$1" "$(sensed "$2")"; }

# With 6 counters, of which the load keeps one, the nine events have to take turns.
test_amds_counts_include_prefetches_and_take_turns() {
	local zen
	for zen in $ZEN_2 $ZEN_3 $ZEN_4 $ZEN_5; do
		start_testbed amd=1 signature="$zen" counters=6
		start_managed load 1 stream
		modprobe corral_test_sensors
		put plugins/test_sensors/period_ms 50
		put plugins/test_sensors/events all
		eventually has_sensed 40 misses
		await_decisions 5 test_sensors
		has_sensed 40 misses
		has_sensed 50 references
		if ((zen >= ZEN_4)); then
			has_sensed 500 backend_stalls
			is 0 sensed incomplete_samples
		else
			is 111111011 sensed counted
		fi
		stop_testbed
	done
}

test_sub_numa_nodes_each_have_their_monitors() {
	start_testbed signature=$ICE_LAKE snc=2 monitor_unit=20480
	has_ways_of '500;500;'
	stream_is_controlled 5 500
	# A program that spans the nodes has the sum of theirs.
	put plugin test_meter
	kill "$load"
	start_managed load 4,5 stream --threads 2
	ask cap_mbps 0
	bandwidth_settles_near 8000
	stop_testbed

	start_testbed signature=$ICE_LAKE snc=2 snc_sharing=0
	lacks cache_monitoring CONFIG_X86_CPU_RESCTRL
	stop_testbed
	start_testbed signature=$CASCADE_LAKE snc=2
	lacks bandwidth_monitoring 'its L3 spans NUMA nodes'
}

test_what_linux_turns_off_stays_off() {
	start_meter signature=$SKYLAKE
	is 'cache_misses counters' features
	start_managed load 1 stream
	ask mask 3
	bandwidth_settles_near 5120
	is 0 shown msr_writes
	tell cmdline 'rdt=l3cat,!mba,mbmtotal'
	is 'bandwidth_monitoring cache_allocation cache_misses counters' features
	eventually is 3 mask_of "$load"
}

rmid_of() { echo $(($(rdmsr "$1" 0xc8f) & 0xffffffff)); }
has_rmid_above() { (($(rmid_of "$2") > $1)); }

# With 56 RMIDs, those above 47 count an eighth too little.
test_traffic_of_high_rmids_is_corrected() {
	local others=() index
	start_meter signature=$CASCADE_LAKE rmids=56
	for ((index = 0; index < 47; index++)); do
		while :; do nap 0.2; done &
		others+=($!)
		put attach $!
	done
	eventually is 47 seen monitored
	start_managed load 1 stream
	eventually has_rmid_above 47 1
	kill "${others[@]}"
	eventually is 1 seen monitored
	bandwidth_settles_near 4000
}

test_assignable_counters_leave_traffic_to_an_estimate() {
	start_meter amd=1 signature=$ZEN_5 abmc=2
	lacks bandwidth_monitoring 'rdt=!abmc'
	start_managed load 1 stream
	bandwidth_settles_near 5120
	eventually seen_near 4096000 occupancy_bytes
}

test_dump_of_zen_1() {
	start_dump AMD-17h-Zen-2xEpyc-7451
	is counters features
	are_refused "$NO_MASKS" lfoc dc fair
	are_refused "$NO_MISSES" dino
	hsp_estimates_by sample 'none: every core is big'
}

test_dump_of_zen_4() {
	start_dump AMD-19h-Zen4-2xEpyc-9654
	is 'bandwidth_allocation bandwidth_monitoring cache_allocation cache_misses cache_monitoring counters' features
	start lfoc dc fair dino
	hsp_estimates_by sample 'none: every core is big'
	has_ways_of '2048;2048;'
	stream_is_controlled 5 2048
}

test_dump_of_strix_point() {
	start_dump AMD-1Ah-Zen5StrixPoint-RyzenAI9HX370
	is 'bandwidth_allocation bandwidth_monitoring cache_allocation cache_misses cache_monitoring core_types counters' features
	is 0-3 get big_cpus
	start lfoc dc fair dino
	hsp_estimates_by td 'sample: Thread Director is unavailable'
	has_ways_of '1024;512;'
	# The meter counts misses on big cores only.
	put big_cpus 0-7
	stream_is_controlled 5 512
}

test_dump_of_skylake() {
	start_dump Intel-Skylake-2xXeon6140
	is 'cache_misses counters' features
	lacks cache_monitoring "$ERRATUM"
	are_refused "it needs cache_allocation, but $ERRATUM" lfoc dc fair
	start dino
	hsp_estimates_by sample 'none: every core is big'
	is 0 shown msr_writes
	# The dump lacks the leaf that describes the throttles.
	tell cmdline rdt=l3cat,cmt,mbmtotal
	start lfoc dc fair
	has_ways_of '2304;2304;'
	stream_is_controlled 5 2304
}

test_dump_of_sapphire_rapids_with_sub_numa_clustering() {
	start_dump Intel-SapphireRapids-2xXeonMax9460 snc=4
	is 'bandwidth_allocation bandwidth_monitoring cache_allocation cache_misses cache_monitoring counters' features
	start lfoc dc fair dino
	hsp_estimates_by sample 'none: every core is big'
	has_ways_of '1664;1664;'
	stream_is_controlled 7 1664
}

# has_thread_director_but_no_rdt SLOW_CPUS
has_thread_director_but_no_rdt() {
	is 'cache_misses core_types counters thread_director' features
	is 0-3 get big_cpus
	is "$1" get slow_cpus
	are_refused "$NO_MASKS" lfoc dc fair
	start dino
	hsp_estimates_by td td
	modprobe corral_test_sensors
	put plugins/test_sensors/classes 1
	eventually is '65/39;77/39;102/39;51/39;' sensed scores
	put plugin none
	is 1 shown pristine
	is 0 shown msr_refused
}

test_dump_of_raptor_lake() {
	start_dump Intel-RaptorLake-Corei7-1370P
	has_thread_director_but_no_rdt none
}

test_dump_of_arrow_lake() {
	start_dump Intel-ArrowLake-CoreUltra5-225U
	has_thread_director_but_no_rdt 6-7
}

run_tests
