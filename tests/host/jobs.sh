#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# corral-jobs and the C API of the work-stealing runtime, with no module.
# seconds: 6
# shellcheck disable=SC2317 # Helpers take functions by name.
# shellcheck disable=SC2030,SC2031 # Each test runs in the subshell that starts its server.
# shellcheck disable=SC2016 # The quoted programs are Perl.
set -o pipefail
. tests/host/lib.sh

socket=$work/socket

client() { bounded corral-jobs "$1" "$socket" "${@:2}"; }
snapshot() { client watch --count 1 | jq -c "$1"; }

# Sends its input as it is, and prints the answers.
send_raw() {
	bounded perl -MIO::Socket::UNIX -e '
		my $server = IO::Socket::UNIX->new($ARGV[0]) or die $!;
		print $server $_ while <STDIN>;
		$server->shutdown(1);
		print while <$server>' "$socket"
}

# serving TEST [OPTION...]: runs TEST beside a server.
serving() (
	corral-jobs serve "$socket" --threads 3 "${@:2}" \
		crash=build/bin/job-crash.so fib=build/bin/job-fib.so hold=build/bin/job-hold.so primes=build/bin/job-primes.so &
	server=$!
	trap 'rm -f "$work"/{held,pids}*; kill "$server" 2>/dev/null; wait' EXIT
	eventually client limit && "$1"
)

hold() {
	touch "$work/held"
	corral-jobs submit "$socket" hold "$work/held" >"$work/holder" &
	holder=$!
	eventually is 1 snapshot '.running | length'
}

# A job that had started a runtime of its own would have more workers.
count_workers() { cat /proc/"$(head -n 1 "$work/held")"/task/*/comm | grep -c '^steal-0'; }
containers() { cat /proc/"$server"/task/*/children; }
have_ended() { for pid; do has_ended "$pid" || return; done; }

jobs_run_on_the_servers_workers() {
	is 832040 client submit fib 30 && is 9592 client submit primes 1..100000 && hold &&
		eventually is 3 grep -c . "$work/held" && is 3 count_workers &&
		is 3 grep -c '^steal-0' <(sed "s|.*|/proc/&/comm|" "$work/held" | xargs cat)
}

failures_are_named_and_harm_nobody() {
	hold && complains 'status 1: the input must be a number' client submit fib ten &&
		complains 'panicked: 0 is neither prime nor composite' client submit primes 0..100000 &&
		complains 'no program is called \u{1b}[2J' client submit $'\e[2J' &&
		rm "$work/held" && wait "$holder" && is released cat "$work/holder" &&
		is '[2,1]' snapshot '[.completed, .panicked]'
}

malformed_requests_are_answered_one_by_one() {
	{
		printf '%s\n' 'fib 10' '' '[]' '{"op":"dance","tag":4}' '{"op":"submit","program":"fib","inptu":"9"}' \
			'{"op":"limit","cores":-1}' '{"op":"subscribe","period_ms":0}' $'{"op":"\xff"}' \
			'{"op":"submit","program":"fib","input":"\u0000"}'
		printf '{"op":"hello","tag":"%0255d"}\n' 0
		head -c 200000 /dev/zero | tr '\0' '['
		printf '\n%s\n%s' '{"op":"hello"}' '{"op":"submit","program":"fib","input":"10","tag":["x"]}'
	} | send_raw >"$work/answers" &&
		is 11 grep -c '"error":"malformed"' "$work/answers" &&
		is '[4,"unknown variant"]' jq -sc '.[3] | [.tag, .message[:15]]' "$work/answers" &&
		is '[1,["x"],"55"]' jq -sc '[.[11].version, .[12].tag, .[12].output]' "$work/answers"
}

many_requests_can_be_under_way() {
	seq -f '{"op":"submit","program":"fib","input":"17","tag":%g}' 500 | send_raw >"$work/answers" &&
		is '[500,["1597"]]' jq -sc '[(map(.tag) | unique | length), (map(.output) | unique)]' "$work/answers" &&
		is true snapshot '.flow_us | .min <= .p50 and .p50 <= .p99 and .p99 <= .max'
}

a_full_queue_refuses_and_a_vanished_client_leaves_it() {
	hold || return
	corral-jobs submit "$socket" fib 93 &
	local waiter=$!
	eventually is 1 snapshot .queued && complains 'the queue is full: its limit is 1' client submit fib 1 &&
		kill "$waiter" && eventually is '[0,1]' snapshot '[.queued, .cancelled]' &&
		rm "$work/held" && is 55 client submit fib 10
}

# misbehave HOW: prints the request for a job of crash.c.
misbehave() { printf '{"op":"submit","program":"crash","input":"%s %s","tag":"%s"}\n' "$1" "$work/pids" "$1"; }

# With two containers, of which the neighbour has one, all but the first of these jobs are queued.
a_crash_fails_one_job_once_and_loses_no_other() {
	hold || return
	for how in null abort exit overflow; do
		misbehave $how && misbehave return
	done | send_raw >"$work/answers" &&
		is '[["null",139,11],["abort",134,6],["exit",3,null],["overflow",139,11]]' \
			jq -sc 'map(select(.error == "crashed") | [.tag, .status, .signal])' "$work/answers" &&
		is 4 grep -c survived "$work/answers" && is 8 grep -c . "$work/pids" &&
		complains 'the job crashed (signal: 6 (SIGABRT))' client submit crash "fork $work/pids" &&
		rm "$work/held" && wait "$holder" && is released cat "$work/holder" &&
		is '[5,5,10]' snapshot '[.completed, .crashed, .taken]'
}

a_container_that_dies_while_idle_costs_no_job() {
	local container
	read -r container < <(containers)
	kill -KILL "$container" && eventually test ! -e "/proc/$container" && is 55 client submit fib 10
}

is_stopped() { awk '/^State:/ && $2 != "T" { exit 1 }' /proc/"$1"/task/*/status; }

a_container_that_dies_before_it_reads_its_job_costs_no_job() {
	local container
	read -r container < <(containers)
	kill -STOP "$container" && eventually is_stopped "$container" || return
	is 55 client submit fib 10 &
	eventually is 1 snapshot '.running | length'
	kill -KILL "$container" && wait $!
}

# Takes the server's spare descriptors away once it has accepted this client, and sends the input.
send_without_descriptors() {
	bounded perl -MIO::Socket::UNIX -e '
		my $server = IO::Socket::UNIX->new($ARGV[0]) or die $!;
		print $server qq({"op":"hello"}\n);
		<$server>;
		system("prlimit", "--pid", $ARGV[1], "--nofile=3:") == 0 or die;
		print $server $_ while <STDIN>;
		$server->shutdown(1);
		print while <$server>' "$socket" "$server"
}

# With one core, which the policy may give to the job that has no process.
jobs_share_one_process_while_no_other_can_be_started() {
	client limit --cores 1 &&
		seq -f '{"op":"submit","program":"fib","input":"25","tag":%g}' 20 | send_without_descriptors |
		is '[20,["75025"]]' jq -sc '[length, (map(.output) | unique)]'
}

a_job_fails_if_no_process_can_be_started_at_all() {
	{ misbehave exit && misbehave return; } | send_without_descriptors |
		is '["crashed","not_started"]' jq -sc 'map(.error)'
}

an_exit_handler_cannot_hold_up_the_servers_end() {
	client submit crash "linger $work/pids" && kill "$server" && eventually has_ended "$(<"$work/pids")" &&
		wait "$server"
}

a_jobs_child_obeys_sigterm() { client submit crash "terminate $work/pids"; }

a_job_whose_result_cannot_be_sent_has_crashed() { complains crashed client submit crash "mute $work/pids"; }

# shellcheck disable=SC2046 # Each pid is an argument.
a_jobs_children_end_with_a_killed_server() {
	client submit crash "sleep $work/pids" &
	eventually is 2 grep -c . "$work/pids" && kill -KILL "$server" && eventually have_ended $(<"$work/pids")
}

a_new_container_runs_the_file_that_the_server_began_with() {
	cp build/bin/job-crash.so "$work/new.so" && mv "$work/new.so" "$work/moved.so" &&
		complains crashed client submit crash "exit $work/pids" && is 55 client submit moved 10
}

# cancel_running PROGRAM INPUT
cancel_running() {
	local job
	client submit --announce "$@" 2>"$work/errors" &
	eventually grep -q '^job' "$work/errors" && read -r _ job <"$work/errors" &&
		eventually is true snapshot "any(.running[]; .job == $job and .working_us > 0)" &&
		client cancel "$job" && ! wait $! && grep 'cancelled while it ran' "$work/errors" && rm "$work/errors" &&
		complains "job $job is neither queued nor running" client cancel "$job"
}

any_running_job_can_be_cancelled_and_no_other_is_harmed() {
	hold && cancel_running fib 93 && cancel_running primes 1..1000000000000 &&
		cancel_running crash "spin $work/pids" && is 55 client submit fib 10 &&
		rm "$work/held" && wait "$holder" && is released cat "$work/holder" &&
		is '[2,3,0]' snapshot '[.completed, .cancelled, .crashed]'
}

a_client_can_cancel_its_queued_and_running_jobs_by_id() {
	{
		printf '{"op":"submit","program":"fib","input":"93","announce":true,"tag":%d}\n' 7 8
		printf '{"op":"cancel","job":%d}\n' 2 1 3
	} | send_raw >"$work/answers" &&
		is '[[[7,1],[8,2]],[2,1],["cancelled","cancelled","unknown_job"]]' jq -sc \
			'[map(select(.accepted) | [.tag, .accepted]), map(.cancelling // empty), (map(.error // empty) | sort)]' \
			"$work/answers"
}

# shellcheck disable=SC2046 # Each pid is an argument.
an_interrupted_submit_ends_its_job_and_the_jobs_children() {
	corral-jobs submit "$socket" crash "sleep $work/pids" &
	eventually is 2 grep -c . "$work/pids" && kill $! && eventually have_ended $(<"$work/pids") &&
		eventually is '[1,[]]' snapshot '[.cancelled, .running]'
}

# The second job has the core on paper, and cannot have it until the first has let go.
jobs_without_boundaries_keep_to_the_servers_cores() {
	client limit --cores 1 || return
	client submit crash "spin $work/pids" &
	eventually test -s "$work/pids" || return
	client submit crash "return $work/pids2" &
	eventually is true snapshot '.running | length == 2 and .[1].cores == 1' &&
		eventually is true snapshot ".running[0].working_us > $(snapshot '.running[0].working_us') + 50000" &&
		[[ ! -e $work/pids2 ]] && rm "$work/pids" && wait $!
}

work_grows() { client watch --period-ms 15 --count 3 | is true jq -s 'length == 3 and .[0].working_us < .[2].working_us'; }

an_outside_scheduler_caps_the_cores() {
	hold && is '{"bandwidth_mbps":null,"cache_ways":2,"cores":1,"queue":1024}' client limit --cores 1 --cache-ways 2 &&
		is '[1,1]' snapshot '[.cores, .running[0].cores]' && client limit --cores 0 &&
		is '[3,2]' snapshot '[.running[0].cores, .limits.cache_ways]' && eventually work_grows
}

an_infeasible_deadline_is_refused() {
	printf '{"op":"submit","program":"fib","input":"9","deadline":{"work_us":%d,"span_us":0,"within_us":9}}\n' 28 27 |
		send_raw | is '["refused","34"]' jq -sc 'map(.error // .output)'
}

# tests/vm/jobs.sh tries it as another user.
the_socket_is_its_owners_alone() {
	is 600 stat -c %a "$socket" && complains 'another server listens there' client serve fib=build/bin/job-fib.so
}

a_signal_lets_running_jobs_finish() {
	hold || return
	complains 'cancelled before it began' client submit fib 93 &
	local waiter=$!
	# systemd signals every process of a service.
	# shellcheck disable=SC2046 # Each pid is an argument.
	eventually is 1 snapshot .queued && kill "$server" $(containers) && wait "$waiter" && eventually test ! -e "$socket" &&
		rm "$work/held" && wait "$holder" && wait "$server" && is released cat "$work/holder"
}

a_second_signal_ends_the_server_at_once() {
	hold && kill "$server" && eventually test ! -e "$socket" && kill "$server" || return
	wait "$server"
	is 1 echo $? && eventually has_ended "$(head -n 1 "$work/held")"
}

watching_ends_with_its_reader() { client watch --period-ms 1 | head -n 1 | is 3 jq .cores; }

has_descriptors_below() { seq -f "/proc/$server/fd/%g" 0 $(($1 - 1)) | xargs ls; }

it_answers_again_after_running_out_of_descriptors() {
	local watchers=()
	prlimit --pid "$server" --nofile=20 || return
	for _ in {1..20}; do
		corral-jobs watch "$socket" >/dev/null &
		watchers+=($!)
	done
	eventually has_descriptors_below 20
	local status=$?
	# A watcher that has yet to exec would run the trap that ends the server.
	kill -KILL "${watchers[@]}" && ((status == 0)) && is 55 client submit fib 10
}

output_that_is_not_text_fails_the_job() {
	complains 'the output is not UTF-8: caf\xe9' client submit latin && is 55 client submit fib 10
}

a_stale_socket_is_replaced() { kill -KILL "$server" && ! wait "$server" && [[ -S $socket ]] && serving true; }

bad_arguments_are_named() {
	echo keep >"$work/file"
	complains 'is not a socket' corral-jobs serve "$work/file" fib=build/bin/job-fib.so && is keep cat "$work/file" &&
		complains 'cannot load fib: ' client serve "fib=$work/file" &&
		complains 'undefined symbol: corral_job' client serve fib=build/cargo/release/libcorral.so &&
		complains 'two programs are called a' client serve a=build/bin/job-{fib,hold}.so &&
		[[ ! -e $socket ]] && complains 'cannot connect to' client limit
}

check "steal: the C API" is 3 bounded env CORRAL_THREADS=3 steal-forks
check "steal: the C API on one thread" is 1 bounded env CORRAL_THREADS=1 steal-forks
for name in jobs_run_on_the_servers_workers failures_are_named_and_harm_nobody \
	malformed_requests_are_answered_one_by_one many_requests_can_be_under_way \
	an_outside_scheduler_caps_the_cores the_socket_is_its_owners_alone a_stale_socket_is_replaced \
	a_second_signal_ends_the_server_at_once watching_ends_with_its_reader; do
	check "jobs: $name" serving "$name" --policy equal
done
for name in a_crash_fails_one_job_once_and_loses_no_other a_container_that_dies_while_idle_costs_no_job \
	any_running_job_can_be_cancelled_and_no_other_is_harmed jobs_without_boundaries_keep_to_the_servers_cores \
	an_interrupted_submit_ends_its_job_and_the_jobs_children a_jobs_children_end_with_a_killed_server \
	an_exit_handler_cannot_hold_up_the_servers_end a_jobs_child_obeys_sigterm \
	a_job_whose_result_cannot_be_sent_has_crashed; do
	check "jobs: $name" serving "$name" --containers 2
done
name=jobs_share_one_process_while_no_other_can_be_started
check "jobs: $name" serving $name --containers 3 --policy drep
cp build/bin/job-fib.so "$work/moved.so"
name=a_new_container_runs_the_file_that_the_server_began_with
check "jobs: $name" serving $name "moved=$work/moved.so"
for name in a_full_queue_refuses_and_a_vanished_client_leaves_it a_signal_lets_running_jobs_finish \
	a_client_can_cancel_its_queued_and_running_jobs_by_id a_job_fails_if_no_process_can_be_started_at_all \
	a_container_that_dies_before_it_reads_its_job_costs_no_job; do
	check "jobs: $name" serving "$name" --containers 1 --queue 1
done
check "jobs: an_infeasible_deadline_is_refused" serving an_infeasible_deadline_is_refused --policy deadline
check "jobs: it_answers_again_after_running_out_of_descriptors" serving it_answers_again_after_running_out_of_descriptors
cc -shared -fPIC -o "$work/latin.so" tests/steal/latin.c -Itools/steal/include
check "jobs: output_that_is_not_text_fails_the_job" serving output_that_is_not_text_fails_the_job "latin=$work/latin.so"
check "jobs: bad_arguments_are_named" bad_arguments_are_named
finish
