// SPDX-License-Identifier: GPL-2.0-only
/*
 * ICMP echo, which tells a dead host from a dead RDS, and tests the path's MTU. A large RDS
 * datagram would not do: if it cannot pass, it blocks a connection that programs are using.
 */
#include <errno.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "echo.h"
#include "wait.h"

#define ECHO_TRIES	3
#define ECHO_MAX	8192

/* Both families lay an echo out like this. */
struct echo_head {
	u8 type, code;
	u16 checksum, id, seq;
	u64 token;
};

struct echo {
	int fd;
	bool v4, raw;
	size_t len;
	union {
		struct echo_head head;
		u16 words[ECHO_MAX / 2];
	};
};

static void echo_set(const struct echo *echo, int option4, int option6, int value)
{
	setsockopt(echo->fd, echo->v4 ? SOL_IP : SOL_IPV6, echo->v4 ? option4 : option6, &value,
		   sizeof(value));
}

/* A datagram socket needs net.ipv4.ping_group_range, and a raw one CAP_NET_RAW. */
static bool echo_open(struct echo *echo, int family)
{
	int protocol = echo->v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;

	echo->fd = socket(family, SOCK_DGRAM | SOCK_NONBLOCK, protocol);
	echo->raw = echo->fd < 0;
	if (echo->raw)
		echo->fd = socket(family, SOCK_RAW | SOCK_NONBLOCK, protocol);
	if (echo->fd < 0)
		return false;
	echo_set(echo, IP_MTU_DISCOVER, IPV6_MTU_DISCOVER, IP_PMTUDISC_DO);
	echo_set(echo, IP_RECVFRAGSIZE, IPV6_RECVFRAGSIZE, 1);
	return true;
}

static void echo_fill(struct echo *echo, size_t size)
{
	size_t header = echo->v4 ? sizeof(struct iphdr) : sizeof(struct ip6_hdr);
	u32 sum = 0;

	echo->len = MIN(MAX(size, header + sizeof(echo->head)) - header, ECHO_MAX);
	echo->head.type = echo->v4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST;
	echo->head.id = getpid();
	echo->head.token = now_ns();
	/* The kernel sums every kind but raw IPv4. All behind the head is zeros. */
	for (size_t i = 0; i < sizeof(echo->head) / 2; i++)
		sum += echo->words[i];
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	echo->head.checksum = ~sum;
}

/* Reads one packet, and returns whether it is the answer. */
static bool echo_receive(const struct echo *echo, unsigned int *fragment)
{
	u8 packet[MAX_IPOPTLEN + sizeof(struct iphdr) + sizeof(struct echo_head)] = {};
	union {
		struct cmsghdr head;
		char room[CMSG_SPACE(sizeof(int))];
	} control;
	struct iovec part = { packet, sizeof(packet) };
	struct msghdr msg = {
		.msg_iov = &part, .msg_iovlen = 1,
		.msg_control = &control, .msg_controllen = sizeof(control),
	};
	struct echo_head head;

	if (recvmsg(echo->fd, &msg, 0) < 0)
		return false;
	/* Only a raw IPv4 socket shows the IP header. */
	memcpy(&head, packet + (echo->v4 && echo->raw ? 4 * (packet[0] & 0xf) : 0), sizeof(head));
	if (head.type != (echo->v4 ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY) ||
	    head.token != echo->head.token)
		return false;
	if (CMSG_FIRSTHDR(&msg))
		memcpy(fragment, CMSG_DATA(&control.head), sizeof(*fragment));
	return true;
}

static enum echo_result echo_try(const struct echo *echo, u64 deadline, unsigned int *fragment)
{
	struct pollfd ready = { .fd = echo->fd, .events = POLLIN };

	if (send(echo->fd, echo->words, echo->len, 0) < 0)
		return errno == EMSGSIZE ? ECHO_TOO_BIG : ECHO_SILENT;
	do {
		if (wait_until(&ready, 1, deadline) > 0 && echo_receive(echo, fragment))
			return ECHO_ANSWERED;
	} while (now_ns() < deadline);
	return ECHO_SILENT;
}

enum echo_result echo_probe(const union addr *local, const union addr *peer, size_t size,
			    u64 timeout, unsigned int *fragment)
{
	struct echo echo = { .words = {} };
	enum echo_result result = ECHO_SILENT;

	*fragment = 0;
	echo.v4 = peer->sa.sa_family == AF_INET;
	if (!echo_open(&echo, peer->sa.sa_family))
		return ECHO_NOT_ALLOWED;
	echo_fill(&echo, size);
	if (!bind(echo.fd, &local->sa, addr_len(local)) &&
	    !connect(echo.fd, &peer->sa, addr_len(peer))) {
		for (int i = 0; i < ECHO_TRIES && result == ECHO_SILENT; i++)
			result = echo_try(&echo, now_ns() + timeout / ECHO_TRIES, fragment);
	}
	close(echo.fd);
	return result;
}
