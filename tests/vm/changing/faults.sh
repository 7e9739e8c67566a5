# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Makes allocations fail: those of slabs and of pages, with one of Corral's modules on the stack.

FAULTS=(/sys/kernel/debug/{failslab,fail_page_alloc})
# The guest has no other modules.
MODULES_START=0xffffffffa0000000
MODULES_END=0xffffffffff000000
MAX_FAULTS=1000000000

set_faults() {
	local kind
	for kind in "${FAULTS[@]}"; do echo "$2" >"$kind/$1"; done
}

prepare_faults() {
	set_faults probability 0
	set_faults interval 1
	set_faults task-filter Y
	set_faults times "$MAX_FAULTS"
	set_faults verbose 0
	set_faults ignore-gfp-wait N
	set_faults stacktrace-depth 32
	set_faults require-start "$MODULES_START"
	set_faults require-end "$MODULES_END"
	echo N >"${FAULTS[1]}/ignore-gfp-highmem"
	echo 0 >"${FAULTS[1]}/min-order"
	trap 'set_faults probability 0' EXIT
}

# spare FUNCTION: no allocation fails below that function of the kernel.
spare() {
	local start end
	{ read -r start _ && read -r end _; } < <(grep -m1 -A1 " $1\$" /proc/kallsyms)
	set_faults reject-start "0x$start"
	set_faults reject-end "0x$end"
}

# Whether an allocation has failed since `times` was last set.
has_struck() { (($(<"${FAULTS[0]}/times") + $(<"${FAULTS[1]}/times") < 2 * MAX_FAULTS)); }

# arm TID: its allocation number $nth fails, and all later ones too if $lasting is 1.
arm() {
	echo "${lasting:?}" >"/proc/$1/make-it-fail"
	echo "${nth:?}" >"/proc/$1/fail-nth"
}

disarm() {
	echo 0 >"/proc/$1/make-it-fail"
	echo 0 >"/proc/$1/fail-nth"
}

# armed FUNCTION [ARGUMENT...]: runs it in this shell.
armed() {
	local status=0
	arm "$BASHPID"
	"$@" 2>/dev/null || status=$?
	disarm "$BASHPID"
	return "$status"
}

# armed_program COMMAND...
armed_program() { (arm "$BASHPID" && exec "$@" 2>/dev/null); }

# strike FUNCTION [ARGUMENT...]: calls it, and leaves it to `has_struck` to say what it met.
strike() {
	echo "$*: allocation $nth, lasting $lasting" >&2
	set_faults times "$MAX_FAULTS"
	"$@"
}

# next_in_share NUMBER FIRST: sets REPLY to the allocation that a full sweep fails after that one.
#
# With SHARE=I/N, N guests divide a sweep. All fail the FIRST allocation, and then every Nth.
next_in_share() {
	local share=${SHARE:-1/1}
	REPLY=$(($1 + ($1 == $2 ? ${share%/*} : ${share#*/})))
}

# sweep ABOUT FUNCTION [ARGUMENT...]: FUNCTION arms an operation of ABOUT so many allocations.
#
# With SWEEP=all each of them fails alone, and with SWEEP=lasting each with all that follow.
# Otherwise SEED picks one allocation, and one of those two ways.
sweep() {
	local nth lasting=0 start=$SECONDS draw
	prepare_faults
	set_faults probability 100
	if [[ -n ${SWEEP:-} ]]; then
		[[ $SWEEP != lasting ]] || lasting=1
		for ((nth = 1; ; nth = REPLY)); do
			strike "${@:2}"
			has_struck || break
			next_in_share "$nth" 1
		done
		echo "# ${*:2}: under $nth allocations, $((SECONDS - start)) s" >>/tmp/sweeps
		nth=$((nth - 1))
	else
		read -r draw _ <<<"$(cksum <<<"${SEED:-1} $1 $2")"
		lasting=$((draw / $1 % 2))
		for ((nth = draw % $1 + 1; nth > 0; nth /= 2)); do
			strike "${@:2}"
			! has_struck || break
		done
	fi
	set_faults probability 0
	((nth > 0)) || fail "${*:2} met no allocation"
}
