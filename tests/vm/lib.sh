# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What every guest test sources. A test script looks like this:
#
#	# guest: --machine numa		(optional; tests/run describes the header lines)
#	. tests/vm/lib.sh
#	test_something_holds() { ...; }
#	run_tests
#
# Each test_ function runs in a subshell under `set -e`, with corral.ko loaded in its default
# state and no plugin. Afterwards its processes are killed and that state is restored. The counters
# under events/, last_error, last_exit and the kernel's log keep what earlier tests left in them.
# With arguments, a script runs only the tests whose names contain one of them. Without, it leaves
# those that are called slow_test_ to `make test-full`.
#
# The host pays for the guest's instructions and not for its sleep. A fork costs as much as 30
# reads of sysfs, and pgrep as 200, so the helpers that tests poll with start no process.
# shellcheck source=tests/lib.sh
. "${BASH_SOURCE[0]%/*}/../lib.sh"

SYS=/sys/kernel/corral
CGROUPS=/sys/fs/cgroup
# shellcheck disable=SC2034 # For the tests.
KTHREADD=2
# Limits for one wait and for a whole test, by the guest's clock. They only turn a hang into a failure.
TIMEOUT_S=30
TEST_TIMEOUT_S=300
# Without lockstep the host's load counts too.
[[ -n ${LOCKSTEP:-} ]] || TIMEOUT_S=180 TEST_TIMEOUT_S=800
# Exit statuses: of a test, and of a script after which the guest is unfit for more.
SKIPPED=77
GUEST_BROKEN=78
only=("$@")
declare -gA noted

skip() {
	echo "$*" >&2
	exit "$SKIPPED"
}

# In a guest, a pause must not fork.
nap() { read -rt "$1" -u "$never_readable" || true; }

# The names of the plugins that come with Corral, and of those among them that are for operators.
shipped_plugins() { basename -a rust/plugins/*; }
operator_plugins() { shipped_plugins | grep -vx -e profiler -e recorder; }

get() { echo "$(<"$SYS/$1")"; }
put() { echo "$2" >"$SYS/$1"; }
at_least() { (($(<"$SYS/$2") >= $1)) || ! echo "$2 is $(<"$SYS/$2"), not at least $1" >&2; }

# note COUNTER...: remembers those under events/, for `has_risen` and `is_unchanged`.
note() {
	local counter
	for counter; do noted[$counter]=$(<"$SYS/events/$counter"); done
}

# has_risen COUNTER [BY]
has_risen() { at_least $((${noted[$1]:?} + ${2:-1})) "events/$1"; }
is_unchanged() { is "${noted[$1]:?}" get "events/$1"; }

# Sets REPLY to the CPUs that a thread may run on, as the kernel lists them. taskset shows its own
# mask instead.
read_cpus() {
	local lines line
	mapfile -t lines <"/proc/$1/status" || return
	for line in "${lines[@]}"; do
		[[ $line != Cpus_allowed_list:* ]] || { REPLY=${line#*$'\t'} && return; }
	done
	return 1
}
cpus_of() { read_cpus "$1" && echo "$REPLY"; }

# The same as a number with a bit for each CPU.
cpu_mask_of() { [[ $(<"/proc/$1/status") =~ Cpus_allowed:.([0-9a-f]+) ]] && echo $((16#${BASH_REMATCH[1]})); }

# sorted WORD...: prints them in order, on one line.
sorted() {
	local words=() word index
	for word; do
		for ((index = ${#words[@]}; index > 0; index--)); do
			[[ $word < ${words[index - 1]} ]] || break
			words[index]=${words[index - 1]}
		done
		words[index]=$word
	done
	echo "${words[*]}"
}

# The distinct CPU lists of all threads of the given processes, which must exist.
cpus_of_all() {
	local process task
	local -A lists=()
	for process; do
		[[ -d /proc/$process ]] || ! echo "there is no process $process" >&2 || return
		for task in "/proc/$process"/task/*; do
			! read_cpus "${task##*/}" || lists[$REPLY]=1
		done
	done
	sorted "${!lists[@]}"
}

# priority_of THREAD: its scheduling policy and nice value, such as `idle 3`.
priority_of() {
	local stat fields policies=(normal fifo rr batch iso idle deadline)
	read -r stat <"/proc/$1/stat" || return
	read -ra fields <<<"${stat##*) }"
	echo "${policies[fields[38]]} ${fields[16]}"
}

# sched_field NAME THREAD
sched_field() { [[ $(<"/proc/$2/sched") =~ $'\n'$1\ *:\ *([0-9]+) ]] && echo "${BASH_REMATCH[1]}"; }

name_of() { echo "$(<"/proc/$1/comm")"; }
has_state() { [[ $(<"/proc/$2/stat") == *") $1 "* ]]; }
threads_of() {
	local tasks=("/proc/$1"/task/*)
	echo "${#tasks[@]}"
}

# Those of its first thread, one on each line. It fails if there are none.
children_of() {
	local children
	# The file has no newline.
	read -ra children <"/proc/$1/task/$1/children" || true
	((${#children[@]})) && printf '%s\n' "${children[@]}"
}

as_nobody() { setpriv --reuid=65534 --regid=65534 --clear-groups "$@"; }

# refused FILE VALUE ERROR REASON: the write fails so, and last_error mentions REASON.
refused() {
	local message
	# The shell would write each line by itself.
	printf %s "$2" >/tmp/refused
	! message=$(dd if=/tmp/refused of="$SYS/$1" bs=64k 2>&1) || fail "$1 took '$2'"
	[[ $message == *"$3"* ]] || fail "$1: '$2' gave '$message', not '$3'"
	[[ $(<"$SYS/last_error") == "${1##*/}: "*"$4"* ]] || fail "last_error is '$(<"$SYS/last_error")'"
}

# cgroup PATH [CPUS]: makes /test/PATH, with a cpuset if CPUS is given.
cgroup() {
	mkdir -p "$CGROUPS/test/$1"
	[[ -n ${2:-} ]] || return 0
	enable_controller cpuset
	echo "$2" >"$CGROUPS/test/$1/cpuset.cpus"
}

# For /test, which must exist, and its children, until the test ends.
enable_controller() {
	echo "+$1" >"$CGROUPS/cgroup.subtree_control"
	echo "+$1" >"$CGROUPS/test/cgroup.subtree_control"
}
move() { echo "$1" >"$CGROUPS/test/$2/cgroup.procs"; }
set_online() { echo "$2" >"/sys/devices/system/cpu/cpu$1/online"; }

# spawn VARIABLE COMMAND...: starts COMMAND in the background and sets VARIABLE to its pid.
spawn() {
	"${@:2}" &
	printf -v "$1" %d $!
}

# spawn_attached VARIABLE COMMAND...: the same, and attaches it by pid.
spawn_attached() {
	spawn "$@"
	put attach "${!1}"
}

# borrower VARIABLE [MAX_THREADS]: a malleable process, which logs its targets.
borrower() { spawn "$1" test-page follow ${2:+"$2"} >"/tmp/$1"; }
target() { last_line "/tmp/$1"; }

last_line() {
	local lines
	mapfile -t lines <"$1" && ((${#lines[@]})) && echo "${lines[-1]}"
}

# Lets a process that stops itself go on.
resume() {
	eventually has_state T "$1"
	kill -CONT "$1"
}

# await_decisions COUNT PLUGIN
await_decisions() {
	local file=plugins/$2/stats/decisions
	eventually at_least $(($(<"$SYS/$file") + $1)) "$file"
}

# Waits until PLUGIN has made a whole decision that began after this call.
await_decision() { await_decisions 2 "$1"; }

# confine_to MASK [TARGET]: every application is put on the CPUs of a bit mask.
confine_to() {
	[[ -d $SYS/plugins/test_chaos ]] || modprobe corral_test_chaos
	put plugins/test_chaos/mask "$(($1))"
	put plugins/test_chaos/target "${2:-1}"
	put plugins/test_chaos/mode fixed
	await_decision test_chaos
}

# restore_defaults GROUP: everything that a test started is in that process group.
restore_defaults() {
	local rule cpu modules
	while kill -KILL -- "-$1" 2>/dev/null; do nap 0.02; done
	modules=(/sys/module/corral_*)
	for cpu in "${online_at_start[@]}"; do
		[[ $(<"$cpu") == 1 ]] || echo 1 >"$cpu"
	done
	[[ ! -d ${modules[0]} ]] || rmmod "${modules[@]##*/}"
	[[ -d $SYS ]] || modprobe corral
	while read -r _ rule <"$SYS/rules" && put detach "$rule"; do :; done
	put plugin none
	# Any write to it installs the hooks, which is slow.
	[[ $(<"$SYS/scope") == attached ]] || put scope attached
	put self_attach 0
	put user_limits 0
	put watchdog_ms 5000
	put cpus auto
	put big_cpus auto
	put slow_cpus auto
	put group_by auto
	put peak_mbps auto
	if [[ -d $CGROUPS/test ]]; then
		find "$CGROUPS/test" -depth -type d -delete
		echo -cpu -cpuset -memory >"$CGROUPS/cgroup.subtree_control"
	fi
}

# with_timeout COMMAND...: runs it in a process group of its own, whose id it leaves in `group`.
# If that takes too long, it lists the group, sets `is_hung` and fails.
with_timeout() {
	# It counts naps, because a suspend moves the clock of SECONDS by host time.
	local naps_left=$((TEST_TIMEOUT_S * 20))
	set -m
	"$@" </dev/null &
	group=$!
	set +m
	while is_alive "$group" && ((--naps_left)); do nap 0.05; done
	is_hung=$((naps_left == 0))
	((is_hung)) || { wait "$group"; return; }
	echo "this has not ended after $TEST_TIMEOUT_S s:"
	ps -e -o pgid,pid,stat,wchan:24,args | awk -v group="$group" 'NR == 1 || $1 == group'
	return 1
}

strictly() {
	set -eE +m
	trap 'echo "line $LINENO: $BASH_COMMAND" >&2' ERR
	"$1"
}

# run_test FUNCTION: prints its result, and fails if it did.
run_test() {
	local suite=${0##*/} name start=$SECONDS log=/tmp/test.log status group is_hung
	name="${suite%.sh}: ${1#*test_}"
	# This names the test if the kernel dies.
	echo "# running: $name"
	with_timeout strictly "$1" &>"$log"
	status=$?
	# Unlike SIGKILL, this lets the test's EXIT trap run. Waiting for `sleep` reaps the test too.
	((!is_hung)) || { kill -TERM -- "-$group" && sleep 5; }
	with_timeout restore_defaults "$group" &>"$log.restore"
	((!is_hung)) || status=1
	case $status in
	0) echo "ok - $name ($((SECONDS - start)) s)" ;;
	"$SKIPPED") echo "ok - $name # SKIP $(last_line "$log")" ;;
	*) echo "not ok - $name" && sed 's/^/#   /' "$log" ;;
	esac
	[[ ! -s $log.restore ]] || sed 's/^/#   afterwards: /' "$log.restore"
	((!is_hung)) || exit "$GUEST_BROKEN"
	((status == 0 || status == SKIPPED))
}

run_tests() {
	local name pattern prefix prefixes=(test_) failures=0 cpu online_at_start=()
	# Every program would load the locale first, and the shell's patterns are slower in it.
	export LC_ALL=C
	# BusyBox's start in half the time. corralctl, and a test that gives a path, still use kmod's.
	hash -p /usr/bin/busybox modprobe rmmod
	# A move between cgroups then waits for no grace period.
	mount -o remount,favordynmods "$CGROUPS"
	exec {never_readable}<> <(:)
	for cpu in /sys/devices/system/cpu/cpu*/online; do
		[[ $(<"$cpu") == 0 ]] || online_at_start+=("$cpu")
	done
	[[ -d $SYS ]] || modprobe corral || exit
	[[ -z ${TEST_FULL:-}${only[0]:-} ]] || prefixes+=(slow_test_)
	for name in $(for prefix in "${prefixes[@]}"; do compgen -A function "$prefix"; done); do
		for pattern in "${only[@]:-}"; do
			[[ $name == *"$pattern"* ]] || continue
			run_test "$name"
			failures=$((failures + $?))
			break
		done
	done
	((failures == 0))
}
