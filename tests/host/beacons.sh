#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# corral-cc, corralctl fit and corralctl batch, with no module.
# seconds: 12
# shellcheck disable=SC2317 # Helpers take functions by name.
set -o pipefail
. tests/host/lib.sh

sources=$PWD/tests/beacon
cd "$work" || exit

# Training logs no loop below 50 us, so each must take several times that on a fast host.
SIZE=2000
declare -A CLASSES=([listing3]=stream [listing4_outer]=reuse [listing4_inner]=stream [gemm]=reuse
	[syrk]=reuse [trmm]=reuse [lu]=reuse [cholesky]=reuse [trisolv]=reuse [atax]=reuse [jacobi]=reuse
	[floyd]=reuse [fir]=reuse [transpose]=stream [triad]=stream [rows]=reuse [hoisted]=stream)
declare -A SIZES=([gemm]=150 [syrk]=150 [trmm]=150 [lu]=200 [cholesky]=200 [jacobi]=150 [floyd]=150
	[fir]=300 [listing4_outer]=300)

# For each function of idioms.cpp, the class and precision of its last nest, and its footprint in
# tenths of a matrix.
declare -A IDIOMS=([copied_back]='reuse precise 20' [swapped]='reuse precise 20' [by_parity]='reuse precise 20'
	[toggled]='reuse precise 20' [converging]='reuse expected 20' [cube]='reuse precise 19'
	[backwards]='reuse precise 5' [two_products]='reuse precise 20' [short_calls]='reuse precise 20'
	[in_globals]='reuse precise 20' [in_a_struct]='reuse precise 20' [in_vectors]='reuse precise 20'
	[in_rows]='reuse expected 10' [each_input]='reuse precise 20')
SIDE=360

# Debian's clang does not check by default that a pass has left valid code.
corral-cc() { command corral-cc -fverify-intermediate-code "$@"; }
corral-c++() { command corral-c++ -fverify-intermediate-code "$@"; }

# build NAME OPTION...: what the compiler says goes to NAME.said.
build() { corral-cc -O2 -Wall -Werror "${@:2}" -o "$1" "$sources/kernels.c" -lm 2>"$1.said" || ! cat "$1.said"; }

build_all() {
	build training --corral-train && build untrained -Rpass=corral-beacon -Rpass-missed=corral-beacon &&
		clang -O2 -o plain "$sources/kernels.c" -lm &&
		clang -O1 -fno-builtin -DCOUNT_BYTES -fsanitize-coverage=func,trace-loads,trace-stores -c "$sources/kernels.c" &&
		clang -o counting kernels.o -lm &&
		corral-c++ -O2 -Wall -Werror --corral-train -o idioms "$sources/idioms.cpp" &&
		clang++ -O2 -o plain-idioms "$sources/idioms.cpp"
}

# logged FUNCTION LOG FIELDS: of its last run.
logged() { grep " $1 " "$2" | tail -n 1 | cut -d ' ' -f "$3"; }
is_near() { (($1 * 10 >= $2 * 9 && $1 * 10 <= $2 * 11)) || ! echo "$1 is not within 10% of $2"; }

forecast_is_right() {
	local size=${SIZES[$1]:-$SIZE} output
	output=$(./plain "$1" "$size") && is "$output" ./untrained "$1" "$size" &&
		CORRAL_BEACON_LOG=timed is "$output" ./training "$1" "$size" &&
		is "${CLASSES[$1]} precise" logged "$1" timed 6,7 &&
		is_near "$(logged "$1" timed 8)" "$(./counting "$1" "$size")"
}

idiom_is_understood() {
	local class precision tenths
	read -r class precision tenths <<<"${IDIOMS[$1]}"
	CORRAL_BEACON_LOG=$1.log is "$(./plain-idioms "$1" $SIDE)" ./idioms "$1" $SIDE &&
		is "$class $precision" logged "$1" "$1.log" 6,7 &&
		is_near "$(logged "$1" "$1.log" 8)" $((SIDE * SIDE * 8 * tenths / 10))
}

a_size_that_the_nest_changes_is_not_read_beforehand() {
	CORRAL_BEACON_LOG=growing.log ./idioms growing $SIDE && grep -q sweep_globals growing.log &&
		! grep ' growing reuse precise' growing.log
}

the_length_of_a_row_is_no_difference_of_made_up_addresses() {
	awk -v most=$((SIDE * SIDE * 8 * 2)) '$8 > most || $NF + 0 > most * 4 { print; exit 1 }' in_rows.log
}

an_inner_beacon_does_not_end_the_outer_one() {
	corral-cc -O2 --corral-train "$sources/nested.c" -o nested && CORRAL_BEACON_LOG=both ./nested &&
		awk '{ $10 = 1000000000; print }' both | corralctl fit /dev/stdin -o nested.model &&
		corral-cc -O2 --corral-model=nested.model "$sources/nested.c" -o nested && CORRAL_BEACON_LOG=outer ./nested &&
		is 2 eval 'cut -d " " -f 3 both | sort -u | wc -l' && is expected cut -d ' ' -f 7 outer
}

a_loop_that_calls_kernels_through_a_pointer_leaves_the_beacons_to_them() {
	corral-cc -O2 -Rpass-missed=corral-beacon -c "$sources/../../tools/dev/bench/kernels/dense.c" \
		2>dense.said && is 1 grep -c 'no beacon: it hands its data' dense.said
}

remarks_name_each_decision() {
	is 3 grep -c 'listings.h.*no beacon: it has no access to an array' untrained.said &&
		grep -q 'kernels.c.*no beacon: it is hoisted into' untrained.said &&
		grep -q 'listings.h.*no beacon: its trip count is unknown until it is trained' untrained.said &&
		grep -q 'precise reuse beacon; loops: 3, accesses: 3, not trained' untrained.said
}

# A model made of exact times keeps this from depending on the speed of the machine.
a_model_is_embedded_and_thresholds_hold() {
	CORRAL_BEACON_LOG=few ./training search 1200 && CORRAL_BEACON_LOG=few ./training gemm 200 &&
		awk '$5 == "search" { $10 = 16000000; print } $5 == "gemm" { $10 = 1000 * $NF; print }' few >exact &&
		corralctl fit exact -o model && build trained --corral-model=model && [[ ! -s trained.said ]] || return
	export CORRAL_BEACON_LOG=fired
	is "$(./plain search 1500)" ./trained search 1500 && is 'stream expected' logged search fired 6,7 &&
		is_near "$(logged search fired 8)" 11520000 && is_near "$(logged search fired 9)" 16000000 &&
		./trained gemm 40 && is_near "$(logged gemm fired 9)" 64000000 &&
		rm fired && ./trained gemm 36 && ./trained syrk 100 && [[ ! -e fired ]]
}

# An iteration takes 1,000 ns up to the size 100, and 3,000 ns from 200 on.
a_forecast_follows_the_knee() {
	local size
	for size in 70 100 200 280; do CORRAL_BEACON_LOG=sizes ./training gemm $size || return; done
	awk '$5 == "gemm" { $10 = sprintf("%.0f", ($11 > 100 ? 3000 : 1000) * $NF); print }' sizes |
		corralctl fit /dev/stdin -o knee.model && build knee --corral-model=knee.model || return
	export CORRAL_BEACON_LOG=knees
	./knee gemm 85 && is_near "$(logged gemm knees 9)" $((1000 * 85 ** 3)) &&
		./knee gemm 400 && is_near "$(logged gemm knees 9)" $((3000 * 400 ** 3))
}

# seal LINE...: a model with these lines.
seal() {
	printf '%s\n' "$@"
	printf 'end %08x\n' "$(printf %s "$@" | gzip | tail -c 8 | od -An -N4 -tu4)"
}

files_of_version_1_are_read_whole() {
	local gemm search
	gemm=$(logged gemm few 3-5) search=$(logged search few 3-5)
	seal 'corral-beacon-model 1' "$gemm 1.000000e6 2.000000e5 3.000000e4 4.000000e2" \
		"$search 0.000000e0 2.000000e1/1000000" >old.model && build old --corral-model=old.model || return
	export CORRAL_BEACON_LOG=old.log
	./old gemm 100 && is 721000000 logged gemm old.log 9 && ./old search 100 && is '8000000 20000000' logged search old.log 8,9 &&
		printf '1 timed %s stream expected 8 1 %d %s\n' "$search" 3000 1000/1000 "$search" 9000 3000/2000 |
		corralctl fit /dev/stdin -o old.model && grep -x "$search .* 3.000000e0/1500" old.model
}

refused_model() { complains "the model bad cannot be used: $1" build suspicious --corral-model=bad && [[ ! -e suspicious ]]; }

a_bad_model_fails_the_build() {
	sed '2s/e/e1/3' model >bad && refused_model '' &&
		head -n 2 model >bad && refused_model 'it is cut short' &&
		sed '1s/2/3/' model >bad && refused_model 'it has a version other than 1 or 2' &&
		seal 'corral-beacon-model 2' '1 2 f 0 1 1@many' >bad && refused_model 'line 2 is damaged' &&
		rm bad && refused_model 'No such file'
}

a_stale_model_is_named_and_not_used() {
	awk '{ $4 = 1; print }' exact | corralctl fit /dev/stdin -o stale && build suspicious --corral-model=stale &&
		grep -q 'the model stale is stale for a loop in gemm' suspicious.said && build bare && cmp bare suspicious
}

objects_depend_on_their_model() {
	corral-cc -O2 --corral-model=model -MMD -c "$sources/no-heap.c" && grep -qw model no-heap.d
}

only_a_link_gets_the_library() {
	echo '-c -o listed.o' >options
	corral-cc -O2 -Werror --corral-train @options "$sources/no-heap.c" &&
		corral-cc -Werror -r listed.o -o partial.o && nm -u partial.o | grep corral_nest_begin &&
		corral-cc -Werror -Xlinker -E -Xlinker -S partial.o -o linked && ./linked && corral-cc -v
}

logging_does_not_allocate() {
	corral-cc -O2 --corral-train "$sources/no-heap.c" -o no-heap && CORRAL_BEACON_LOG=heapless ./no-heap &&
		is 1 grep -c timed heapless && CORRAL_BEACON_LOG=none/log ./no-heap 2>said && grep 'cannot write.*none/log' said
}

beacons_outlast_the_loss_of_descriptors() {
	local root=${sources%/tests/beacon}
	gcc -Wall -Werror -pthread -I"$root"/{rust/uapi,tools/libcorral/include} "$sources/descriptors.c" \
		"$root"/{tests/omp/mock/device.c,build/bin/libcorral.a} -o descriptors && ./descriptors
}

the_library_loads_only_the_c_library() { ! readelf -d "$sources/../../build/bin/libcorral.so" | grep NEEDED | grep -v 'libc\.\|ld-linux'; }

bad_logs_are_named() {
	complains 'line 1 is not of a log' corralctl fit model && complains 'no loop was timed' corralctl fit /dev/null &&
		complains 'line 2 is cut short' corralctl fit <(head -c -3 exact) &&
		complains '"exact" is not a model' corralctl fit exact -o exact && [[ ! -e beacons.model ]]
}

every_exit_completes() {
	corral-c++ -O2 -o exits "$sources/exits.cpp" && CORRAL_BEACON_LOG=ways is 10t0t1t0 ./exits rbtetrpe 1000 &&
		is 8 grep -c sweep ways
}

other_code_is_unchanged() {
	echo 'struct node { struct node *next; }; int length(struct node *at) { int n = 0; for (; at; at = at->next) n++; return n; }' >list.c
	corral-cc -O2 -c list.c -o with.o && clang -O2 -c list.c && cmp with.o list.o &&
		corral-cc -c "$sources/kernels.c" -o with.o && clang -c "$sources/kernels.c" && cmp with.o kernels.o
}

bzip2_passes_its_tests() {
	local source
	source=$("$sources/../../tools/env/fetch" bzip2) || return
	cp -r "$source" bzip2 && make -sC bzip2 -j2 CC='corral-cc -fverify-intermediate-code --corral-train' libbz2.a bzip2 &&
		CORRAL_BEACON_LOG=$PWD/bzip2.log make -sC bzip2 test && corralctl fit bzip2.log -o bzip2.model &&
		make -sC bzip2 clean && make -sC bzip2 -j2 CC="corral-cc --corral-model=$PWD/bzip2.model" libbz2.a bzip2 test &&
		nm -u bzip2/bzip2 | grep corral_nest_begin
}

cmake_takes_the_wrapper() {
	mkdir project && cat >project/CMakeLists.txt <<-END
		cmake_minimum_required(VERSION 3.20)
		project(beacons C CXX)
		add_executable(exits $sources/exits.cpp)
	END
	CC=corral-cc CXX=corral-c++ cmake -DCMAKE_BUILD_TYPE=Release -S project -B project/out && cmake --build project/out &&
		CORRAL_BEACON_LOG=cmake.log is t project/out/exits t 2000 && is 1 grep -c sweep cmake.log
}

a_batch_reports_each_job() {
	printf '\xef\xbb\xbfecho one\r\n# no job\n\nexit 3\nkill -9 $$ # \e[2J\ncat; echo two' >list
	corralctl batch list -j 1 --status statuses >printed 2>said
	is 1 echo $? && is $'one\ntwo' cat printed && grep -q '^2 ok, 2 failed, 0 not run' said && ! grep $'\e' said &&
		is '[[1,0,null],[4,3,null],[5,null,9],[6,0,null]]' jq -sc 'map([.line, .status, .signal])' statuses &&
		complains 'File exists' corralctl batch list --status statuses &&
		printf 'touch ran\n\0' | complains 'line 2 has a NUL' corralctl batch - && [[ ! -e ran ]]
}

a_batch_keeps_its_cores_busy_and_passes_signals_on() {
	seq -f 'touch began%g; sleep infinity; true' 5 >list
	corralctl batch list -j 3 2>said &
	eventually test -e began1 -a -e began2 -a -e began3 && kill $!
	wait $!
	is 143 echo $? && [[ ! -e began4 ]] && grep -q '^0 ok, 3 failed, 2 not run' said
}

# shellcheck disable=SC2016 # For the jobs.
a_batch_survives_a_hangup_under_nohup() {
	printf 'kill -HUP $PPID $$; echo %d\n' 1 2 3 >list
	is $'1\n2\n3' nohup corralctl batch list -j 1
}

a_batch_continues_a_line_after_a_backslash() {
	printf 'echo one \\\n\ttwo\necho three\n' >list
	is $'one two\nthree' corralctl batch list -j 1 &&
		printf 'touch ran\necho \\\n' | complains 'line 2 ends in a backslash' corralctl batch - && [[ ! -e ran ]]
}

# Mapped files are left out, since how much of them is resident varies by chance.
# shellcheck disable=SC2016 # For the last job.
own_kb() { { yes : | head -n "$1"; echo 'awk "/RssAnon/ { print \$2 }" /proc/$PPID/status'; } | corralctl batch -q -j 4 - 2>/dev/null; }
a_batchs_memory_is_flat() { (($(own_kb "${BATCH_JOBS:-10000}") <= $(own_kb 100) + 200)); }

check "beacons: the kernels build" build_all
for kernel in "${!CLASSES[@]}"; do
	check "beacons: the footprint, class and output of $kernel" forecast_is_right "$kernel"
done
for idiom in "${!IDIOMS[@]}"; do
	check "beacons: the footprint, class and output of $idiom" idiom_is_understood "$idiom"
done
for name in a_size_that_the_nest_changes_is_not_read_beforehand an_inner_beacon_does_not_end_the_outer_one \
	the_length_of_a_row_is_no_difference_of_made_up_addresses \
	a_loop_that_calls_kernels_through_a_pointer_leaves_the_beacons_to_them \
	remarks_name_each_decision a_model_is_embedded_and_thresholds_hold a_bad_model_fails_the_build \
	a_forecast_follows_the_knee files_of_version_1_are_read_whole the_library_loads_only_the_c_library \
	a_stale_model_is_named_and_not_used objects_depend_on_their_model only_a_link_gets_the_library \
	logging_does_not_allocate beacons_outlast_the_loss_of_descriptors \
	bad_logs_are_named every_exit_completes other_code_is_unchanged cmake_takes_the_wrapper \
	a_batch_reports_each_job a_batch_keeps_its_cores_busy_and_passes_signals_on a_batchs_memory_is_flat \
	a_batch_survives_a_hangup_under_nohup a_batch_continues_a_line_after_a_backslash; do
	check "beacons: $name" "$name"
done
! is_full || check "beacons: bzip2_passes_its_tests" bzip2_passes_its_tests
finish
