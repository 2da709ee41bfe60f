// SPDX-License-Identifier: GPL-2.0-only
/* RDS sockets, with errors that say what to do. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "abi.h"
#include "error.h"
#include "node/module.h"
#include "sock.h"

/* UDP binds to exactly the addresses that this node has. */
static bool sock_addr_is_local(const union addr *addr)
{
	union addr any_port = addr_with_port(addr, 0);
	int fd = socket(addr->sa.sa_family, SOCK_DGRAM, 0);
	bool local;

	if (fd < 0)
		return false;
	local = !bind(fd, &any_port.sa, addr_len(addr));
	close(fd);
	return local;
}

static int sock_bind(int fd, const union addr *addr)
{
	int err;

	if (!bind(fd, &addr->sa, addr_len(addr)))
		return 0;
	err = errno;
	if (err == EADDRINUSE)
		return error_set(STATUS_LOCAL, "RDS port %u on %s is in use",
				 addr_port(addr), addr_str(addr));
	if (err == EINVAL)
		return error_set(STATUS_LOCAL, "RDS needs one unicast address, and %s is not one",
				 addr_str(addr));
	if (err == EOPNOTSUPP)
		return error_set(STATUS_LOCAL,
				 "the adapter of %s is not supported in this network namespace",
				 addr_str(addr));
	if (err != EADDRNOTAVAIL)
		return error_set(STATUS_LOCAL, "cannot bind to %s: %s", addr_str(addr),
				 strerror(err));
	if (!sock_addr_is_local(addr))
		return error_set(STATUS_LOCAL, "%s is not an address of this node", addr_str(addr));
	return error_set(STATUS_LOCAL,
			 "%s is not an RDMA address: \"rdma link\" must list its interface",
			 addr_str(addr));
}

static int sock_set_tos(int fd, u8 tos)
{
	if (!tos || !ioctl(fd, SIOCRDSSETTOS, &tos))
		return 0;
	if (errno == ENOTTY)
		return error_set(STATUS_LOCAL, "a loopback address has no type of service");
	return error_set(STATUS_LOCAL, "cannot set type of service %u: %m", tos);
}

int sock_create(void)
{
	/* Without a module, socket() may load the in-tree one, which then keeps rdsx out. */
	if (module_loaded() != MODULE_NONE) {
		int fd = socket(AF_RDS, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);

		if (fd >= 0)
			return fd;
		if (errno != EAFNOSUPPORT)
			return error_set(STATUS_LOCAL, "cannot open an RDS socket: %m");
	}
	return error_set(STATUS_LOCAL, "no RDS module is loaded: run \"modprobe rdsx\"");
}

int sock_open(const union addr *local, u16 port, u8 tos)
{
	union addr addr = addr_with_port(local, port);
	int fd = sock_create();

	if (fd >= 0 && (sock_bind(fd, &addr) || sock_set_tos(fd, tos))) {
		close(fd);
		return -1;
	}
	return fd;
}

int sock_probe(const union addr *local, u8 tos)
{
	int fd = local->sa.sa_family ? sock_open(local, 0, tos) : sock_create();

	if (fd < 0)
		return -1;
	close(fd);
	return 0;
}

/* The kernel reports twice the limit that RDS applies. */
static u64 sock_limit(int fd, int option)
{
	socklen_t len = sizeof(int);
	int value = 0;

	getsockopt(fd, SOL_SOCKET, option, &value, &len);
	return value / 2;
}

/* Without privilege the kernel clamps the value, which only slows a run down. */
static void sock_grow(int fd, int option, int forced, u64 wanted)
{
	int value = wanted < INT_MAX / 2 ? wanted : INT_MAX / 2;

	if (sock_limit(fd, option) < wanted &&
	    setsockopt(fd, SOL_SOCKET, forced, &value, sizeof(value)))
		setsockopt(fd, SOL_SOCKET, option, &value, sizeof(value));
}

int sock_grow_buffers(int fd, u64 wanted, u64 largest)
{
	sock_grow(fd, SO_SNDBUF, SO_SNDBUFFORCE, wanted);
	sock_grow(fd, SO_RCVBUF, SO_RCVBUFFORCE, wanted);
	if (sock_limit(fd, SO_SNDBUF) >= largest)
		return 0;
	return error_set(STATUS_LOCAL,
			 "the send buffer is too small: run \"sysctl net.core.wmem_max=%llu\"",
			 wanted);
}

static int sock_ask_reset(int fd, const union addr *local, const union addr *peer, u8 tos)
{
	struct oracle_reset6 v6 = { tos, local->in6.sin6_addr, peer->in6.sin6_addr };
	struct oracle_reset v4 = { tos, local->in.sin_addr, peer->in.sin_addr };

	if (local->sa.sa_family == AF_INET)
		return setsockopt(fd, SOL_RDS, ORACLE_CONN_RESET, &v4, sizeof(v4));
	return setsockopt(fd, SOL_RDS, ORACLE_CONN_RESET6, &v6, sizeof(v6));
}

int sock_reset(int fd, const union addr *local, const union addr *peer, u8 tos)
{
	if (!sock_ask_reset(fd, local, peer, tos))
		return 0;

	switch (errno) {
	case EOPNOTSUPP:
	case ENOPROTOOPT:
		return error_set(STATUS_LOCAL, "this RDS module cannot reset a connection");
	case EPERM:
	case EACCES:
		return error_set(STATUS_LOCAL, "resetting a connection needs CAP_NET_ADMIN");
	default:
		return error_set(STATUS_LOCAL, "cannot reset the connection: %m");
	}
}

int sock_reset_connection(const union addr *local, const union addr *peer, u8 tos)
{
	int fd = sock_open(local, 0, 0);
	int err;

	if (fd < 0)
		return -1;
	err = sock_reset(fd, local, peer, tos);
	close(fd);
	return err;
}
