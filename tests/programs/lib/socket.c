// SPDX-License-Identifier: GPL-2.0-only
/* Addresses, socket set-up and payloads. */
#include <netdb.h>
#include <poll.h>
#include <string.h>
#include <sys/time.h>

#include "testlib.h"

struct addr addr_parse(const char *host, uint16_t port)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST }, *found;
	struct addr addr = {};
	int err;

	err = getaddrinfo(host, NULL, &hints, &found);
	if (err)
		FAIL("address \"%s\": %s", host, gai_strerror(err));
	addr.len = found->ai_addrlen;
	memcpy(&addr.in6, found->ai_addr, addr.len);
	freeaddrinfo(found);
	return addr_with_port(addr, port);
}

struct addr addr_with_port(struct addr addr, uint16_t port)
{
	if (addr.sa.sa_family == AF_INET)
		addr.in.sin_port = htons(port);
	else
		addr.in6.sin6_port = htons(port);
	return addr;
}

uint16_t addr_port(struct addr addr)
{
	return ntohs(addr.sa.sa_family == AF_INET ? addr.in.sin_port : addr.in6.sin6_port);
}

bool addr_equal(struct addr a, struct addr b)
{
	return a.len == b.len && !memcmp(&a.in6, &b.in6, a.len);
}

int rds_socket(void)
{
	return CHECK_SYS(socket(AF_RDS, SOCK_SEQPACKET, 0));
}

int rds_bound(struct addr addr)
{
	int fd = rds_socket();

	CHECK_SYS(bind(fd, &addr.sa, addr.len));
	return fd;
}

struct addr sock_name(int fd)
{
	struct addr addr = { .len = sizeof(addr.in6) };

	CHECK_SYS(getsockname(fd, &addr.sa, &addr.len));
	return addr;
}

void sock_set_int(int fd, int level, int option, int value)
{
	if (setsockopt(fd, level, option, &value, sizeof(value)))
		FAIL("setting option %d at level %d to %d: %m", option, level, value);
}

int sock_get_int(int fd, int level, int option)
{
	socklen_t len = sizeof(int);
	int value;

	if (getsockopt(fd, level, option, &value, &len))
		FAIL("reading option %d at level %d: %m", option, level);
	CHECK_EQ(len, sizeof(value));
	return value;
}

void sock_set_timeout(int fd, int option, long ms)
{
	struct timeval limit = { ms / 1000, ms % 1000 * 1000 };

	CHECK_SYS(setsockopt(fd, SOL_SOCKET, option, &limit, sizeof(limit)));
}

int sock_poll(int fd, int events, int ms)
{
	struct pollfd entry = { .fd = fd, .events = events };

	CHECK_SYS(poll(&entry, 1, ms));
	return entry.revents;
}

ssize_t send_to(int fd, const void *buf, size_t len, int flags, struct addr to)
{
	return sendto(fd, buf, len, flags, &to.sa, to.len);
}

static unsigned char pattern_byte(size_t offset, uint32_t seed)
{
	return ((uint32_t)offset + seed * 0x01000193u + 1) * 0x9e3779b1u >> 24;
}

void pattern_fill(void *buf, size_t len, uint32_t seed)
{
	unsigned char *bytes = buf;

	for (size_t i = 0; i < len; i++)
		bytes[i] = pattern_byte(i, seed);
}

bool pattern_matches(const void *buf, size_t len, uint32_t seed)
{
	const unsigned char *bytes = buf;

	for (size_t i = 0; i < len; i++)
		if (bytes[i] != pattern_byte(i, seed))
			return false;
	return true;
}
