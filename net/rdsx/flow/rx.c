// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reassembly and delivery, which both protocols share. It all runs in the
 * link's poller, without the flow's lock until the end of a batch.
 *
 * A message is acknowledged only once a socket has it. So whatever goes wrong,
 * even lack of memory, the answer is to end the link: the peer sends it again.
 */
#include <trace/events/rdsx.h>

#include "flow/congestion.h"
#include "flow/queue.h"
#include "flow/rails.h"
#include "flow/rdma.h"
#include "flow/rx.h"
#include "flow/tx.h"

/* Resets the receive state for a new link. Under the flow's lock, before the poller starts. */
void rdsx_rx_begin_session(struct rdsx_flow *flow)
{
	struct rdsx_rx *rx = &flow->rx;

	rx->seen = rx->kept;
	rx->got_hello = false;
	rx->fence_seq = 0;
	rx->broken = false;
	WRITE_ONCE(rx->peer_bulk, false);
}

/*
 * Frees a partly received datagram and the spare rx_msgs, and notes @epilogue for the next HELLO.
 * For the conn's work item, once the poller has stopped.
 */
void rdsx_rx_end_session(struct rdsx_flow *flow, u32 epilogue)
{
	struct rdsx_rx *rx = &flow->rx;

	if (epilogue & RDSX_LINK_REFUSED_KEY)
		rx->hello_flags |= RDSX_HELLO_BAD_ACCESS;
	if (epilogue & RDSX_LINK_LOST_FRAMES)
		rx->hello_flags |= RDSX_HELLO_DISCARDED;
	if (rx->datagram)
		rdsx_rx_msg_free(rx->datagram);
	rx->datagram = NULL;
	rx->receiving = false;
	rdsx_obj_cache_empty(&rx->source.spares);
}

/* Has the poller free its spare rx_msgs. For a caller that keeps the session from ending. */
void rdsx_rx_trim(struct rdsx_flow *flow)
{
	/* The poller owns this, and a stale value only delays the trimming. */
	if (data_race(flow->rx.source.spares.bytes)) {
		WRITE_ONCE(flow->rx.trim, true);
		flow->link->ops->poll_soon(flow->link);
	}
}

/* Polls the flow's link, if it has one, in the caller's process context. With no lock held. */
void rdsx_flow_busy_poll(struct rdsx_flow *flow)
{
	struct rdsx_link *link;

	rcu_read_lock();
	/* A link is closed only after its session. Pairs with rdsx_flow_begin_session(). */
	link = smp_load_acquire(&flow->session.live) ? READ_ONCE(flow->link) : NULL;
	if (link)
		link->ops->poll_now(link);
	rcu_read_unlock();
}

/* Fails the link, and ignores its remaining frames. For the poller. */
void rdsx_rx_break(struct rdsx_flow *flow, enum rdsx_failure why)
{
	flow->rx.broken = true;
	WRITE_ONCE(flow->rx.hello_flags, flow->rx.hello_flags | RDSX_HELLO_DISCARDED);
	rdsx_link_fail(flow->link, why);
}

/* Frees what no socket has taken. Returns what that means for the flow. */
static noinline enum rdsx_verdict rdsx_rx_drop_batch(struct rdsx_flow *flow,
						     enum rdsx_verdict verdict)
{
	if (verdict == RDSX_NO_SOCKET && flow->proto->no_socket)
		flow->proto->no_socket(flow, &flow->rx.batch);
	rdsx_rx_msg_free_list(&flow->rx.batch);
	return verdict == RDSX_NO_SOCKET ? RDSX_TAKEN : verdict;
}

/* Delivers the batch, after which all that has been seen may be acknowledged. */
static void rdsx_rx_deliver(struct rdsx_flow *flow)
{
	enum rdsx_verdict verdict = RDSX_TAKEN;
	struct rdsx_laddr *laddr = flow->laddr;
	struct rdsx_rx *rx = &flow->rx;
	int resumes = atomic_read(&laddr->resumes);

	if (!list_empty(&rx->batch)) {
		verdict = laddr->net->upcalls->deliver(laddr, rx->batch_port, &rx->batch,
						       &rx->source);
		if (unlikely(!list_empty(&rx->batch)))
			verdict = rdsx_rx_drop_batch(flow, verdict);
	}

	if (unlikely(verdict != RDSX_TAKEN)) {
		if (!rx->stalled)
			rdsx_net_count(flow, recv_stalled);
		WRITE_ONCE(rx->stalled, true);
		rx->stalled_at = resumes;
	}
	if (unlikely(verdict == RDSX_REFUSED)) {
		rdsx_net_count(flow, recv_refused);
		rx->seen = rx->kept;
		rdsx_rx_break(flow, RDSX_FAIL_OVERRUN);
	}
	rx->kept = rx->seen;
}

/* For the poller: notes the peer's @ack, unless it is for a number that we have not used. */
enum rdsx_wire_fault rdsx_rx_take_ack(struct rdsx_flow *flow, u64 ack)
{
	if (unlikely(ack >= READ_ONCE(flow->tx.next_seq)))
		return RDSX_WIRE_BAD_ACK;
	flow->rx.summary.ack = max(flow->rx.summary.ack, ack);
	return RDSX_WIRE_OK;
}

/* Allocates the rx_msg for rx.envelope. Without memory, fails the link and returns NULL. */
static __always_inline struct rdsx_rx_msg *rdsx_rx_new_datagram(struct rdsx_flow *flow)
{
	struct rdsx_rx *rx = &flow->rx;
	struct rdsx_rx_msg *datagram = rdsx_rx_msg_begin(&rx->envelope, &rx->source.spares);

	if (unlikely(!datagram)) {
		rdsx_rx_break(flow, RDSX_FAIL_NO_RESOURCES);
		return NULL;
	}
	datagram->from = rdsx_addr_make(&flow->name->peer, flow->name->scope);
	datagram->tos = flow->name->tos;
	datagram->from_in_tree = flow->proto->in_tree;
	if (unlikely(rx->frame_time)) {
		datagram->seen = rx->frame_time;
		datagram->begun = ktime_get();
	}
	return datagram;
}

static void rdsx_rx_note_rdma(struct rdsx_flow *flow, struct rdsx_envelope *envelope)
{
	u8 *rdma_from = &flow->set->rdma_from[rdsx_port_slot(envelope->from_port)];

	/* A peer that knows of no tags can only have reached this link's adapter. */
	if (!(flow->session.features & RDSX_FEATURE_FRAMED))
		envelope->tag = flow->link->tag;
	if (READ_ONCE(*rdma_from) != flow->index + 1)
		WRITE_ONCE(*rdma_from, flow->index + 1);
}

/* Starts receiving the message in rx.envelope; follow with rdsx_rx_payload(). For the poller. */
void rdsx_rx_begin(struct rdsx_flow *flow, bool duplicate)
{
	struct rdsx_rx *rx = &flow->rx;

	rx->receiving = true;
	rx->duplicate = duplicate;
	rx->offset = 0;
	if (likely(!duplicate && rx->envelope.to_port &&
		   !(rx->envelope.options & RDSX_ENVELOPE_SILENT)))
		rx->datagram = rdsx_rx_new_datagram(flow);
	if (rx->datagram && (rx->envelope.options & RDSX_ENVELOPE_RDMA_KEY))
		rdsx_rx_note_rdma(flow, &rx->datagram->envelope);
}

static void rdsx_rx_revocation(struct rdsx_flow *flow)
{
	const struct rdsx_envelope *envelope = &flow->rx.envelope;

	rdsx_keys_revoke(&flow->set->keys, rdsx_key_id(envelope->rdma_key, envelope->tag));
	flow->rx.summary.revocation = true;
	flow->rx.revoked_at = jiffies;
}

static void rdsx_rx_ping(struct rdsx_flow *flow)
{
	const struct rdsx_envelope *envelope = &flow->rx.envelope;

	if (envelope->options & RDSX_ENVELOPE_SILENT)
		return;
	if (!envelope->from_port) {
		if (!flow->proto->in_tree && (envelope->options & RDSX_ENVELOPE_RDMA_KEY))
			rdsx_rx_revocation(flow);
		else
			rdsx_net_count(flow, recv_drop_no_sock);
		return;
	}
	rdsx_net_count(flow, recv_ping);
	if (rdsx_setting(ping_enable) && !rdsx_set_congested(flow->set, envelope->from_port))
		rdsx_tx_pong(flow, envelope->from_port);
}

static __always_inline void rdsx_rx_note_new(struct rdsx_flow *flow)
{
	struct rdsx_rx *rx = &flow->rx;

	rx->seen.next = rx->envelope.seq + 1;
	rdsx_traffic_add(&rx->received, rx->envelope.len);
	trace_rdsx_message_receive(flow->name, &rx->envelope);
}

static void rdsx_rx_end(struct rdsx_flow *flow)
{
	struct rdsx_rx *rx = &flow->rx;

	if (unlikely(rx->duplicate)) {
		rdsx_net_count(flow, recv_drop_old_seq);
	} else {
		if (rx->batch_port != rx->envelope.to_port) {
			rx->source.more |= !list_empty(&rx->batch);
			rdsx_rx_deliver(flow);
			rx->batch_port = rx->envelope.to_port;
		}
		if (unlikely(rx->broken))
			return;

		if (likely(rx->datagram))
			list_add_tail(&rx->datagram->node, &rx->batch);
		else
			rdsx_rx_ping(flow);
		rdsx_rx_note_new(flow);
	}
	rx->seen.ack = max(rx->seen.ack, rx->envelope.seq);
	rx->datagram = NULL;
	rx->receiving = false;
}

/* Adds @span, which is no longer than what is missing, to the message. For the poller. */
void rdsx_rx_payload(struct rdsx_flow *flow, struct rdsx_recv_span span)
{
	struct rdsx_rx *rx = &flow->rx;

	if (unlikely(rx->broken))
		return;
	if (likely(rx->datagram))
		rdsx_rx_msg_append(rx->datagram, rx->offset, span);
	rx->offset += span.len;
	if (rx->offset == rx->envelope.len)
		rdsx_rx_end(flow);
}

/*
 * Fast path for the message in rx.envelope, if it is small, new, has no options, is for the port
 * of the batch, and lies whole in the @len bytes at @payload. Else returns false. For the poller.
 */
bool rdsx_rx_take_whole(struct rdsx_flow *flow, const u8 *payload, u32 len)
{
	const struct rdsx_envelope *envelope = &flow->rx.envelope;
	struct rdsx_rx_msg *datagram;
	struct rdsx_rx *rx = &flow->rx;

	if (envelope->len > min_t(u32, len, RDSX_COPY_MAX) || envelope->options ||
	    envelope->seq < rx->seen.next || envelope->to_port != rx->batch_port || !rx->batch_port)
		return false;

	datagram = rdsx_rx_new_datagram(flow);
	if (likely(datagram)) {
		memcpy(datagram->bytes, payload, envelope->len);
		rdsx_count_add(copy_in_kernel, envelope->len);
		list_add_tail(&datagram->node, &rx->batch);
		rdsx_rx_note_new(flow);
		rx->seen.ack = max(rx->seen.ack, envelope->seq);
	}
	return true;
}

static void rdsx_rx_count_fault(struct rdsx_flow *flow, enum rdsx_wire_fault fault)
{
	switch (fault) {
	case RDSX_WIRE_SHORT:
		rdsx_net_count(flow, recv_drop_short_frame);
		break;
	case RDSX_WIRE_BAD_CHECKSUM:
		rdsx_net_count(flow, recv_drop_bad_checksum);
		break;
	case RDSX_WIRE_TOO_LONG:
		rdsx_net_count(flow, recv_drop_too_long);
		break;
	case RDSX_WIRE_BAD_FRAGMENT:
		rdsx_net_count(flow, recv_drop_bad_fragment);
		break;
	case RDSX_WIRE_BAD_ACK:
		rdsx_net_count(flow, recv_drop_bad_ack);
		break;
	default:
		rdsx_net_count(flow, recv_drop_bad_frame);
	}
}

/* &rdsx_link_upcalls.received. */
void rdsx_rx_frame(struct rdsx_link *link, struct rdsx_recv_buf *buf, u32 len)
{
	struct rdsx_recv_span frame = { buf, 0, len };
	struct rdsx_flow *flow = link->owner;
	enum rdsx_wire_fault fault;

	if (unlikely(flow->rx.broken))
		return;

	flow->rx.summary.frames++;
	flow->rx.frame_time = atomic_read(&flow->laddr->net->tracers) ? ktime_get() : 0;
	fault = flow->proto->receive(flow, frame);
	if (unlikely(fault)) {
		rdsx_rx_count_fault(flow, fault);
		rdsx_rx_break(flow, RDSX_FAIL_BAD_FRAME);
	}
}

/* Gets the acks that the fences of mr/fence.c need. */
static void rdsx_rx_serve_fences(struct rdsx_flow *flow, struct rdsx_link *link)
{
	struct rdsx_rx *rx = &flow->rx;

	if (rx->fence_seq && rx->summary.ack >= rx->fence_seq) {
		rx->fence_seq = 0;
		rdsx_mr_queue_acked(link->mr_queue);
	}
	if (rdsx_mr_queue_wants_ack(link->mr_queue))
		rx->fence_seq = rdsx_tx_ask_for_ack(flow);
}

/* Tells the sending half what the peer has said in this batch. Under the flow's lock. */
static void rdsx_rx_settle(struct rdsx_flow *flow, bool revoking)
{
	const struct rdsx_rx_summary *summary = &flow->rx.summary;
	struct rdsx_session *session = &flow->session;

	if (flow->proto->settle)
		flow->proto->settle(flow);
	if (summary->frames) {
		session->hb.heard = true;
		if (unlikely(session->hb.owed_ms))
			rdsx_flow_end_silence(flow);
		session->hb.silent_ms = 0;
		session->hb.overdue = false;
		session->hb.challenged = false;
	}
	session->ack_due |= summary->ack_now || (session->revoking && !revoking);
	session->revoking = revoking;
	if (likely(!revoking))
		session->ack = flow->rx.kept.ack;
	flow->tx.acked = max(flow->tx.acked, summary->ack);
	if (unlikely(session->hb.timed_at) && summary->frames &&
	    flow->tx.acked >= session->hb.timed_seq) {
		flow->tx.round_trip = ktime_get() - session->hb.timed_at;
		rdsx_stats_add_round_trip(&flow->stats, flow->tx.round_trip);
		session->hb.timed_at = 0;
	}
}

/* Whether the rest of a datagram is sure to come, and nothing of ours waits for a completion. */
static bool rdsx_rx_can_wait(struct rdsx_flow *flow)
{
	return flow->rx.receiving && !flow->proto->in_tree &&
	       flow->session.tuned.credits.theirs.data && !rdsx_link_busy(flow->link) &&
	       list_empty(&flow->tx.reqs);
}

/* &rdsx_link_upcalls.polled: delivers, refills, and tells the sending half what the peer said. */
bool rdsx_rx_polled(struct rdsx_link *link)
{
	struct rdsx_flow *flow = link->owner;
	struct rdsx_session *session = &flow->session;
	struct rdsx_rx *rx = &flow->rx;
	bool revoking, can_wait;
	LIST_HEAD(done);

	rdsx_rx_deliver(flow);
	if (rx->source.more) {
		rx->source.more = false;
		flow->laddr->net->upcalls->wake_readers();
	}
	if (unlikely(READ_ONCE(rx->trim))) {
		WRITE_ONCE(rx->trim, false);
		rdsx_obj_cache_empty(&rx->source.spares);
	}
	if (unlikely(rx->stalled) && rx->stalled_at != atomic_read(&flow->laddr->resumes))
		WRITE_ONCE(rx->stalled, false);
	flow->proto->refill(flow);
	if (unlikely(rdsx_link_has(link, RDSX_LINK_READS_OUTLAST_KEYS)))
		rdsx_rx_serve_fences(flow, link);
	/* The peer invalidates a revoked key once it has our ack, so that waits for its users. */
	revoking = unlikely(rx->summary.revocation || session->revoking) &&
		   rdsx_set_uses_revoked_key(flow);

	spin_lock(&flow->lock);
	rdsx_rx_settle(flow, revoking);
	if (flow->tx.nr_reqs && session->open)
		rdsx_rdma_report(flow, &done);
	rdsx_queue_release_acked(flow, &done);
	rdsx_tx_run(flow);
	/* A silent message that the run has just moved on may be over already. */
	if (flow->tx.nr_reqs)
		rdsx_queue_release_acked(flow, &done);
	can_wait = rdsx_rx_can_wait(flow);
	spin_unlock(&flow->lock);

	rx->summary = (struct rdsx_rx_summary){};
	rdsx_queue_finish(flow, &done);
	return can_wait;
}
