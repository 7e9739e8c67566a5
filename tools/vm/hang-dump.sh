# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Finds out where a guest that has timed out is stuck, even if its kernel says nothing.

# An NMI becomes a panic that lists every CPU's stack, every task and every lock held.
# shellcheck disable=SC2034 # For the script that sources this.
HANG_DUMP_ARGUMENTS='unknown_nmi_panic panic_print=0x49'
HANG_DUMP_SECONDS=20

# dump_hung_guest QEMU_PID MONITOR CONSOLE REPORT. MONITOR.in and MONITOR.out are QEMU's pipes.
dump_hung_guest() {
	local deadline=$((SECONDS + HANG_DUMP_SECONDS))
	timeout "$HANG_DUMP_SECONDS" cat "$2.out" >"$2.log" &
	printf '%s\n' 'info registers -a' nmi 1<>"$2.in"
	while kill -0 "$1" 2>/dev/null && ((SECONDS < deadline)); do
		sleep 0.2
	done
	{
		grep -aE '^(CPU#|RIP=)' "$2.log" | tr -d '\r' | paste - - ||
			echo "QEMU itself does not answer"
		tr -d '\r' <"$3"
	} >"$4"
}

# show_hang_dump REPORT: the CPUs, the last messages, and the first frames of the user's tasks.
show_hang_dump() {
	awk '
		/NMI received|NMI: Not continuing/ { panicked = 1 }
		!panicked { if (/^(CPU#|QEMU)/) print; else before[n++] = $0; next }
		n { for (i = n > 20 ? n - 20 : 0; i < n; i++) print before[i]; n = 0 }
		/ task:/ { frames = / ppid:[02] / && !/task:corral/ ? 0 : 8; if (frames) print; next }
		/ RIP: 0010| CPU: [0-9]| lock.? held/ { print; frames = 8; next }
		frames && /\]  [a-zA-Z_][^ ]*\+0x/ && !/schedule/ { print; frames-- }
		END { for (i = n > 20 ? n - 20 : 0; i < n; i++) print before[i] }
	' "$1" | head -n 300 >&2 || true
}
