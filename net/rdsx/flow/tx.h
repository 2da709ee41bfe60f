/* SPDX-License-Identifier: GPL-2.0-only */
/* Sending on a flow. */
#ifndef _RDSX_FLOW_TX_H
#define _RDSX_FLOW_TX_H

#include "flow/flow.h"

/* For sockets. These take the lock of the flow that the socket's slot has. */
void rdsx_flow_send(struct rdsx_flow *flow, struct rdsx_tx_msg *message, bool more);
void rdsx_flow_send_batch(struct rdsx_flow *flow, struct list_head *messages);
void rdsx_flow_flush(struct rdsx_flow *flow);
struct rdsx_mr_queue *rdsx_flow_mr_queue(struct rdsx_flow *flow, bool *idle, struct rdsx_addr *via);
struct rdsx_tx_msg *rdsx_flow_revocation(struct rdsx_flow *flow, u64 cookie);

/* DMA-maps a @message that is about to be sent on @flow, outside its lock. Does not sleep. */
static inline void rdsx_flow_map(struct rdsx_flow *flow, struct rdsx_tx_msg *message)
{
	struct rdsx_device *device;

	if (!message->nr_spans && !message->req)
		return;
	rcu_read_lock();
	device = READ_ONCE(flow->device);
	if (device)
		rdsx_tx_msg_map(message, device);
	rcu_read_unlock();
}

void rdsx_tx_init(struct rdsx_flow *flow);
u64 rdsx_tx_ask_for_ack(struct rdsx_flow *flow);
void rdsx_tx_pong(struct rdsx_flow *flow, u16 port);

/* For the protocols and the rest of flow/, under the lock. */
void rdsx_tx_run(struct rdsx_flow *flow);
void rdsx_tx_restore_window(struct rdsx_flow *flow);
bool rdsx_tx_begin(struct rdsx_flow *flow, struct rdsx_tx_msg *message);
bool rdsx_tx_emit(struct rdsx_flow *flow, struct rdsx_frame *frame, u32 most);
void rdsx_tx_time_answer(struct rdsx_flow *flow, u64 seq);

/* Returns the ack for a frame that is about to go, and notes that it has. */
static inline u64 rdsx_tx_take_ack(struct rdsx_flow *flow)
{
	struct rdsx_session *session = &flow->session;

	session->ack_due = false;
	session->ack_sent = session->ack;
	return session->ack;
}

#endif
