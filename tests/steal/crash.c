// SPDX-License-Identifier: GPL-2.0
/*
 * A job that misbehaves. Its input is "HOW FILE", and it first adds its pid to FILE.
 *
 *	null, abort, exit, overflow	end its process, in a task
 *	fork		forks a child that sleeps, adds that pid too, and aborts
 *	spin		runs for as long as FILE exists, and reaches no boundary
 *	sleep		forks as above, and sleeps for good
 *	return		returns
 *	linger		returns, and leaves an exit handler that never does
 *	terminate	forks a child, and returns once SIGTERM has ended that
 *	mute		returns more than its process's sockets can then send
 */
#define _GNU_SOURCE
#include <corral_steal.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void add_pid(const char *path)
{
	int file = open(path, O_WRONLY | O_APPEND | O_CREAT, 0600);

	dprintf(file, "%d\n", getpid());
	close(file);
}

/* Keeps the compiler from reasoning about a pointer. */
static char *hide(char *pointer)
{
	asm volatile("" : "+r"(pointer) : : "memory");
	return pointer;
}

static int recurse(char *outer)
{
	char frame[256] = { *outer };

	return *outer ? recurse(hide(frame)) + frame[0] : 0;
}

static void crash(void *how)
{
	/* This leaves no core file. */
	prctl(PR_SET_DUMPABLE, 0);
	if (!strcmp(how, "null"))
		*hide(NULL) = 1;
	if (!strcmp(how, "overflow"))
		recurse(how);
	if (!strcmp(how, "exit"))
		exit(3);
	abort();
}

static void sleep_for_good(void)
{
	for (;;)
		pause();
}

static int terminate_child(void)
{
	pid_t child = fork();
	int status;

	if (!child)
		sleep_for_good();
	if (child < 0 || kill(child, SIGTERM) || waitpid(child, &status, 0) < 0)
		return 1;
	return !WIFSIGNALED(status) || WTERMSIG(status) != SIGTERM;
}

static int mute(char *output, size_t size)
{
	int bytes = 0;

	for (int fd = STDERR_FILENO + 1; fd < 64; fd++)
		setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof(bytes));
	memset(output, 'x', size - 1);
	output[size - 1] = 0;
	return 0;
}

int corral_job(const char *input, char *output, size_t size)
{
	struct corral_frame frame = CORRAL_FRAME_INIT;
	char how[16], path[256];

	if (sscanf(input, "%15s %255s", how, path) != 2)
		return 1;
	add_pid(path);
	if (!strcmp(how, "linger"))
		return atexit(sleep_for_good);
	if (!strcmp(how, "terminate"))
		return terminate_child();
	if (!strcmp(how, "mute"))
		return mute(output, size);
	if ((!strcmp(how, "fork") || !strcmp(how, "sleep")) && !fork()) {
		add_pid(path);
		pause();
		_exit(0);
	}
	if (!strcmp(how, "sleep"))
		sleep_for_good();
	while (!strcmp(how, "spin") && !access(path, F_OK))
		;
	if (strcmp(how, "spin") && strcmp(how, "return")) {
		corral_spawn(&frame, crash, how);
		corral_sync(&frame);
	}
	snprintf(output, size, "survived");
	return 0;
}
