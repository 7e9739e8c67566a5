#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# `corralctl top` in a real terminal, which tmux provides, showing a saved snapshot.
# seconds: 3
# shellcheck disable=SC2317 # Helpers take functions by name.
set -o pipefail
. tests/host/lib.sh

tmux() { command tmux -u -f /dev/null -S "$work/socket" "$@"; }
trap 'tmux kill-server; rm -rf "$work"' EXIT
unset NO_COLOR COLUMNS

# 256 CPUs, and 3,000 applications of which the first 64 have four each.
jq -n '{version: 1, plugins: ["elastic"], state: "running", scope: "all", cpus: [range(256)],
	groups: [range(8) | {id: ., cpus: [range(32 * .; 32 * . + 32)], core_type: "big"}],
	applications: [range(3000) | {id: ., name: "job\(.)\u001b[2J", origin: "scope", pid: (. + 100),
		threads: 4, runnable: 4, malleable: true, has_runtime: true, confined: (. < 64),
		cpus: [range(4 * .; 4 * . + 4) | select(. < 256)]}]}' >"$work/saved.json"

shows() { [[ $(tmux capture-pane -p "${@:2}") == *"$1"* ]]; }
# A frame may reach the terminal in parts.
await() { (eventually shows "$@") || ! tmux capture-pane -p; }

# start [VARIABLE=VALUE]: runs it in a new terminal of 80 by 24, between two looks at the settings.
start() {
	tmux new-session -d -x 80 -y 24 bash -c "trap : HUP; stty -g >$work/before
		env $* sh -c 'echo \$\$ >$work/pid; exec corralctl top --from $work/saved.json'
		echo \$? >$work/status; stty -g | cmp - $work/before && echo restored && sleep infinity"
	await 'of 3000'
}

# gives_the_terminal_back COMMAND...: COMMAND ends it.
gives_the_terminal_back() {
	start && "$@" && await restored && [[ $(<"$work/status") == 0 ]] &&
		[[ $(tmux display-message -p '#{alternate_on}#{cursor_flag}') == 01 ]]
}
terminate() { kill -TERM "$(<"$work/pid")"; }

ends_when_its_terminal_does() {
	start && tmux kill-session && eventually has_ended "$(<"$work/pid")"
}

follows_keys_and_resizing() {
	start && await ' 0-31    AAAABBBB' && await 'job0\u{1b}[2J' && ! shows '2999' &&
		tmux send-keys End && await '-3000 of 3000' &&
		tmux resize-window -x 40 -y 12 && await 'press c for all' &&
		tmux resize-window -x 200 -y 60 && await 'group 7'
}

no_color_leaves_only_attributes() {
	start && await '[38;5;' -e && start NO_COLOR=1 && await '[7m' -e &&
		! tmux capture-pane -pe | grep $'\e\[[0-9;]*[349][0-8]'
}

prints_one_plain_frame_to_a_pipe() {
	corralctl top --from "$work/saved.json" >"$work/frame" &&
		[[ $(grep -c malleable "$work/frame") == 3000 ]] && ! grep $'\e' "$work/frame" &&
		corralctl top --from "$work/saved.json" | head -n 1
}

check "top: q gives the terminal back" gives_the_terminal_back tmux send-keys q
check "top: Ctrl-C gives the terminal back" gives_the_terminal_back tmux send-keys C-c
check "top: SIGTERM gives the terminal back" gives_the_terminal_back terminate
check "top: ends when its terminal does" ends_when_its_terminal_does
check "top: follows keys and resizing" follows_keys_and_resizing
check "top: NO_COLOR leaves only attributes" no_color_leaves_only_attributes
check "top: prints one plain frame to a pipe" prints_one_plain_frame_to_a_pipe
finish
