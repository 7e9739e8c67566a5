# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Starts the parts of a benchmark, in a guest or on the host.
# shellcheck source=tools/vm/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../vm/lib.sh"
# shellcheck source=tools/vm/machine.sh
. "$checkout/tools/vm/machine.sh"
# shellcheck source=tools/vm/cpu.sh
. "$checkout/tools/vm/cpu.sh"
# shellcheck source=tools/vm/real-cores.sh
. "$checkout/tools/vm/real-cores.sh"

# A real core does about this many times the work of a lockstep CPU at full speed.
REAL_CORE_SPEED=16
# In seconds of the host. It only ends a guest that hangs.
GUEST_TIMEOUT=7200

# choose_mode FILE...: sets `mode` to the options of a quick or a whole run. A whole one removes
# those results first, so that one which fails or is skipped leaves no earlier figures behind.
choose_mode() {
	# shellcheck disable=SC2034 # The callers use it.
	case ${QUICK:-0} in
	1) mode=(--quick) ;;
	0)
		mode=(--results build/bench)
		rm -f "$@"
		;;
	*) die "QUICK is 1 or 0, not $QUICK" ;;
	esac
}

# use_machine NAME: for the timed parts, in lockstep or, with MACHINE=host, on real cores.
use_machine() {
	machine=$1
	case ${MACHINE:-} in
	'') timing=lockstep scaling=() ;;
	host)
		load_machine "$machine"
		require_real_cores
		timing=real-cores scaling=(--speed $((REAL_CORE_SPEED * 100 / ${speeds[0]:-100})))
		;;
	*) die "MACHINE is 'host', or unset for the benchmark's own lockstep machine, not '$MACHINE'" ;;
	esac
}

boot() { "$checkout/tools/vm/run" --timeout "$GUEST_TIMEOUT" "$@"; }

# boot_two_at_a_time WORDS...: boots a guest for each argument, which has the words for `boot`.
# A lockstep guest keeps only one core of the host busy. Fails, at the end, if any guest has.
boot_two_at_a_time() {
	printf '%s\n' "$@" | env -C "$checkout" xargs -P 2 -L 1 tools/vm/run --timeout "$GUEST_TIMEOUT"
}

# timed_part ARGUMENT...: runs corral-bench on that machine.
timed_part() { boot --machine "$machine" "--$timing" "$checkout/tools/dev/bench/guest" "$@" "${scaling[@]}"; }

# counted_part MACHINE ARGUMENT...: runs it where a nanosecond is an instruction.
counted_part() { boot --machine "$1" --icount "$checkout/tools/dev/bench/guest" "${@:2}"; }

# host_part ARGUMENT...: for a part that loads no module.
host_part() {
	mkdir -p "$checkout/build"
	"$checkout/tools/env/run" flock build/tools.lock make -s guest-tools
	"$checkout/tools/env/run" corral-bench "$@"
}
