# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Finds the kernel's complaints in a console log.

# Anchored, so that a message which only mentions such a word does not count.
LINE_START='^(\[[^]]*\] ?)+'
OOPS="${LINE_START}Oops: "
FAULT="$LINE_START(WARNING: |BUG[: ]|kernel BUG at |Oops: |Kernel panic|UBSAN: "
FAULT+="|rust_kernel: panicked|watchdog: BUG|INFO: task .* blocked|INFO: trying to register"
FAULT+="|(rcu: )?INFO: rcu.* stall)"

has_fault() { grep -aqE "$FAULT" "$1"; }
has_oops() { grep -aqE "$OOPS" "$1"; }

# Whether the first fault is a breakpoint that memory no longer holds. The kernel puts one in while
# it patches an instruction, and an emulated CPU can keep its translation of that.
has_stale_breakpoint() {
	grep -aE -m 1 "$FAULT" "$1" | grep -aq 'Oops: int3' &&
		[[ $(grep -aE -m 1 "${LINE_START}Code: " "$1") =~ ([0-9a-f]{2})\ \< && ${BASH_REMATCH[1]} != cc ]]
}

# Whether the first fault is an RCU stall from before any module of Corral's, which would taint the
# kernel. On a busy host, an emulated CPU can lose its timer while the guest boots.
has_untainted_stall() {
	grep -aE -m 1 "$FAULT" "$1" | grep -aq 'INFO: rcu.* stall' &&
		grep -aE -m 1 "${LINE_START}CPU: .* Comm: " "$1" | grep -aq ' Not tainted '
}

# Shows the first fault, as later ones tend to follow from it, or else the last lines.
show_console() {
	local first
	first=$(grep -anE -m 1 "$FAULT" "$1" | cut -d: -f1) || true
	if [[ -n $first ]]; then
		sed -n "$((first > 10 ? first - 10 : 1)),$((first + 200))p" "$1"
	else
		tail -n 30 "$1"
	fi | tr -d '\r' >&2
}
