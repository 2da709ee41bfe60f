// SPDX-License-Identifier: GPL-2.0-only
/* Everything before the clock starts. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "error.h"
#include "setup.h"
#include "sock.h"
#include "task.h"
#include "wait.h"

static int setup_active(struct run *run, struct control *ctl)
{
	const struct options *opts = &run->opts;
	char text[CONTROL_LINE_MAX];

	if (addr_resolve_pair(opts->local_name, opts->peer_name, &run->local, &run->peer) ||
	    sock_probe(&run->local, opts->tos) ||
	    control_connect(ctl, &run->local, &run->peer, opts->port, opts->connect_retries))
		return -1;
	run->id = now_ns() ^ getpid();
	options_encode(opts, text, sizeof(text));
	control_send(ctl, "rdsx-stress %d %u %s", CONTROL_VERSION, run->id, text);
	return 0;
}

static int setup_passive(struct run *run, struct control *ctl)
{
	struct options *opts = &run->opts;
	int version = 0, rest = 0;
	char *hello;

	if (opts->local_name && addr_resolve(opts->local_name, AF_UNSPEC, &run->local))
		return -1;
	if (sock_probe(&run->local, 0) || control_accept(ctl, &run->local, &run->peer, opts->port))
		return -1;

	hello = control_expect(ctl, "rdsx-stress", opts->timeout);
	if (!hello)
		return -1;
	if (sscanf(hello, "%d %u %n", &version, &run->id, &rest) != 2 || version != CONTROL_VERSION)
		return error_set(STATUS_PEER,
				 "the active side speaks control version %d, the passive side %d",
				 version, CONTROL_VERSION);
	return options_decode(opts, hello + rest);
}

/* Two sides on one address cannot use the same ports. */
static void setup_ports(struct run *run)
{
	u16 passive = run->opts.port, active = passive;

	if (addr_same_host(&run->local, &run->peer))
		active += run->opts.tasks + 1;
	run->local_port = run->active ? active : passive;
	run->peer_port = run->active ? passive : active;
}

/* From the first task's socket: with rdsx, another socket could have another QP. */
static int greeting_send(const struct run *run)
{
	union addr to = addr_with_port(&run->peer, run->peer_port);
	u32 id = htonl(run->id);

	if (sendto(run->tasks->fd, &id, sizeof(id), 0, &to.sa, addr_len(&to)) < 0)
		return error_set(STATUS_LOCAL, "cannot send: %m");
	return 0;
}

static int greeting_wait(const struct run *run, struct control *ctl, int fd)
{
	u64 deadline = now_ns() + run->opts.timeout * NSEC_PER_SEC;
	struct pollfd fds[] = {
		{ .fd = fd, .events = POLLIN },
		{ .fd = ctl->fd, .events = POLLRDHUP },
	};
	u32 id;

	while (recv(fd, &id, sizeof(id), 0) != sizeof(id) || ntohl(id) != run->id) {
		if (wait_interrupts())
			return error_set(STATUS_PEER, "interrupted while connecting over RDS");
		if (now_ns() >= deadline)
			return error_set(STATUS_PEER,
					 "%s answers over TCP but not over RDS: check the RDMA path",
					 addr_str(&run->peer));
		if (wait_until(fds, ARRAY_SIZE(fds), deadline) < 0)
			return -1;
		/* The peer has hung up; its last line says why. */
		while (fds[1].revents)
			if (control_read(ctl) < 0)
				return -1;
	}
	return 0;
}

/* One datagram each way keeps the time to connect out of the figures. */
static int setup_greet(const struct run *run, struct control *ctl, int fd)
{
	control_send(ctl, "ready");
	if (!control_expect(ctl, "ready", run->opts.timeout))
		return -1;
	if (run->active)
		return greeting_send(run) ?: greeting_wait(run, ctl, fd);
	return greeting_wait(run, ctl, fd) ?: greeting_send(run);
}

int setup_run(struct run *run, struct control *ctl)
{
	int fd, err;

	if (run->active ? setup_active(run, ctl) : setup_passive(run, ctl))
		return -1;
	setup_ports(run);
	fd = sock_open(&run->local, run->local_port, run->opts.tos);
	if (fd < 0)
		return -1;
	err = tasks_create(run) ?: setup_greet(run, ctl, fd);
	close(fd);
	return err;
}
