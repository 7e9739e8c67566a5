#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Work-stealing programs and the job server under the plugin.
# guest: --machine quad
# seconds: 20
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.
. tests/vm/observing/lib.sh

SOCKET=/tmp/jobs.sock

use_split() {
	modprobe corral_elastic
	put plugins/elastic/split "$1"
}

# applications FILTER: of each, in the order of their arrival.
applications() { corralctl status --json | jq -c "[.applications | sort_by(.id)[] | $1]"; }

# start VARIABLE ARGUMENT...: returns once the program is malleable.
start() {
	spawn_attached "$1" steal-forks "${@:2}" >"/tmp/$1"
	eventually is '[true]' applications "select(.pid == ${!1}) | .malleable"
}

running_workers() { cat "/proc/$1"/task/*/stat | grep -c '(steal-0[.0-9]*) R'; }

short_slice_threads() {
	grep -lE '^se.slice +: +100000$' "/proc/$1"/task/*/sched | sed 's/sched$/comm/' | xargs -r cat
}

test_deq_follows_desires_and_workers_follow_targets() {
	use_split deq
	start narrow narrow
	start wide wide
	eventually is '[1,3]' applications .thread_target
	eventually is 3 running_workers "$wide"
	spawn openmp corralctl run -- omp-phases dynamic...
	eventually is '[1,2,1]' applications .thread_target
	eventually is 2 running_workers "$wide"
	kill "$openmp" "$narrow"
	put plugins/elastic/max_threads 1
	eventually is 1 running_workers "$wide"
	put plugin none
	eventually is 4 running_workers "$wide"
}

test_only_the_monitor_has_a_short_slice_even_if_it_began_as_a_borrower() {
	use_split deq
	spawn_attached lender sleep 1000
	spawn wide bash -c 'until [[ -e /tmp/go.$$ ]]; do :; done; exec steal-forks wide' >/dev/null
	put borrow "$wide"
	eventually is 'idle 0' priority_of "$wide"
	touch "/tmp/go.$wide"
	eventually is 4 running_workers "$wide"
	put plugin none
	eventually is steal-overseer short_slice_threads "$wide"
}

# mover_status FIELD: of each thread that moves others.
mover_status() { pgrep -x corral_move | xargs -I{} awk "/^$1:/ { print \$2 }" /proc/{}/status; }

test_a_core_changes_hands_without_waiting_for_a_slice() {
	use_split equal
	start first wide
	eventually is 4 running_workers "$first"
	local sleeps
	sleeps=$(mover_status voluntary_ctxt_switches)
	start second wide
	eventually is '[2,2]' applications .thread_target
	has_moved() { [[ $(mover_status voluntary_ctxt_switches) != "$sleeps" ]]; }
	eventually has_moved
	mover_masks() { mover_status Cpus_allowed_list | sort -u; }
	eventually is 0-3 mover_masks
	is 'FF FF FF FF' xargs < <(ps -o class= -C corral_move)
	grep -qE '^se.slice +: +650000$' "/proc/$(pgrep -x corral/elastic)/sched"
}

test_drep_hands_out_every_core_and_replays() {
	use_split drep
	record
	start first wide
	start second wide
	kill "$first"
	eventually is '[4]' applications .thread_target
	finish_recording
	replays 0 '.plugins[0] | .with_effect > 0 and .gaps == 0'
}

test_deadlines_are_granted_compressed_and_refused() {
	use_split deadline
	start flexible 300 100 400
	eventually is 100000000 last_line /tmp/flexible
	record
	start rigid 200 100 0
	eventually is 150000000 last_line /tmp/flexible
	start greedy 200 100 0
	eventually is -16 last_line /tmp/greedy
	eventually is '[["compressed",1],["admitted",2],["refused",1]]' applications '[.class, .thread_target]'
	kill "$rigid"
	eventually is 100000000 last_line /tmp/greedy
	finish_recording
	replays 0 '.plugins[0].with_effect > 0'
	put plugins/elastic/split equal
	eventually is 0 last_line /tmp/greedy
}

test_a_quota_on_an_ancestor_bounds_the_pool() {
	cgroup inner
	enable_controller cpu
	echo '200000 100000' >"$CGROUPS/test/cpu.max"
	pool_size() (move "$BASHPID" inner && exec steal-forks)
	is 2 pool_size
}

# start_server [WRAPPER...]: its threads stream through the testbed's memory.
start_server() {
	# shellcheck disable=SC2016 # For the inner shell.
	spawn_attached server bash -c 'echo stream >"$0/bind" && exec "$@"' "$BED" "$@" \
		corral-jobs serve $SOCKET --policy equal --threads 2 --containers 2 hold=/opt/corral/bin/job-hold.so
	eventually "$@" corral-jobs limit $SOCKET --cores 2
}

server_cores() { corral-jobs watch $SOCKET --count 1 | jq .cores; }

# hold JOB [OPTION...]: starts a job that runs while /tmp/JOB exists.
hold() {
	: >"/tmp/$1"
	spawn _ corral-jobs submit $SOCKET "${@:2}" hold "/tmp/$1"
	eventually test -s "/tmp/$1"
}

# job_has MASK MBPS JOB: one of the job's threads runs with that mask, and they draw MBPS together.
job_has() {
	local thread
	while read -r thread; do
		read_standing "$thread" || continue
		[[ $REPLY != "$1 "* ]] || ! near "$2" "${REPLY##* }" || return 0
	done <"/tmp/$3"
	shown running >&2
	return 1
}

test_a_jobs_limits_hold_with_no_plugin_for_memory() {
	start_testbed
	use_split equal
	start_server
	hold free
	hold limited --cache-ways 1 --bandwidth-mbps 2000
	eventually job_has 1 2000 limited
	eventually job_has f 4000 free
	corral-jobs limit $SOCKET --cache-ways 3
	eventually job_has 7 4000 free
	corral-jobs limit $SOCKET --cache-ways 0
	rm /tmp/limited
	eventually is 1 shown pristine
	corral-jobs limit $SOCKET --cache-ways 2
	# The job that is left has both cores.
	eventually job_has 3 8000 free
	put plugin none
	is 1 shown pristine
	is 0 shown msr_refused
}

test_a_server_that_is_attached_while_it_runs_has_all_its_cores_for_its_containers() {
	local unmanaged
	use_split deq
	spawn server corral-jobs serve $SOCKET hold=/opt/corral/bin/job-hold.so
	eventually corral-jobs limit $SOCKET
	read -r unmanaged < <(cat "/proc/$server"/task/*/children && echo)
	put attach "$server"
	eventually has_ended "$unmanaged"
	hold wide
	eventually is 4 running_workers "$(head -n 1 /tmp/wide)"
	eventually is '[4]' applications .thread_target
	put plugins/elastic/max_threads 2
	eventually is 2 running_workers "$(head -n 1 /tmp/wide)"
}

test_a_jobs_limits_only_narrow_what_a_plugin_gave() {
	start_testbed amd=1
	modprobe corral_test_meter
	put plugins/test_meter/mask 12
	put plugins/test_meter/cap_mbps 3000
	start_server
	hold free
	hold limited --cache-ways 1 --bandwidth-mbps 500
	eventually job_has 4 500 limited
	eventually job_has c 2500 free
	rm /tmp/limited
	hold greedy --cache-ways 4 --bandwidth-mbps 9000
	eventually job_has c 1500 greedy
	eventually job_has c 1500 free
	put plugin none
	is 1 shown pristine
}

test_an_unprivileged_servers_limits_need_the_operators_leave() {
	local nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups)
	rm -f $SOCKET
	note ignored_limits
	start_testbed
	use_split equal
	start_server "${nobody[@]}"
	"${nobody[@]}" corral-jobs limit $SOCKET --cores 1 --cache-ways 1 --bandwidth-mbps 2000
	"${nobody[@]}" touch /tmp/nobodys
	spawn _ "${nobody[@]}" corral-jobs submit $SOCKET hold /tmp/nobodys
	eventually job_has f 4000 nobodys
	eventually has_risen ignored_limits
	await_decision elastic
	is 1 shown pristine
	put user_limits 1
	eventually job_has 1 2000 nobodys
	put user_limits 0
	eventually is 1 shown pristine
	# A plugin has taken the registers anyway, so only the limit that slows siblings is ignored.
	modprobe corral_test_meter
	eventually job_has 1 4000 nobodys
}

test_limits_come_back_after_resctrl() {
	start_testbed
	use_split equal
	start_server
	hold limited --cache-ways 1
	eventually job_has 1 8000 limited
	mount -t resctrl resctrl /sys/fs/resctrl
	trap 'umount /sys/fs/resctrl' EXIT
	eventually is 1 shown pristine
	trap - EXIT
	umount /sys/fs/resctrl
	eventually job_has 1 8000 limited
}

test_limits_without_the_hardware_are_counted() {
	note ignored_limits
	use_split equal
	spawn_attached _server corral-jobs serve $SOCKET hold=/opt/corral/bin/job-hold.so
	eventually corral-jobs limit $SOCKET --cache-ways 1
	hold unlimited
	eventually has_risen ignored_limits
	put plugins/elastic/max_threads 3
	eventually is 3 server_cores
}

run_tests
