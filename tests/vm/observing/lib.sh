# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the tests of the tracepoints and of recordings share.
# shellcheck disable=SC2154 # spawn sets variables by name.
. tests/vm/lib.sh
. tests/vm/testbed/lib.sh

TRACING=/sys/kernel/tracing
FILE=/tmp/observed.rec

# trace EVENT...: turns them on until the test ends.
trace() {
	local event
	trap 'echo 0 >$TRACING/events/corral/enable' EXIT
	: >$TRACING/trace
	for event; do echo 1 >"$TRACING/events/corral/corral_$event/enable"; done
}
traced() { grep -qE -- "$1" $TRACING/trace; }

record() {
	rm -f $FILE
	spawn recording corralctl record -o $FILE
	eventually test -e $FILE
}
finish_recording() { kill -INT "$recording" && wait "$recording"; }

# replays STATUS CONDITION [OPTION...]: the exit status, and what jq finds true of the report.
replays() {
	local status=0
	corralctl replay $FILE --json "${@:3}" >/tmp/report || status=$?
	[[ $status == "$1" ]] && jq -e "$2" /tmp/report >/dev/null && return
	echo "replay ${*:3} exited with $status; wanted $1 and $2 of: $(tail -c 2000 /tmp/report)" >&2
	return 1
}
