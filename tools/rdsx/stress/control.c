// SPDX-License-Identifier: GPL-2.0-only
/*
 * The TCP connection between the two sides. It carries lines of text:
 *
 *	rdsx-stress VERSION RUN NAME=VALUE...	from the active side, first
 *	ready					my sockets are bound
 *	alive					once a second during the run
 *	stop					make no more requests
 *	drained					all my requests are answered
 *	sent COUNT				the datagrams I sent; last
 *	error STATUS TEXT			at any time; last
 */
#include <ctype.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "control.h"
#include "error.h"
#include "wait.h"

#define RETRY_PAUSE_NS	(200 * NSEC_PER_MSEC)
#define ATTEMPT_NS	(3 * NSEC_PER_SEC)	/* the least that one attempt is given */

static void set_option(int fd, int level, int option, int value)
{
	setsockopt(fd, level, option, &value, sizeof(value));
}

static void control_adopt(struct control *ctl, int fd)
{
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	ctl->fd = fd;
	ctl->heard_at = now_ns();
}

/* Returns 0 or an errno. */
static int connect_socket(int fd, const union addr *from, const union addr *to, u64 deadline)
{
	struct pollfd pfd = { .fd = fd, .events = POLLOUT };
	u64 earliest = now_ns() + ATTEMPT_NS;
	socklen_t len = sizeof(int);
	int err;

	if (bind(fd, &from->sa, addr_len(from)) ||
	    (connect(fd, &to->sa, addr_len(to)) && errno != EINPROGRESS))
		return errno;
	if (wait_until(&pfd, 1, deadline > earliest ? deadline : earliest) <= 0)
		return wait_interrupts() ? EINTR : ETIMEDOUT;
	return getsockopt(fd, SOL_SOCKET, SO_ERROR, &err, &len) ? errno : err;
}

int control_connect(struct control *ctl, const union addr *local, const union addr *peer,
		    u16 port, u64 retry_seconds)
{
	u64 deadline = now_ns() + retry_seconds * NSEC_PER_SEC;
	union addr target = addr_with_port(peer, port);
	int fd, err;

	do {
		fd = socket(peer->sa.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
		if (fd < 0)
			return error_set(STATUS_LOCAL, "cannot open a TCP socket: %m");
		err = connect_socket(fd, local, &target, deadline);
		if (!err) {
			control_adopt(ctl, fd);
			return 0;
		}
		close(fd);
		wait_until(NULL, 0, now_ns() + RETRY_PAUSE_NS);
	} while (!wait_interrupts() && now_ns() < deadline);

	return error_set(STATUS_PEER, "cannot reach %s port %u (%s): run \"rdsx stress\" there%s",
			 addr_str(peer), port, strerror(err),
			 err == ECONNREFUSED ? "" : ", and open that TCP port in its firewall");
}

static int control_listen(const union addr *local, u16 port)
{
	union addr addr = *local;
	int fd;

	if (!local->sa.sa_family)
		addr.sa.sa_family = AF_INET6;
	fd = socket(addr.sa.sa_family, SOCK_STREAM, 0);
	if (fd < 0 && !local->sa.sa_family) {
		addr.sa.sa_family = AF_INET;
		fd = socket(AF_INET, SOCK_STREAM, 0);
	}
	if (fd < 0)
		return error_set(STATUS_LOCAL, "cannot open a TCP socket: %m");

	if (addr.sa.sa_family == AF_INET6)
		set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	addr = addr_with_port(&addr, port);
	if (bind(fd, &addr.sa, addr_len(&addr)) || listen(fd, 1)) {
		error_set(STATUS_LOCAL, "cannot listen on TCP port %u: %m", port);
		close(fd);
		return -1;
	}
	fprintf(stderr, "waiting for the active side on %s port %u\n",
		local->sa.sa_family ? addr_str(local) : "every address,", port);
	return fd;
}

int control_accept(struct control *ctl, union addr *local, union addr *peer, u16 port)
{
	struct pollfd pfd = { .fd = control_listen(local, port), .events = POLLIN };
	socklen_t local_len = sizeof(*local), peer_len = sizeof(*peer);
	int fd = -1;

	if (pfd.fd < 0)
		return -1;
	if (wait_until(&pfd, 1, WAIT_FOR_EVER) <= 0)
		error_set(STATUS_PEER, "interrupted before the active side came");
	else
		fd = accept4(pfd.fd, &peer->sa, &peer_len, SOCK_NONBLOCK);
	if (fd >= 0)
		control_adopt(ctl, fd);
	if (fd < 0 || getsockname(fd, &local->sa, &local_len))
		error_set(STATUS_LOCAL, "cannot accept the control connection: %m");
	close(pfd.fd);
	addr_unmap(local);
	addr_unmap(peer);
	return error_status() ? -1 : 0;
}

void control_close(struct control *ctl)
{
	if (ctl->fd < 0)
		return;
	if (error_status())
		control_send(ctl, "error %d %s", error_status(), error_text());
	close(ctl->fd);
	ctl->fd = -1;
}

/* A failure is left for control_read() to find, behind any reason that the peer gave. */
void control_send(struct control *ctl, const char *fmt, ...)
{
	char line[CONTROL_LINE_MAX];
	va_list args;
	size_t len;

	va_start(args, fmt);
	vsnprintf(line, sizeof(line), fmt, args);
	va_end(args);
	len = strlen(line);
	line[len++] = '\n';
	send(ctl->fd, line, len, MSG_NOSIGNAL);
}

/* Moves a whole line out of the buffer. It may reach a terminal, so it is made printable. */
static bool control_take_line(struct control *ctl)
{
	char *end = memchr(ctl->buffer, '\n', ctl->buffered);
	size_t len;

	if (!end)
		return false;
	len = end - ctl->buffer;
	for (size_t i = 0; i < len; i++)
		ctl->line[i] = isprint((u8)ctl->buffer[i]) ? ctl->buffer[i] : '?';
	ctl->line[len] = '\0';
	ctl->buffered -= len + 1;
	memmove(ctl->buffer, end + 1, ctl->buffered);
	return true;
}

static int control_fill(struct control *ctl)
{
	size_t room = sizeof(ctl->buffer) - ctl->buffered;
	ssize_t got;

	if (!room)
		return error_set(STATUS_PEER, "the peer is not rdsx stress");
	got = recv(ctl->fd, ctl->buffer + ctl->buffered, room, 0);
	if (got < 0 && errno == EAGAIN)
		return 0;
	if (got <= 0)
		return error_set(STATUS_PEER, "the peer went away: %s",
				 got ? strerror(errno) : "it closed the control connection");
	ctl->buffered += got;
	ctl->heard_at = now_ns();
	return 1;
}

int control_read(struct control *ctl)
{
	int status, text = 0;

	do {
		while (!control_take_line(ctl)) {
			int got = control_fill(ctl);

			if (got <= 0)
				return got;
		}
	} while (!strcmp(ctl->line, "alive"));

	if (sscanf(ctl->line, "error %d %n", &status, &text) != 1)
		return 1;
	/* Bad data fails both sides alike. Any other trouble is the peer's own. */
	return error_set(status == STATUS_DATA ? STATUS_DATA : STATUS_PEER, "the peer failed: %s",
			 ctl->line + text);
}

char *control_expect(struct control *ctl, const char *word, u64 seconds)
{
	struct pollfd pfd = { .fd = ctl->fd, .events = POLLIN };
	u64 deadline = now_ns() + seconds * NSEC_PER_SEC;
	char *rest = ctl->line;
	int got;

	while (!(got = control_read(ctl))) {
		if (wait_until(&pfd, 1, deadline) > 0)
			continue;
		if (now_ns() < deadline)
			error_set(STATUS_PEER, "interrupted while waiting for the peer");
		else
			error_set(STATUS_PEER, "the peer is silent on the control connection");
		return NULL;
	}
	if (got < 0)
		return NULL;
	if (strcmp(strsep(&rest, " "), word)) {
		error_set(STATUS_PEER, "the peer is not rdsx stress: it did not say \"%s\"", word);
		return NULL;
	}
	return rest ?: ctl->line + strlen(word);
}
