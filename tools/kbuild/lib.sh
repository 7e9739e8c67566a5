# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Helpers for the scripts that build and install Corral.

# shellcheck disable=SC2034 # For the scripts that source this.
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
cache=${CORRAL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/corral}

# The series of Linux that Corral builds for.
ALL_SERIES=(7.2 7.3)
is_series() { [[ " ${ALL_SERIES[*]} " == *" $1 "* && $1 != *' '* ]]; }

say() { printf 'corral: %s\n' "$*" >&2; }
die() { say "$@"; exit 1; }

# A short key for whatever is on standard input.
digest() { sha256sum | cut -c1-12; }

# with_progress TITLE LOG CMD...: runs CMD into LOG and reports on it meanwhile.
with_progress() {
	local title=$1 log=$2 owner=$BASHPID start=$SECONDS ticker status
	shift 2
	say "$title"
	(
		while sleep 1 && kill -0 "$owner" 2>/dev/null; do
			(((SECONDS - start) % 20)) ||
				say "  $((SECONDS - start)) s: $(tail -n 1 "$log" | cut -c1-90)"
		done
	) </dev/null >/dev/null 9>&- &
	ticker=$!
	# Not `CMD || status=$?`, which would turn off `set -e` inside a function.
	set +e
	(set -e; "$@") </dev/null >"$log" 2>&1
	status=$?
	set -e
	kill "$ticker" 2>/dev/null || true
	((status == 0)) && return
	tail -n 25 "$log" >&2
	die "that step failed; its whole log is $(basename "$log") in ${CORRAL_HOST_CACHE:-$cache}"
}

# cached NAME TITLE CMD...: runs `CMD... $cache/NAME` unless that has succeeded before.
# The stamp is written last, so an interrupted step runs again; CMD must cope with leftovers.
cached() {
	local entry=$cache/$1 title=$2
	shift 2
	[[ -e $entry.done ]] && return
	mkdir -p "$cache" || die "cannot create $cache; set CORRAL_CACHE to a writable folder"
	exec 9>"$entry.lock"
	until flock -n 9; do
		say "waiting for another run that is making $entry"
		flock --timeout 60 9 || true
	done
	if [[ ! -e $entry.done ]]; then
		with_progress "$title" "$entry.log" "$@" "$entry"
		touch "$entry.done"
	fi
	exec 9>&-
}
