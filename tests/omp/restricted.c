// SPDX-License-Identifier: GPL-2.0
/*
 * A program that restricts itself. Each argument is a step:
 *
 *	loop		run a loop that can adapt
 *	parked		run one that a single thread must run
 *	filter		install a seccomp filter in all threads, which kills at
 *			the calls that the preload and its mock make
 *	direct		the same through syscall() alone
 *	unseen		the same past the preload, as ctypes does; it allows prctl
 *	shared		install a harmless one, and run a command as if
 *			`corralctl run` had worked under it
 *	exec		install one that allows loading, and run the further
 *			arguments as a command
 *	no-files	allow no more descriptors, until the step "files"
 *	watcher		wait for the preload's thread
 *	pause		end the library's threads, and expect that one gone too
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "check.h"

static typeof(syscall) *system_call = syscall;

static void kill_at(int call)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(code) / sizeof(*code), code };

	CHECK(!system_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
			   &filter));
}

static void install_filter(bool may_open, bool may_prctl)
{
	kill_at(SYS_ioctl);
	kill_at(SYS_fcntl);
	kill_at(SYS_poll);
	kill_at(SYS_memfd_create);
	if (!may_open)
		kill_at(SYS_openat);
	if (!may_prctl)
		kill_at(SYS_prctl);
}

static void limit_files(rlim_t files)
{
	struct rlimit limit;

	CHECK(!getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = files;
	CHECK(!setrlimit(RLIMIT_NOFILE, &limit));
}

static bool has_watcher(void)
{
	bool found = false;
	glob_t paths;

	CHECK(!glob("/proc/self/task/*/comm", 0, NULL, &paths));
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		FILE *file = fopen(paths.gl_pathv[i], "r");
		char name[32];

		if (!file)
			continue;
		found |= fgets(name, sizeof(name), file) && !strcmp(name, "corral-watch\n");
		fclose(file);
	}
	globfree(&paths);
	return found;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "loop")) {
			threads_in_a_loop();
		} else if (!strcmp(argv[i], "parked")) {
			await_target_of_one();
		} else if (!strcmp(argv[i], "filter")) {
			CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
			install_filter(false, false);
		} else if (!strcmp(argv[i], "direct")) {
			CHECK(!syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
			install_filter(false, false);
		} else if (!strcmp(argv[i], "unseen")) {
			system_call = dlsym(dlopen("libc.so.6", RTLD_LAZY), "syscall");
			CHECK(!system_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
			install_filter(getenv("CORRAL_SECCOMP_FILTERS"), true);
		} else if (!strcmp(argv[i], "shared")) {
			CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
			kill_at(SYS_reboot);
			setenv("CORRAL_SECCOMP_FILTERS", "1", 1);
			CHECK(!execvp(argv[i + 1], argv + i + 1));
		} else if (!strcmp(argv[i], "exec")) {
			CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
			install_filter(true, false);
			CHECK(!execvp(argv[i + 1], argv + i + 1));
		} else if (!strcmp(argv[i], "no-files")) {
			limit_files(3);
		} else if (!strcmp(argv[i], "files")) {
			limit_files(512);
		} else if (!strcmp(argv[i], "watcher")) {
			while (!has_watcher())
				threads_in_a_loop();
		} else {
			CHECK(!strcmp(argv[i], "pause"));
			CHECK(!omp_pause_resource_all(omp_pause_hard));
			CHECK(!has_watcher());
		}
	}
	/* libomp opens a file as it exits. */
	_exit(0);
}
