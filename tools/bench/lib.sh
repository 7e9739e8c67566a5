# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Starts the parts of a benchmark, in a guest or on the host.
# shellcheck source=tools/env/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../env/lib.sh"

# A real core does about this many times the work of a lockstep CPU.
REAL_CORE_SPEED=16
# In seconds of the host. It only ends a guest that hangs.
GUEST_TIMEOUT=7200

case ${MACHINE:-} in
'') timing=--lockstep speed=() ;;
host) timing=--real-cores speed=(--speed "$REAL_CORE_SPEED") ;;
*) die "MACHINE is 'host', or unset for the benchmark's own lockstep machine, not '$MACHINE'" ;;
esac

boot() { "$checkout/tools/vm/run" --timeout "$GUEST_TIMEOUT" "$@"; }

# timed_part MACHINE ARGUMENT...: runs corral-bench on that machine, in lockstep or on real cores.
timed_part() { boot --machine "$1" "$timing" "$checkout/tools/bench/guest" "${@:2}" "${speed[@]}"; }

# counted_part MACHINE ARGUMENT...: the same, where a nanosecond is an instruction.
counted_part() { boot --machine "$1" --icount "$checkout/tools/bench/guest" "${@:2}"; }

# host_part ARGUMENT...: for a part that loads no module.
host_part() {
	"$checkout/tools/env/run" make -s tools CARGOFLAGS=--quiet
	"$checkout/tools/env/run" corral-bench "$@"
}
