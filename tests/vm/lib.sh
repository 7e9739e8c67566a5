# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What every guest test sources. A test script looks like this:
#
#	# guest: --machine numa		(optional flags for tools/vm/run; the kernel is debug)
#	. tests/vm/lib.sh
#	test_something_holds() { ...; }
#	run_tests
#
# Each test_ function runs in a subshell under `set -e`, with corral.ko loaded in its default
# state and no plugin. Afterwards its processes are killed and that state is restored.
# With arguments, a script runs only the tests whose names contain one of them.

SYS=/sys/kernel/corral
CGROUPS=/sys/fs/cgroup
PATIENCE_S=30
SKIPPED=77
only=("$@")

fail() {
	echo "$*" >&2
	exit 1
}

skip() {
	echo "$*" >&2
	exit "$SKIPPED"
}

# is VALUE COMMAND...: COMMAND prints VALUE.
is() {
	local wanted=$1 found
	shift
	found=$("$@") && [[ $found == "$wanted" ]] && return
	echo "'$*' printed '$found', not '$wanted'" >&2
	return 1
}

# eventually COMMAND...: COMMAND succeeds in the end. The limit only keeps a fault from hanging.
eventually() {
	local deadline=$((SECONDS + PATIENCE_S)) shell=$BASHPID is_niced=0
	until "$@" 2>/dev/null; do
		((SECONDS < deadline)) || { "$@" || fail "never true: $*"; }
		# Under emulation polling fills a CPU, which elastic leaves to it unless it is niced.
		if ((!is_niced)) && [[ -d $SYS/plugins/elastic ]]; then
			renice --relative 1 --pid "$shell" >/dev/null
			is_niced=1
		fi
		nap 0.05
	done
	((!is_niced)) || renice --relative -1 --pid "$shell" >/dev/null
}

# Sleeps without a fork, which is slow under emulation.
nap() { read -rt "$1" -u "$never_readable" || true; }

get() { echo "$(<"$SYS/$1")"; }
put() { echo "$2" >"$SYS/$1"; }
at_least() { (($(get "$2") >= $1)) || ! echo "$2 is $(get "$2"), not at least $1" >&2; }

# The CPUs that a thread may run on, as the kernel lists them. taskset shows its own mask instead.
cpus_of() {
	local key value
	while read -r key value; do
		[[ $key != Cpus_allowed_list: ]] || echo "$value"
	done <<<"$(<"/proc/$1/status")"
}

# The same as a number with a bit for each CPU.
cpu_mask_of() { [[ $(<"/proc/$1/status") =~ Cpus_allowed:.([0-9a-f]+) ]] && echo $((16#${BASH_REMATCH[1]})); }

# The distinct CPU lists of all threads of the given processes.
cpus_of_all() {
	local process task
	for process; do
		for task in "/proc/$process"/task/*; do cpus_of "${task##*/}"; done
	done | sort -u | paste -sd ' '
}

has_state() { [[ $(<"/proc/$2/stat") == *") $1 "* ]]; }
threads_of() {
	local tasks=("/proc/$1"/task/*)
	echo "${#tasks[@]}"
}
as_nobody() { setpriv --reuid=65534 --regid=65534 --clear-groups "$@"; }

# refused FILE VALUE ERROR REASON: the write fails so, and last_error mentions REASON.
refused() {
	local message
	! message=$(printf %s "$2" | dd of="$SYS/$1" bs=64k iflag=fullblock 2>&1) || fail "$1 took '$2'"
	[[ $message == *"$3"* ]] || fail "$1: '$2' gave '$message', not '$3'"
	[[ $(get last_error) == "${1##*/}: "*"$4"* ]] || fail "last_error is '$(get last_error)'"
}

# cgroup PATH [CPUS]: makes /test/PATH, with a cpuset if CPUS is given.
cgroup() {
	mkdir -p "$CGROUPS/test/$1"
	[[ -n ${2:-} ]] || return 0
	echo +cpuset | tee "$CGROUPS"/{,test/}cgroup.subtree_control >/dev/null
	echo "$2" >"$CGROUPS/test/$1/cpuset.cpus"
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
target() { tail -n 1 "/tmp/$1"; }

# Lets a process that stops itself go on.
resume() {
	eventually has_state T "$1"
	kill -CONT "$1"
}

# Waits until PLUGIN has made a whole decision that began after this call.
await_decision() {
	local file=plugins/$1/stats/decisions
	eventually at_least $(($(get "$file") + 2)) "$file"
}

# confine_to MASK [TARGET]: every application is put on the CPUs of a bit mask.
confine_to() {
	[[ -d $SYS/plugins/test_chaos ]] || modprobe corral_test_chaos
	put plugins/test_chaos/mask "$(($1))"
	put plugins/test_chaos/target "${2:-1}"
	put plugins/test_chaos/mode fixed
	await_decision test_chaos
}

restore_defaults() {
	local module rule cpu process
	# Everything that the test started is in its process group.
	kill -KILL -- "-$1" 2>/dev/null
	for process in $(pgrep -g "$1"); do
		while [[ -e /proc/$process/exe ]]; do nap 0.02; done
	done
	for cpu in /sys/devices/system/cpu/cpu*/online; do
		[[ $(<"$cpu") == 1 ]] || echo 1 >"$cpu"
	done
	for module in /sys/module/corral_*; do
		[[ ! -d $module ]] || rmmod "${module##*/}"
	done
	[[ -d $SYS ]] || modprobe corral
	while read -r _ rule <"$SYS/rules" && put detach "$rule"; do :; done
	put plugin none
	put scope attached
	put self_attach 0
	put user_limits 0
	put watchdog_ms 5000
	put cpus auto
	put big_cpus auto
	put slow_cpus auto
	put group_by auto
	[[ ! -d $CGROUPS/test ]] || find "$CGROUPS/test" -depth -type d -delete
}

run_tests() {
	local name pattern runner status failures=0 log=/tmp/test.log suite=${0##*/} start
	exec {never_readable}<> <(:)
	modprobe corral || exit
	for name in $(compgen -A function test_); do
		for pattern in "${only[@]:-}"; do
			[[ $name == *"$pattern"* ]] || continue
			start=$SECONDS
			set -m
			(
				set -eE +m
				trap 'echo "line $LINENO: $BASH_COMMAND" >&2' ERR
				"$name"
			) </dev/null >"$log" 2>&1 &
			runner=$!
			set +m
			wait "$runner"
			status=$?
			name="${suite%.sh}: ${name#test_}"
			case $status in
			0) echo "ok - $name ($((SECONDS - start)) s)" ;;
			"$SKIPPED") echo "ok - $name # SKIP $(tail -n 1 "$log")" ;;
			*)
				echo "not ok - $name"
				sed 's/^/#   /' "$log"
				failures=$((failures + 1))
				;;
			esac
			restore_defaults "$runner"
			break
		done
	done
	((failures == 0))
}
