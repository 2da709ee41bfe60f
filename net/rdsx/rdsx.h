/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Definitions that all layers share. Documentation/architecture.md describes the
 * layers, their objects and the lock order.
 */
#ifndef _RDSX_H
#define _RDSX_H

#include <linux/in.h>
#include <linux/in6.h>
#include <linux/sizes.h>
#include <linux/workqueue.h>
#include <net/ipv6.h>

#include "compat.h"
#include "counters.h"
#include "share.h"
#include "obj_cache.h"
#include "sysctl.h"

/*
 * A datagram up to this long is copied into and out of frames: that is cheaper
 * than a gather entry, and it does not pin a buffer many times its size.
 */
#define RDSX_COPY_MAX		1792

/* The most flows to one peer. */
#define RDSX_FLOWS_MAX		16

/* A datagram's charge is its length, but at least this fraction of the memory it holds. */
#define RDSX_CHARGE_RATIO	16

/* An IP address. IPv4 is mapped, and @scope is zero unless the address is link-local. */
struct rdsx_addr {
	struct in6_addr ip;
	u32 scope;
};

/* The hash key of a conn, with no padding. @scope is zero unless an address is link-local. */
struct rdsx_conn_name {
	struct in6_addr local;
	struct in6_addr peer;
	u32 scope;
	u32 tos;
};

union rdsx_sockaddr {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Unbound, so its items may block and may wait for one another. */
extern struct workqueue_struct *rdsx_wq;
/* For teardown that may block for minutes, and must not hold up the rest. */
extern struct workqueue_struct *rdsx_close_wq;
/* For probing routes. Dialers wait for that to end, and may fill rdsx_wq meanwhile. */
extern struct workqueue_struct *rdsx_routes_wq;

/* The last serial number that was given to an object. Dumps use them: see netlink/dump.h. */
extern atomic64_t rdsx_last_serial;

static inline u64 rdsx_new_serial(void)
{
	return atomic64_inc_return(&rdsx_last_serial);
}

#ifdef RDSX_TEST
int rdsx_test_fail_load(void);
#else
#define rdsx_test_fail_load()	0
#endif

static inline u32 rdsx_charge(u32 len, size_t footprint)
{
	return max_t(u32, len, DIV_ROUND_UP(footprint, RDSX_CHARGE_RATIO));
}

static inline bool rdsx_ip_is_loopback(const struct in6_addr *ip)
{
	return ipv6_addr_loopback(ip) || ipv6_addr_v4mapped_loopback(ip);
}

static inline bool rdsx_ip_is_link_local(const struct in6_addr *ip)
{
	return (ip->s6_addr32[0] & htonl(0xffc00000)) == htonl(0xfe800000);
}

static inline struct rdsx_addr rdsx_addr_make(const struct in6_addr *ip, u32 scope)
{
	return (struct rdsx_addr){ .ip = *ip, .scope = rdsx_ip_is_link_local(ip) ? scope : 0 };
}

/* Fills @sa, in the family that @addr really has, and returns its length. */
static inline int rdsx_addr_to_sockaddr(const struct rdsx_addr *addr, u16 port,
					union rdsx_sockaddr *sa)
{
	if (ipv6_addr_v4mapped(&addr->ip)) {
		sa->v4 = (struct sockaddr_in){
			.sin_family = AF_INET,
			.sin_port = htons(port),
			.sin_addr.s_addr = addr->ip.s6_addr32[3],
		};
		return sizeof(sa->v4);
	}
	sa->v6 = (struct sockaddr_in6){
		.sin6_family = AF_INET6,
		.sin6_port = htons(port),
		.sin6_addr = addr->ip,
		.sin6_scope_id = addr->scope,
	};
	return sizeof(sa->v6);
}

#endif
