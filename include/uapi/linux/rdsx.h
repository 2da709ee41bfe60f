/* SPDX-License-Identifier: GPL-2.0-only WITH Linux-syscall-note */
/* What rdsx adds to linux/rds.h. Documentation/ describes it. */
#ifndef _UAPI_LINUX_RDSX_H
#define _UAPI_LINUX_RDSX_H

#include <linux/rds.h>
#include <linux/sockios.h>

/* Calls of Oracle's kernels, under their numbers. */

/* Options at SOL_RDS. The first shares its number with SO_RDS_TRANSPORT; the length decides. */
#define RDSX_CONN_RESET			8
#define RDSX_CONN_RESET6		11
#define RDSX_INQ			12

#define RDSX_INFO_CONN_PATHS		10020
#define RDSX_INFO_CONN_PATHS6		10021

/* Received with each datagram under RDSX_INQ: an int, the bytes still unread. */
#define RDSX_CMSG_INQ			12

/* Sent with a datagram, to get an RDS_CMSG_RDMA_STATUS when the peer has it or it fails. */
#define RDSX_CMSG_ASYNC_SEND		10
#define RDSX_SEND_NOTIFY_ME		0x100

struct rdsx_async_send {
	__u64		user_token;
	__u64		flags;	/* other bits are ignored */
};

struct rdsx_conn_reset {
	__u8		tos;
	__u8		pad[3];
	__be32		src;
	__be32		dst;	/* 0: every connection of @src */
};

struct rdsx_conn_reset6 {
	__u8		tos;
	__u8		pad[3];
	struct in6_addr	src;
	struct in6_addr	dst;	/* ::, or 0.0.0.0 mapped: every connection of @src */
};

/* An option at SOL_RDS, an int: hear of the peers of this socket's address, by recvmsg(). */
#define RDSX_PEER_EVENTS		20003
#define RDSX_CMSG_PEER_EVENT		20003

/* An option at SOL_RDS, a readable int: bit n lets event n through. Unknown bits are ignored. */
#define RDSX_EVENT_MASK			20004

/* Options at SOL_RDS that take a socket address, whose port is ignored. */
#define RDSX_PEER_WATCH			20005
#define RDSX_PEER_UNWATCH		20006
#define RDSX_PEER_FENCE			20007
#define RDSX_PEER_UNFENCE		20008
/* For getsockopt(): 16 bytes for each fenced peer, IPv6 or mapped IPv4. */
#define RDSX_FENCED_PEERS		20009
#define RDSX_MAX_FENCED_PEERS		4096

/* A new socket's mask has these five. */
#define RDSX_EVENT_PEER_UP		1
#define RDSX_EVENT_PEER_DOWN		2
#define RDSX_EVENT_PEER_RESTARTED	3
#define RDSX_EVENT_SENDS_FAILED		4	/* by a restart: they may or may not have arrived */
#define RDSX_EVENT_OVERFLOW		5	/* events were lost; the other fields are zero */

#define RDSX_EVENT_NO_SOCKET		6	/* @count datagrams found nobody at @port */
#define RDSX_EVENT_REGION_ENDED		7	/* of the cookie @count << 32 | @first; no peer */
#define RDSX_EVENT_RAIL_DOWN		8	/* these two have data: a struct rdsx_rail_event */
#define RDSX_EVENT_RAIL_UP		9

struct rdsx_peer_event {
	__u8		event;
	__u8		tos;
	__be16		port;		/* SENDS_FAILED, NO_SOCKET: where they were going */
	__u32		scope;
	__u8		addr[16];	/* IPv6, or mapped IPv4 */
	__u32		first;		/* SENDS_FAILED: a socket numbers its sends from 0 */
	__u32		count;
};

/* The two ends of a rail: IPv6, or mapped IPv4. */
struct rdsx_rail_event {
	__u8		local[16];
	__u8		peer[16];
};

/* RDS_GET_MR and RDS_CMSG_RDMA_MAP, with a limit on what peers may do. An atomic needs both. */
#define RDSX_GET_MR			20010
#define RDSX_CMSG_RDMA_MAP		20010

#define RDSX_ACCESS_READ		0x1
#define RDSX_ACCESS_WRITE		0x2

struct rdsx_get_mr_args {
	struct rds_get_mr_args mr;	/* no flags but RDS_RDMA_USE_ONCE and RDS_RDMA_INVALIDATE */
	__u32		access;		/* not 0 */
	__u32		reserved[3];	/* zero */
};

/*
 * The shared ring: see Documentation/ring.md. Every layout here is the same for
 * 32-bit and 64-bit programs, and never changes. A field that is reserved, or
 * that an entry does not use, must be zero.
 */

#define RDSX_RING_VERSION		1
/* RDSX_OP_READ, RDSX_OP_WRITE and RDSX_SQE_COOKIE work. */
#define RDSX_RING_FEATURE_RDMA		0x1
/*
 * If asked for: RDSX_OP_EVENT works, POLLIN is the ring's alone, and POLLPRI is for recvmsg().
 * getsockopt() shows it only for a ring that has it.
 */
#define RDSX_RING_FEATURE_EVENTS	0x2
/* RDSX_SQE_ADDRESS, RDSX_OP_OFFER, RDSX_SQE_HEADER and RDSX_RING_CANCEL, in that order. */
#define RDSX_RING_FEATURE_ADDRESS	0x4
#define RDSX_RING_FEATURE_OFFER		0x8
#define RDSX_RING_FEATURE_HEADER	0x10
#define RDSX_RING_FEATURE_CANCEL	0x20
/* RDSX_SQE_UNFENCED works. */
#define RDSX_RING_FEATURE_UNFENCED	0x40

/* Options at SOL_RDS. */
#define RDSX_RING_SETUP			20000	/* struct rdsx_ring_params; readable */
#define RDSX_RING_BUFFER		20001	/* struct rdsx_ring_buffer */
#define RDSX_RING_DESTINATION		20002	/* struct rdsx_ring_destination */
#define RDSX_RING_CANCEL		20011	/* struct rdsx_ring_cancel */

/* An ioctl, which takes a struct rdsx_ring_enter. */
#define RDSX_RING_ENTER			(SIOCPROTOPRIVATE + 8)

/* Offsets for mmap(). Each mapping is a struct rdsx_ring_indices, and then the entries. */
#define RDSX_RING_OFF_SQ		0
#define RDSX_RING_OFF_CQ		0x10000000

#define RDSX_RING_MAX_ENTRIES		65536
#define RDSX_RING_MAX_BUFFERS		16384
#define RDSX_RING_MAX_DESTINATIONS	16384
#define RDSX_RING_MAX_BUFFER_BYTES	(1 << 30)
#define RDSX_RING_MAX_RDMA_BYTES	(1 << 20)
/* A send up to this long is copied. It is also the longest note or header. */
#define RDSX_RING_COPY_BYTES		1792

struct rdsx_ring_params {
	__u32		version;
	__u32		features;	/* set: those needed. Read: those on offer */
	__u32		sq_entries;	/* a power of two */
	__u32		cq_entries;	/* likewise; also how many entries can be in progress */
	__u32		buffers;	/* the size of that table */
	__u32		destinations;	/* likewise */
	__u32		reserved[10];
};

struct rdsx_ring_buffer {
	__aligned_u64	addr;
	__aligned_u64	len;		/* 0, and @addr 0, removes the buffer */
	__u32		index;
	__u32		reserved[3];
};

struct rdsx_ring_destination {
	__u32		index;
	__u32		name_len;	/* 0 removes the destination */
	__u8		name[32];	/* a struct sockaddr_in or sockaddr_in6 */
	__u32		reserved[2];
};

struct rdsx_ring_cancel {
	__aligned_u64	token;
	__u32		reserved[6];
};

struct rdsx_ring_enter {
	__aligned_u64	timeout_ns;	/* all ones: no limit */
	__u32		min_complete;	/* wait until this many completions are unread */
	__u32		reserved[5];
};

/* Both count entries from 0 and wrap at 2^32. Entry n is in slot n mod the ring's size. */
struct rdsx_ring_indices {
	__u32		tail;		/* the producer's: the next entry to write */
	__u32		reserved0[31];
	__u32		head;		/* the consumer's: the next entry to read */
	__u32		reserved1[31];
};

#define RDSX_OP_SEND			1
#define RDSX_OP_RECV			2
#define RDSX_OP_READ			3
#define RDSX_OP_WRITE			4
/* Its completion has the event's number in @len, and @count << 32 | @first in @cookie. */
#define RDSX_OP_EVENT			5
/* Makes a region of those bytes, and sends a datagram that brings its cookie. */
#define RDSX_OP_OFFER			6

/* SEND: pass on @cookie, which names a region of this socket. */
#define RDSX_SQE_COOKIE			0x1
/* SEND: complete only when the peer has acknowledged it, however short it is. */
#define RDSX_SQE_ACKED			0x2
/* READ and WRITE: a datagram, the note, follows if the operation succeeds. */
/* OFFER: the note is its datagram, which is otherwise empty. */
#define RDSX_SQE_NOTE			0x4
/*
 * All but RECV: it goes to @addr, @port and @scope, as a completion has them. That leaves no
 * @remote_offset: add it to the upper half of @cookie.
 */
#define RDSX_SQE_ADDRESS		0x8
/* SEND: the datagram starts with the bytes that the fields of the note name. */
#define RDSX_SQE_HEADER			0x10
/* READ: later WRITEs need not wait for it, unless they overlap it at either end. */
#define RDSX_SQE_UNFENCED		0x20

struct rdsx_sqe {
	__aligned_u64	token;
	__u8		opcode;
	__u8		flags;
	union {
		__u16		reserved0;
		__be16		port;
	};
	union {
		__u32		destination;
		__u32		scope;
	};
	__u32		buffer;
	__u32		offset;
	__u32		len;
	__u32		note_buffer;
	__u32		note_offset;
	__u32		note_len;
	union {
		__aligned_u64	cookie;
		struct {		/* OFFER: as in struct rdsx_get_mr_args */
			__u32		access;
			__u32		mr_flags;
		};
	};
	union {
		struct {
			__aligned_u64	remote_offset;
			__aligned_u64	reserved1;
		};
		__u8		addr[16];
	};
};

/*
 * The fields from @len on describe a datagram that was received. They are otherwise zero, but for
 * the @cookie of an offer.
 */
struct rdsx_cqe {
	__aligned_u64	token;
	__s32		result;		/* bytes, or a negative errno */
	__u8		opcode;
	__u8		reserved0[3];
	__u32		buffer;
	__u32		offset;
	__u32		len;		/* as sent: more than @result if it was cut short */
	__be16		port;
	__u8		tos;
	__u8		reserved1;
	__u8		addr[16];	/* IPv6, or mapped IPv4 */
	__aligned_u64	cookie;		/* 0 if it brought none */
	__u32		scope;
	__u32		reserved2;
};

#endif
