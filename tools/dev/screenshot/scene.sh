# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# In a guest: runs elastic and lfoc over the testbed, and prints the screen of `corralctl top`.
set -eu

# start CPU PROFILE: a program that is named after the profile that it follows.
start() {
	ln -s "$(command -v corral-testbed)" "/tmp/$2"
	taskset -c "$1" corralctl run -- "/tmp/$2" run --repeat "$2" >/dev/null &
}

modprobe corral_testbed
corral-testbed profiles samples/profiles/synthetic.csv >&2
modprobe -a corral_elastic corral_lfoc
tmux -u new-session -d -x 112 -y 21 corralctl top

start 0 cache_cliff
start 1 stream_copy
corralctl run -- primecount --legendre 1e16 >/dev/null &
sleep 10
# Latecomers, for which the borrower has to make room.
start 4 cache_chase
start 5 stream_scan
sleep 15
start 6 light_compute
sleep 6
tmux -u capture-pane -p -e -N
