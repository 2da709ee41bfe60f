// SPDX-License-Identifier: GPL-2.0-only
/*
 * Process 1 of a guest. Runs shell commands for the host, any number at once,
 * over one virtio serial port. On a real node it is process 1 of a PID namespace,
 * and uses its standard input and output. The other end is scripts/rig/agent.py.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_JOBS	256
#define CHUNK		32768

enum frame_type {
	FRAME_SPAWN,	/* from the host: the payload is a command */
	FRAME_READ,	/* from the host: a job that prints the file that the payload names */
	FRAME_WRITE,	/* from the host: a job that writes; the payload is path, NUL, text */
	FRAME_SIGNAL,	/* from the host: send signal @value to the job's group */
	FRAME_SWEEP,	/* from the host: kill everything; answered by FRAME_EXIT */
	FRAME_PING,	/* from the host: answered by FRAME_EXIT */
	FRAME_STDOUT,
	FRAME_STDERR,
	FRAME_EXIT,	/* @value is the exit code, or minus the signal */
};

struct frame {
	uint32_t type;
	uint32_t job;
	int32_t value;
	uint32_t len;
};

/* The pipes outlive the process when it leaves children in the background. */
struct job {
	uint32_t id;
	pid_t pid;	/* 0 once reaped */
	int pipes[2];	/* stdout and stderr; 0 once closed */
};

static struct job jobs[MAX_JOBS];
static uint32_t sweep_id;	/* of the sweep that waits for its answer, or 0 */
static int from_host = STDIN_FILENO, to_host = STDOUT_FILENO;

static void transfer(void *buf, size_t len, bool out)
{
	while (len) {
		ssize_t done = out ? write(to_host, buf, len) : read(from_host, buf, len);

		if (done <= 0)
			err(1, "lost the host");
		buf += done;
		len -= done;
	}
}

static void send_frame(enum frame_type type, uint32_t job, int value, void *data, size_t len)
{
	struct frame frame = { type, job, value, len };

	transfer(&frame, sizeof(frame), true);
	transfer(data, len, true);
}

static void read_file(const char *path)
{
	int fd = open(path, O_RDONLY);
	char buf[4096];
	ssize_t len;

	if (fd < 0)
		err(1, "%s", path);
	while ((len = read(fd, buf, sizeof(buf))))
		if (len < 0 || write(STDOUT_FILENO, buf, len) != len)
			err(1, "%s", path);
}

static void write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
	ssize_t len = strlen(text);

	if (fd < 0 || write(fd, text, len) != len)
		err(1, "%s", path);
}

/* An exec is slow under KASAN, so a program with plain words for arguments skips the shell. */
static void run_command(const char *command)
{
	if (!strpbrk(command, "\t\n!\"#$&'()*;<>?[\\]`{|}~")) {
		char **argv = calloc(strlen(command) + 1, sizeof(*argv));
		char *words = strdup(command);

		if (!argv || !words)
			err(127, "calloc");
		for (int i = 0; (argv[i] = strtok(i ? NULL : words, " ")); i++)
			;
		if (argv[0] && !strcmp(argv[0], "exec"))
			argv++;
		if (argv[0])
			execvp(argv[0], argv);
	}
	/* Bash execs a lone command, whose exit status is then the job's. */
	execl("/bin/bash", "bash", "-c", command, NULL);
	err(127, "/bin/bash");
}

static void run_child(enum frame_type type, const char *payload, int out, int errors)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setsid();
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(out, STDOUT_FILENO);
	dup2(errors, STDERR_FILENO);

	if (type == FRAME_READ)
		read_file(payload);
	else if (type == FRAME_WRITE)
		write_file(payload, payload + strlen(payload) + 1);
	else
		run_command(payload);
	_exit(0);
}

static void spawn(enum frame_type type, uint32_t id, const char *payload)
{
	struct job *job = jobs;
	int out[2], errors[2];

	while (job->pid || job->pipes[0] || job->pipes[1])
		if (++job == jobs + MAX_JOBS)
			errx(1, "more than %d jobs", MAX_JOBS);
	if (pipe2(out, O_CLOEXEC) || pipe2(errors, O_CLOEXEC))
		err(1, "pipe");
	*job = (struct job){ id, fork(), { out[0], errors[0] } };
	if (job->pid < 0)
		err(1, "fork");
	if (!job->pid)
		run_child(type, payload, out[1], errors[1]);
	close(out[1]);
	close(errors[1]);
}

static void signal_job(uint32_t id, int number)
{
	for (struct job *job = jobs; job < jobs + MAX_JOBS; job++) {
		/* A child that has only just been forked has no group yet. */
		if (job->pid && job->id == id && kill(-job->pid, number))
			kill(job->pid, number);
	}
}

static ssize_t forward(struct job *job, int stream)
{
	static char buf[CHUNK];
	ssize_t len = read(job->pipes[stream], buf, sizeof(buf));

	if (len > 0) {
		send_frame(FRAME_STDOUT + stream, job->id, 0, buf, len);
		return len;
	}
	close(job->pipes[stream]);
	job->pipes[stream] = 0;
	return 0;
}

/* What the process wrote goes first, without waiting for its children. */
static void finish(struct job *job, int status)
{
	for (int stream = 0; stream < 2; stream++) {
		int left = 0;

		if (job->pipes[stream])
			ioctl(job->pipes[stream], FIONREAD, &left);
		while (left > 0 && job->pipes[stream])
			left -= forward(job, stream);
	}
	send_frame(FRAME_EXIT, job->id,
		   WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), NULL, 0);
	job->pid = 0;
}

static void reap(void)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		for (struct job *job = jobs; job < jobs + MAX_JOBS; job++)
			if (job->pid == pid)
				finish(job, status);
	if (pid < 0 && sweep_id) {
		send_frame(FRAME_EXIT, sweep_id, 0, NULL, 0);
		sweep_id = 0;
	}
}

static void serve_host(void)
{
	struct frame frame;
	char *payload;

	transfer(&frame, sizeof(frame), false);
	payload = calloc(1, frame.len + 1);
	if (!payload)
		err(1, "calloc");
	transfer(payload, frame.len, false);

	switch (frame.type) {
	case FRAME_SPAWN:
	case FRAME_READ:
	case FRAME_WRITE:
		spawn(frame.type, frame.job, payload);
		break;
	case FRAME_SIGNAL:
		signal_job(frame.job, frame.value);
		break;
	case FRAME_SWEEP:
		sweep_id = frame.job;
		kill(-1, SIGKILL);
		reap();
		break;
	case FRAME_PING:
		send_frame(FRAME_EXIT, frame.job, 0, NULL, 0);
		break;
	default:
		errx(1, "unknown frame type %u", frame.type);
	}
	free(payload);
}

static void serve(int children)
{
	struct pollfd fds[2 + 2 * MAX_JOBS] = {
		{ from_host, POLLIN, 0 }, { children, POLLIN, 0 }
	};
	struct pollfd *pipes = fds + 2;
	struct signalfd_siginfo info;

	for (int i = 0; i < 2 * MAX_JOBS; i++)
		pipes[i] = (struct pollfd){ jobs[i / 2].pipes[i % 2] ?: -1, POLLIN, 0 };
	if (poll(fds, 2 + 2 * MAX_JOBS, -1) < 0 && errno != EINTR)
		err(1, "poll");

	for (int i = 0; i < 2 * MAX_JOBS; i++)
		if (pipes[i].revents)
			forward(&jobs[i / 2], i % 2);
	if (fds[1].revents && read(children, &info, sizeof(info)) > 0)
		reap();
	if (fds[0].revents)
		serve_host();
}

int main(int argc, char **argv)
{
	sigset_t mask;
	int children;

	/* A sweep kills every process there is. */
	if (getpid() != 1 || argc > 2)
		errx(2, "runs only as process 1, with a port as its argument or none");

	sigemptyset(&mask);
	sigaddset(&mask, SIGCHLD);
	sigprocmask(SIG_BLOCK, &mask, NULL);
	children = signalfd(-1, &mask, SFD_CLOEXEC);
	if (argv[1]) {
		from_host = open(argv[1], O_RDWR | O_CLOEXEC);
		to_host = from_host;
	}
	if (children < 0 || from_host < 0 || chdir("/tmp"))
		err(1, "cannot serve the host");

	/* Job 0 is the boot. */
	send_frame(FRAME_EXIT, 0, 0, NULL, 0);
	for (;;)
		serve(children);
}
