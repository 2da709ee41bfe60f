/* SPDX-License-Identifier: GPL-2.0-only */
/* Documentation/tracing.md says when each of these fires. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rdsx

#if !defined(_TRACE_RDSX_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_RDSX_H

#include <linux/tracepoint.h>

#ifndef _TRACE_RDSX_ONCE
#define _TRACE_RDSX_ONCE
struct rdsx_addr;
struct rdsx_conn_name;
struct rdsx_rx_msg;
struct rdsx_envelope;
struct rdsx_op;

#define RDSX_TRACE_WORD	16
#endif

#define RDSX_CONN_FIELDS		\
	__array(u8, local, 16)		\
	__array(u8, peer, 16)		\
	__field(u8, tos)

#define RDSX_CONN_ASSIGN(local_ip, peer_ip, conn_tos) do {	\
	memcpy(__entry->local, local_ip, 16);			\
	memcpy(__entry->peer, peer_ip, 16);			\
	__entry->tos = conn_tos;				\
} while (0)

#define RDSX_CONN_FORMAT	"local=%pI6c peer=%pI6c tos=%u "

#define RDSX_MESSAGE_FIELDS		\
	RDSX_CONN_FIELDS		\
	__field(u16, from_port)		\
	__field(u16, to_port)		\
	__field(u32, len)		\
	__field(u64, seq)

#define RDSX_MESSAGE_ASSIGN(from) do {			\
	const struct rdsx_envelope *it = from;		\
							\
	__entry->from_port = it->from_port;		\
	__entry->to_port = it->to_port;			\
	__entry->len = it->len;				\
	__entry->seq = it->seq;				\
} while (0)

#define RDSX_MESSAGE_FORMAT	RDSX_CONN_FORMAT "from_port=%u to_port=%u len=%u seq=%llu"

#define RDSX_SHOW_STATUS(status)				\
	__print_symbolic(status,				\
			 { RDS_RDMA_SUCCESS, "done" },		\
			 { RDS_RDMA_REMOTE_ERROR, "remote-error" },	\
			 { RDS_RDMA_CANCELED, "cancelled" },	\
			 { RDS_RDMA_DROPPED, "dropped" },	\
			 { RDS_RDMA_OTHER_ERROR, "error" })

DECLARE_EVENT_CLASS(rdsx_message_class,
	TP_PROTO(const struct rdsx_conn_name *name, const struct rdsx_envelope *envelope),
	TP_ARGS(name, envelope),
	TP_STRUCT__entry(RDSX_MESSAGE_FIELDS),
	TP_fast_assign(
		RDSX_CONN_ASSIGN(&name->local, &name->peer, name->tos);
		RDSX_MESSAGE_ASSIGN(envelope);
	),
	TP_printk(RDSX_MESSAGE_FORMAT, __entry->local, __entry->peer, __entry->tos,
		  __entry->from_port, __entry->to_port, __entry->len, __entry->seq)
);

#define RDSX_MESSAGE_EVENT(event)							\
	DEFINE_EVENT(rdsx_message_class, rdsx_message_##event,				\
		TP_PROTO(const struct rdsx_conn_name *name,				\
			 const struct rdsx_envelope *envelope),				\
		TP_ARGS(name, envelope))

RDSX_MESSAGE_EVENT(queue);
RDSX_MESSAGE_EVENT(park);
RDSX_MESSAGE_EVENT(transmit);
RDSX_MESSAGE_EVENT(resend);
RDSX_MESSAGE_EVENT(receive);

TRACE_EVENT(rdsx_message_end,
	TP_PROTO(const struct rdsx_conn_name *name, const struct rdsx_envelope *envelope,
		 int status),
	TP_ARGS(name, envelope, status),
	TP_STRUCT__entry(
		RDSX_MESSAGE_FIELDS
		__field(int, status)
	),
	TP_fast_assign(
		RDSX_CONN_ASSIGN(&name->local, &name->peer, name->tos);
		RDSX_MESSAGE_ASSIGN(envelope);
		__entry->status = status;
	),
	TP_printk(RDSX_MESSAGE_FORMAT " status=%s", __entry->local, __entry->peer, __entry->tos,
		  __entry->from_port, __entry->to_port, __entry->len, __entry->seq,
		  RDSX_SHOW_STATUS(__entry->status))
);

TRACE_EVENT(rdsx_message_read,
	TP_PROTO(const struct rdsx_addr *local, const struct rdsx_rx_msg *datagram),
	TP_ARGS(local, datagram),
	TP_STRUCT__entry(RDSX_MESSAGE_FIELDS),
	TP_fast_assign(
		RDSX_CONN_ASSIGN(&local->ip, &datagram->from.ip, datagram->tos);
		RDSX_MESSAGE_ASSIGN(&datagram->envelope);
	),
	TP_printk(RDSX_MESSAGE_FORMAT, __entry->local, __entry->peer, __entry->tos,
		  __entry->from_port, __entry->to_port, __entry->len, __entry->seq)
);

TRACE_DEFINE_ENUM(RDSX_READ);
TRACE_DEFINE_ENUM(RDSX_WRITE);
TRACE_DEFINE_ENUM(RDSX_FETCH_ADD);
TRACE_DEFINE_ENUM(RDSX_COMPARE_SWAP);

#define RDSX_RDMA_FIELDS		\
	RDSX_CONN_FIELDS		\
	__field(u8, kind)		\
	__field(u32, key)		\
	__field(u32, len)		\
	__field(const void *, op)

#define RDSX_RDMA_ASSIGN(from) do {			\
	const struct rdsx_op *it = from;		\
							\
	__entry->kind = it->transfer.kind;		\
	__entry->key = it->transfer.key;		\
	__entry->len = it->transfer.pin->len;		\
	__entry->op = it;				\
} while (0)

#define RDSX_RDMA_FORMAT	RDSX_CONN_FORMAT "op=%p kind=%s key=0x%08x len=%u"

#define RDSX_SHOW_KIND(kind)					\
	__print_symbolic(kind,					\
			 { RDSX_READ, "read" },			\
			 { RDSX_WRITE, "write" },		\
			 { RDSX_FETCH_ADD, "fetch-add" },	\
			 { RDSX_COMPARE_SWAP, "compare-swap" })

DECLARE_EVENT_CLASS(rdsx_rdma_class,
	TP_PROTO(const struct rdsx_conn_name *name, const struct rdsx_op *op),
	TP_ARGS(name, op),
	TP_STRUCT__entry(RDSX_RDMA_FIELDS),
	TP_fast_assign(
		RDSX_CONN_ASSIGN(&name->local, &name->peer, name->tos);
		RDSX_RDMA_ASSIGN(op);
	),
	TP_printk(RDSX_RDMA_FORMAT, __entry->local, __entry->peer, __entry->tos, __entry->op,
		  RDSX_SHOW_KIND(__entry->kind), __entry->key, __entry->len)
);

#define RDSX_RDMA_EVENT(event)								\
	DEFINE_EVENT(rdsx_rdma_class, rdsx_rdma_##event,				\
		TP_PROTO(const struct rdsx_conn_name *name, const struct rdsx_op *op),	\
		TP_ARGS(name, op))

RDSX_RDMA_EVENT(queue);
RDSX_RDMA_EVENT(post);
RDSX_RDMA_EVENT(reissue);

TRACE_EVENT(rdsx_rdma_end,
	TP_PROTO(const struct rdsx_conn_name *name, const struct rdsx_op *op, int status),
	TP_ARGS(name, op, status),
	TP_STRUCT__entry(
		RDSX_RDMA_FIELDS
		__field(int, status)
	),
	TP_fast_assign(
		RDSX_CONN_ASSIGN(&name->local, &name->peer, name->tos);
		RDSX_RDMA_ASSIGN(op);
		__entry->status = status;
	),
	TP_printk(RDSX_RDMA_FORMAT " status=%s", __entry->local, __entry->peer, __entry->tos,
		  __entry->op, RDSX_SHOW_KIND(__entry->kind), __entry->key, __entry->len,
		  RDSX_SHOW_STATUS(__entry->status))
);

DECLARE_EVENT_CLASS(rdsx_conn_class,
	TP_PROTO(const struct rdsx_conn_name *name, const char *what),
	TP_ARGS(name, what),
	TP_STRUCT__entry(
		RDSX_CONN_FIELDS
		__array(char, what, RDSX_TRACE_WORD)
	),
	TP_fast_assign(
		RDSX_CONN_ASSIGN(&name->local, &name->peer, name->tos);
		strscpy_pad(__entry->what, what, RDSX_TRACE_WORD);
	),
	TP_printk(RDSX_CONN_FORMAT "%s", __entry->local, __entry->peer, __entry->tos, __entry->what)
);

DEFINE_EVENT(rdsx_conn_class, rdsx_conn_state,
	TP_PROTO(const struct rdsx_conn_name *name, const char *what),
	TP_ARGS(name, what)
);

DEFINE_EVENT(rdsx_conn_class, rdsx_link_end,
	TP_PROTO(const struct rdsx_conn_name *name, const char *what),
	TP_ARGS(name, what)
);

TRACE_EVENT(rdsx_port_congestion,
	TP_PROTO(const struct rdsx_addr *local, u16 port, bool congested),
	TP_ARGS(local, port, congested),
	TP_STRUCT__entry(
		__array(u8, local, 16)
		__field(u16, port)
		__field(bool, congested)
	),
	TP_fast_assign(
		memcpy(__entry->local, &local->ip, 16);
		__entry->port = port;
		__entry->congested = congested;
	),
	TP_printk("local=%pI6c port=%u congested=%d", __entry->local, __entry->port,
		  __entry->congested)
);

TRACE_EVENT(rdsx_region_state,
	TP_PROTO(u32 key, u32 len, const char *state),
	TP_ARGS(key, len, state),
	TP_STRUCT__entry(
		__field(u32, key)
		__field(u32, len)
		__array(char, state, RDSX_TRACE_WORD)
	),
	TP_fast_assign(
		__entry->key = key;
		__entry->len = len;
		strscpy_pad(__entry->state, state, RDSX_TRACE_WORD);
	),
	TP_printk("key=0x%08x len=%u state=%s", __entry->key, __entry->len, __entry->state)
);

TRACE_EVENT(rdsx_chain_post,
	TP_PROTO(const void *chain, u32 invalidations, bool registers, bool private_qp),
	TP_ARGS(chain, invalidations, registers, private_qp),
	TP_STRUCT__entry(
		__field(const void *, chain)
		__field(u32, invalidations)
		__field(bool, registers)
		__field(bool, private_qp)
	),
	TP_fast_assign(
		__entry->chain = chain;
		__entry->invalidations = invalidations;
		__entry->registers = registers;
		__entry->private_qp = private_qp;
	),
	TP_printk("chain=%p invalidations=%u registers=%d private_qp=%d", __entry->chain,
		  __entry->invalidations, __entry->registers, __entry->private_qp)
);

TRACE_EVENT(rdsx_chain_end,
	TP_PROTO(const void *chain, ktime_t posted_at, int error),
	TP_ARGS(chain, posted_at, error),
	TP_STRUCT__entry(
		__field(const void *, chain)
		__field(s64, took_ns)
		__field(int, error)
	),
	TP_fast_assign(
		__entry->chain = chain;
		__entry->took_ns = ktime_get() - posted_at;
		__entry->error = error;
	),
	TP_printk("chain=%p took_ns=%lld error=%d", __entry->chain, __entry->took_ns,
		  __entry->error)
);

#endif

#include <trace/define_trace.h>
