# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Runs jobs side by side, and prints their output one job after another. Each job has a session of
# its own, so that everything it has started can be ended with it.
#
# The caller calls `open_pool`, and sets `hang_seconds` to the longest silence that a job is allowed.
# shellcheck disable=SC2154

POLL_SECONDS=0.1
# How long a job may take to clean up after SIGTERM.
GRACE_SECONDS=10
# The status of a job that was ended for its silence.
HUNG=hung

# Indexed by job. Jobs start, and are printed, in the order in which they were added.
job_titles=() job_commands=() job_starts=() job_statuses=()
# Only the running jobs are in this one.
job_sessions=()
next_started=0 next_printed=0

# add_job TITLE COMMAND...: sets `added` to the job's number.
add_job() {
	added=${#job_titles[@]}
	job_titles[added]=$1
	printf -v 'job_commands[added]' '%q ' "${@:2}"
}

# add_job_again JOB: the same, for a copy of a job.
add_job_again() {
	add_job "${job_titles[$1]}"
	job_commands[added]=${job_commands[$1]}
}

start_job() {
	echo "# ${job_titles[$1]}" >"$logs/$1"
	# The shell has background commands ignore SIGINT, and the programs under test would inherit that.
	TIMEFORMAT='# took %0R s; CPU time: %0U s user, %0S s system' env --default-signal \
		setsid bash -c "time ${job_commands[$1]}" </dev/null >>"$logs/$1" 2>&1 &
	job_sessions[$1]=$! job_starts[$1]=$EPOCHSECONDS
}

# end_sessions ID...
end_sessions() {
	local IFS=, deadline=$((SECONDS + GRACE_SECONDS))
	pkill -TERM --session "$*" || return 0
	while pgrep --session "$*" --runstates R,S,D >/dev/null && ((SECONDS < deadline)); do
		sleep "$POLL_SECONDS"
	done
	pkill -KILL --session "$*" || true
}

# The first test spares most calls a process.
has_hung() {
	((EPOCHSECONDS > job_starts[$1] + hang_seconds)) &&
		((EPOCHSECONDS > $(stat -c %Y "$logs/$1") + hang_seconds))
}

reap_jobs() {
	local job session
	for job in "${!job_sessions[@]}"; do
		session=${job_sessions[job]}
		if ! kill -0 "$session"; then
			wait "$session"
			job_statuses[job]=$?
		elif has_hung "$job"; then
			job_statuses[job]=$HUNG
		else
			continue
		fi
		end_sessions "$session"
		unset 'job_sessions[job]'
	done
} 2>/dev/null

# print_new_output PRINT JUDGE: follows the oldest job that has not been printed to its end.
print_new_output() {
	local text
	while ((next_printed < next_started)); do
		[[ -v log_reader ]] || exec {log_reader}<"$logs/$next_printed"
		while IFS= read -r -u "$log_reader" text; do
			"$1" "${partial_line:-}$text"
			partial_line=''
		done
		partial_line+=$text
		[[ -v 'job_statuses[next_printed]' ]] || return 0

		[[ -z $partial_line ]] || "$1" "$partial_line"
		exec {log_reader}<&-
		unset log_reader partial_line
		"$2" "$next_printed" "${job_statuses[next_printed]}"
		next_printed=$((next_printed + 1))
	done
}

# run_jobs SLOTS PRINT JUDGE: runs the jobs that have been added, SLOTS at a time. It calls
# `PRINT LINE` for each line of output, and `JUDGE JOB STATUS` after a job's last. JUDGE may add jobs.
run_jobs() {
	while ((next_printed < ${#job_titles[@]})); do
		while ((${#job_sessions[@]} < $1 && next_started < ${#job_titles[@]})); do
			start_job "$next_started"
			next_started=$((next_started + 1))
		done
		sleep "$POLL_SECONDS"
		reap_jobs
		print_new_output "$2" "$3"
	done
}

# abort_jobs PRINT: ends the running jobs, and prints the output that was held back.
abort_jobs() {
	local job
	((${#job_sessions[@]} == 0)) || end_sessions "${job_sessions[@]}" 2>/dev/null
	for job in "${!job_sessions[@]}"; do
		job_statuses[job]=aborted
	done
	print_new_output "$1" true
}

# interrupt SIGNAL PRINT
interrupt() {
	trap '' HUP INT TERM PIPE
	abort_jobs "$2"
	rm -rf "$logs"
	trap - "$1"
	kill -s "$1" $$
}

# open_pool PRINT: makes the folder `logs`, and has a signal end the jobs.
open_pool() {
	local signal
	logs=$(mktemp -d) || exit
	trap 'rm -rf "$logs"' EXIT
	for signal in HUP INT TERM PIPE; do
		# shellcheck disable=SC2064 # Each trap names its own signal.
		trap "interrupt $signal $1" "$signal"
	done
}
