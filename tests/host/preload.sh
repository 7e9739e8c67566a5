#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Programs run under the preload as they do without it.
# seconds: 22
# shellcheck disable=SC2317 # Helpers take functions by name.
. tests/host/lib.sh
. tests/omp/mock/lib.sh

sources=$PWD/tests/omp
export OMP_NUM_THREADS=2 KMP_DUPLICATE_LIB_OK=TRUE
ulimit -c 0

# build_scopes COMPILER LIBRARY COPY: own-* are linked with the renamed COPY, and usual-* are not.
build_scopes() {
	local kind
	mkdir "$work/$1" && cd "$work/$1" &&
		sed "s/$2/$3/g" "$("$1" -print-file-name="$2")" >"$3" &&
		"${COMPILE[@]}" -rdynamic "$sources/scopes/host.c" -o host || return
	for kind in LOOPS BARE; do
		"$1" -O2 -Wall -Werror -fopenmp -fPIC -shared -D"$kind" "$sources/scopes/library.c" -o "usual-${kind,,}.so" &&
			sed "s/$2/$3/g" "usual-${kind,,}.so" >"own-${kind,,}.so" || return
	done
	# What root.so brings in sees its library before their own.
	gcc -shared -Wl,--no-as-needed -L. -l:own-loops.so -l:own-bare.so -o pair.so &&
		"$1" -O2 -fopenmp -fPIC -DCONSTRUCTOR -c "$sources/scopes/library.c" &&
		gcc -shared -Wl,-z,now library.o -L. -l:own-loops.so -l:"$3" -o early.so &&
		gcc -shared -Wl,--no-as-needed -L. -l:own-loops.so -l:own-bare.so -l:"$2" -o root.so
}

# same_run COMMAND...: it succeeds, and says the same under the preload with a page and without.
same_run() {
	local bare
	bare=$(bounded "$@" 2>&1) || ! echo "without the preload, '$*' said: $bare" || return
	is "$bare" merged mocked "$@" && is "$bare" merged bounded env LD_PRELOAD="$PRELOAD" "$@"
}
merged() { "$@" 2>&1; }

# calls_reach_their_library COMPILER LIBRARY COPY
calls_reach_their_library() {
	local binding kind own usual steps
	build_scopes "$@" || return
	export LD_LIBRARY_PATH=$PWD
	for binding in now lazy; do
		for kind in loops bare; do
			own=own-$kind.so usual=usual-$kind.so
			for steps in "$binding:$own global:$2 run:$own" "global:$2 $binding:$own run:$own" \
				"now:$2 $binding:$own run:$own" \
				"$binding:$own $binding:$usual run:$usual run:$own run:$usual" \
				"$binding:root.so run:$own" "now:$2 now:$3 $binding:pair.so global:$2 run:$own" \
				"now:$2 now:$3 $binding:$own run:$own close:$own $binding:$usual run:$usual"; do
				# shellcheck disable=SC2086 # Each word is a step.
				same_run ./host $steps || return
			done
			# A copy of libomp that is in use crashes by itself once another is global.
			[[ $1 == clang ]] || same_run ./host "$binding:$own" "run:$own" "global:$2" "run:$own" || return
		done
		own=own-loops.so usual=usual-loops.so
		same_run ./host "$binding":{"$own","$usual"} "threads:$usual" run:{"$own","$usual"} &&
			same_run ./host "$binding":{"$own","$usual"} "nest:$own" "run:$usual" &&
			same_run ./host "now:$2" "$binding:early.so" "run:$own" || return
	done
	# Each entry point is bound at its first call, and stays so whatever else comes and goes.
	[[ $1 == clang ]] || same_run ./host "lazy:$own" "run_static:$own" "global:$2" "run_dynamic:$own" \
		{now,close}:libresolv.so.2 run_{static,dynamic}:"$own"
}

# These two use what was built for libgomp.
forks_do_not_hang() { cd "$work/gcc" && LD_LIBRARY_PATH=$PWD same_run ./host {now,forks}:own-loops.so; }

first_calls_do_not_race() {
	cd "$work/gcc" && cp usual-loops.so second.so &&
		gcc -fsanitize=thread -rdynamic "$sources/scopes/host.c" -o sanitized-host &&
		LD_LIBRARY_PATH=$PWD same_run ./sanitized-host {now,spawn}:{usual-loops,second}.so
}

a_weak_entry_point_needs_no_library() { "${COMPILE[@]}" "$sources/scopes/weak.c" -o "$work/weak" && same_run "$work/weak"; }

# A third copy becomes global between the import of each wheel and its use, as `import torch` does.
python_wheels_keep_their_libraries() {
	local wheels order
	wheels=$(tools/env/fetch wheels) || return
	for order in 'sklearn.cluster xgboost' 'xgboost sklearn.cluster'; do
		# shellcheck disable=SC2086 # Each word is a module.
		PYTHONPATH=$wheels OPENBLAS_NUM_THREADS=1 same_run python3 -c '
import ctypes, importlib, sys
for module in sys.argv[1:]:
    importlib.import_module(module)
ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)
import numpy, sklearn.cluster, xgboost
points = numpy.random.default_rng(1).integers(0, 100, (4000, 4)).astype(float)
means = sklearn.cluster.KMeans(3, init=points[:3], n_init=1, max_iter=5).fit(points)
trees = xgboost.train({}, xgboost.DMatrix(points, means.labels_), 3)
print(round(means.inertia_), trees.predict(xgboost.DMatrix(points)).round().sum())
copies = {line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}
assert len(copies) == 3, copies' $order || return
	done
}

# sanitized NAME: alone, from a shell that sets its options, and with its library preloaded too.
sanitized() {
	local program=$work/$1 library
	gcc -O1 -fopenmp -fsanitize="$1" "$sources/phases.c" -o "$program" || return
	library=$(ldd "$program" | awk '/lib[at]san/ { print $3 }')
	# ThreadSanitizer does not know libgomp's barriers, and is told to ignore the test's own code.
	printf 'race:%s\n' threads_in_a_loop visit settle_tally >"$work/suppressions"
	export TSAN_OPTIONS=suppressions=$work/suppressions
	# shellcheck disable=SC2016 # For the inner shell.
	same_run "$program" dynamic && same_run sh -c 'ASAN_OPTIONS=detect_leaks=1 "$0" dynamic; exit $?' "$program" &&
		is '' merged env LD_PRELOAD="$PRELOAD:$library:$work/libcorral_mock.so" "$program" dynamic
}

# restricted PROGRAM STEP...
restricted() { mocked MOCK_TARGET=1 "$@"; }

filters_see_none_of_its_calls() {
	restricted omp-restricted filter loop && restricted omp-restricted unseen loop &&
		restricted omp-restricted direct loop && restricted omp-restricted parked watcher direct loop &&
		restricted omp-restricted shared omp-restricted parked direct loop &&
		restricted omp-restricted shared omp-restricted unseen loop &&
		restricted unshare --pid --fork --mount --mount-proc omp-restricted exec omp-restricted loop &&
		restricted omp-restricted exec omp-restricted loop &&
		restricted omp-restricted parked watcher filter loop loop &&
		restricted llvm-restricted parked watcher filter loop loop
}

the_watcher_ends_with_the_librarys_threads() {
	restricted omp-restricted watcher pause watcher parked pause && restricted llvm-restricted watcher pause
}

a_root_with_only_libc_will_do() {
	local root=$work/root
	mkdir "$root" && ldd /usr/bin/printenv | grep -o '/[^ ]*' | xargs cp --parents -t "$root" /usr/bin/printenv &&
		is libc.so.6 merged env LD_PRELOAD="$PRELOAD:libc.so.6" chroot "$root" printenv LD_PRELOAD &&
		is libc.so.6 merged env LD_PRELOAD="$PRELOAD:libc.so.6" python3 -c 'import os, sys
os.chroot(sys.argv[1])
os.execve("/usr/bin/printenv", ["printenv", "LD_PRELOAD"], os.environ)' "$root" &&
		cp --parents "$PRELOAD" "$root" &&
		is "$PRELOAD" merged env LD_PRELOAD="$PRELOAD" chroot "$root" printenv LD_PRELOAD &&
		echo 'another build' >>"$(find "$root" -name libc.so.6)" &&
		is libc.so.6 merged env LD_PRELOAD="$PRELOAD:libc.so.6" chroot "$root" printenv LD_PRELOAD
}

build_mock || exit
check "preload: calls reach their own libgomp" calls_reach_their_library gcc libgomp.so.1 libgomq.so.1
check "preload: calls reach their own libomp" calls_reach_their_library clang libomp.so.5 libomq.so.5
check "preload: AddressSanitizer" sanitized address
check "preload: ThreadSanitizer" sanitized thread
check "preload: a lack of descriptors passes" restricted omp-restricted no-files loop files parked
for name in forks_do_not_hang first_calls_do_not_race a_weak_entry_point_needs_no_library \
	python_wheels_keep_their_libraries filters_see_none_of_its_calls \
	the_watcher_ends_with_the_librarys_threads a_root_with_only_libc_will_do; do
	check "preload: $name" "$name"
done
finish
