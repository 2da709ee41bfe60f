// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Opening a socket, and asking about it. */
#include <sys/ioctl.h>
#include <unistd.h>

#include "private.h"

static int turn_on(int fd, int option)
{
	const int on = 1;

	return set_rds_option(fd, option, &on, sizeof(on));
}

int rdsx_open(const struct rdsx_addr *local, unsigned int flags)
{
	int fd, err;

	if (flags & ~(RDSX_WATCH_PEERS | RDSX_WATCH_CONGESTION))
		return -EINVAL;
	fd = socket(AF_RDS, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;

	/* As with verbs, an operation that is unsignaled still reports its failure. */
	err = bind(fd, &local->sa, addr_len(local)) ? -errno : turn_on(fd, RDS_RECVERR);
	if (!err && (flags & RDSX_WATCH_CONGESTION))
		err = turn_on(fd, RDS_CONG_MONITOR);
	if (!err && (flags & RDSX_WATCH_PEERS))
		err = turn_on(fd, RDSX_PEER_EVENTS);
	if (err)
		close(fd);
	return err ?: fd;
}

int rdsx_local_addr(int fd, struct rdsx_addr *local)
{
	socklen_t len = sizeof(*local);

	memset(local, 0, sizeof(*local));
	return getsockname(fd, &local->sa, &len) ? -errno : 0;
}

static int queue_bytes(int fd, unsigned long request)
{
	int bytes;

	return ioctl(fd, request, &bytes) ? -errno : bytes;
}

int rdsx_unread_bytes(int fd)
{
	return queue_bytes(fd, SIOCINQ);
}

int rdsx_unacked_bytes(int fd)
{
	return queue_bytes(fd, SIOCOUTQ);
}
