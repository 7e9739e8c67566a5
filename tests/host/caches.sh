#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The emulator's caches, against cachegrind's and against what masks, distance and load must do.
# needs: stock
# seconds: 35
. tests/host/lib.sh

inputs=$(mktemp -d build/caches.XXXXXX)
trap 'rm -rf "$work" "$inputs"' EXIT
perl -e 'srand 1; printf "%d %x\n", rand 3e4, rand 1e5 for 1..50000' >"$inputs/text"
bzip2 -k "$inputs/text"
echo "{ count[\$1]++ } END { print length(count) }" >"$inputs/count.awk"
# Their data fits the shared cache, overflows it a little, or by far.
PROGRAMS=('gzip -c text' 'bzip2 -c text' 'bzip2 -dc text.bz2' 'xz -0 -T1 -c text' 'mawk -f count.awk text')

# Each line of the guest's output is a label, and the instructions, cycles, references and misses.
cat >"$work/guest.sh" <<'GUEST'
set -eu
modprobe corral_testbed
mkdir /tmp/node0
mount -t tmpfs -o mpol=bind:0 tmpfs /tmp/node0
cp "$1"/* /tmp/node0
cd /tmp/node0
head -c 16M /dev/zero >large
count() { echo "$1: $(taskset -c "$2" test-pmu task "exec $3 >/dev/null" h1 h0 h2 h3 | cut -d' ' -f1 | xargs)"; }
set_msr() { echo "$*" >/sys/kernel/corral_testbed/msr; }
/bin/true
count start 1 /bin/true
for program in "${@:2}"; do
	${program%% *} --version &>/dev/null || true
	count "$program" 1 "$program"
done

reuse='mawk -f count.awk text'
set_msr 1 0xc90 1
count 'one way' 1 "$reuse"
set_msr 1 0xc90 0x7ff

stream='dd if=large bs=8k status=none'
$stream count=1 >/dev/null
set_msr 1 0xd50 80
count delayed 1 "$stream"
set_msr 1 0xd50 0

# The system call is set_mempolicy, which binds the string to node 0.
echo '$node = pack "Q", 1; syscall(238, 2, $node, 64) == 0 or die "$!\n";
	$_ = "\0" x 4e6; index $_, "x" while $ARGV[0]--' >scan.pl
perl scan.pl 1
count scan 1 'perl scan.pl 40'
count remote 5 'perl scan.pl 40'
for cpu in 0 1 2 3; do count "scan $cpu" $cpu 'perl scan.pl 40' & done
wait
GUEST
run_guest() {
	tools/vm/run --no-build --timeout 1200 --machine cache8 "$work/guest.sh" "$inputs" "${PROGRAMS[@]}" >"$work/counts"
}

INSTRUCTIONS=1 CYCLES=2 REFERENCES=3 MISSES=4
counted() { sed -n "s/^$1: //p" "$work/counts" | cut -d' ' -f"$2"; }
net() { echo $(($(counted "$1" "$2") - $(counted start "$2"))); }

# within LEAST MOST FOUND REFERENCE: in percent.
within() { ((100 * $3 >= $1 * $4 && 100 * $3 <= $2 * $4)) || ! echo "$3 is not $1% to $2% of $4"; }

# The guest also counts its kernel, which ticks, copies the input and clears new pages. And
# its pages lie at random in the shared cache, where cachegrind's lie side by side.
FILE_LINES=$(($(stat -c %s "$inputs/text") / 64))
agrees_with_cachegrind() {
	local instructions private_reads private_writes shared_reads shared_writes
	read -ra command <<<"$1"
	env -C "$inputs" valgrind -q --tool=cachegrind --cache-sim=yes --I1=1048576,8,64 --D1=32768,8,64 \
		--LL=$((11 * 128 * 1024)),11,64 --cachegrind-out-file="$work/cachegrind" --log-file=/dev/null "${command[@]}" >/dev/null || return
	read -r _ instructions _ _ _ private_reads shared_reads _ private_writes shared_writes \
		< <(grep ^summary: "$work/cachegrind")
	local references=$((private_reads + private_writes)) misses=$((shared_reads + shared_writes))
	within 100 115 "$(net "$1" $INSTRUCTIONS)" "$instructions" &&
		within 100 130 "$(net "$1" $REFERENCES)" "$references" &&
		within 80 145 "$(net "$1" $MISSES)" $((misses + FILE_LINES))
}

# costs LEAST MOST LABEL BASELINE COUNTER
costs() { within "$1" "$2" "$(counted "$3" "$5")" "$(counted "$4" "$5")"; }

# Remote memory adds 100 cycles to a miss, or a fifteenth of that in a stream.
remote_is_slower() {
	within 60 150 $(($(counted remote $CYCLES) - $(counted scan $CYCLES))) $(($(counted scan $MISSES) * 100 / 15))
}

# Memory moves a line in 8 cycles. Of the four programs' time, most is spent scanning.
saturates() { within 90 130 "$(counted 'scan 1' $CYCLES)" $(($(counted 'scan 1' $MISSES) * 4 * 8)); }

check "caches: cache8 runs without a fault" run_guest
for program in "${PROGRAMS[@]}"; do
	check "caches: $program misses as in cachegrind" agrees_with_cachegrind "$program"
done
check "caches: one way multiplies the misses" costs 250 500 'one way' "${PROGRAMS[-1]}" $MISSES
check "caches: and not the private cache's" costs 97 103 'one way' "${PROGRAMS[-1]}" $REFERENCES
check "caches: remote memory is slower" remote_is_slower
check "caches: a delay of 80% leaves a request in 60 cycles" \
	within 100 140 "$(counted delayed $CYCLES)" $(($(counted delayed $REFERENCES) * 60))
check "caches: four streams slow each other" costs 115 250 'scan 1' scan $CYCLES
check "caches: and share the peak bandwidth" saturates
finish
