// SPDX-License-Identifier: GPL-2.0-only
/*
 * The private QP: a connection from one of the adapter's addresses to itself.
 * Registration needs a QP that can send, and this is the one way to get one
 * that works on every fabric. It never carries a frame, so no peer can stall it.
 * It is disposable: destroying it fences whatever was posted.
 */
#include <linux/random.h>
#include <linux/irq_poll.h>

#include "mr/pool.h"

#define RDSX_PRIVATE_SLOTS	128
/* On iWARP the port that rdma_cm picks may be one that TCP is using. */
#define RDSX_PRIVATE_ATTEMPTS	3
#define RDSX_PRIVATE_RETRY	HZ

/**
 * struct rdsx_qp_pair - both ends of the connection
 * @pool: whose it is
 * @token: tells our request from any other that finds the port
 * @events: a bit for each rdma_cm event seen
 * @listener: only while connecting
 * @ids: the end that connects and posts, and the one that accepts
 * @qps: theirs
 * @cq: for both
 * @poll: takes its completions. Unlike the core's poller, it can be stopped before the QPs go
 */
struct rdsx_qp_pair {
	struct rdsx_mr_pool *pool;
	u64 token;
	unsigned long events;
	struct rdma_cm_id *listener;
	struct rdma_cm_id *ids[2];
	struct ib_qp *qps[2];
	struct ib_cq *cq;
	struct irq_poll poll;
};

#define RDSX_GOOD_EVENTS (BIT(RDMA_CM_EVENT_ADDR_RESOLVED) | BIT(RDMA_CM_EVENT_ROUTE_RESOLVED) | \
			  BIT(RDMA_CM_EVENT_CONNECT_REQUEST) | BIT(RDMA_CM_EVENT_ESTABLISHED))

static int rdsx_pair_poll(struct irq_poll *poll, int budget)
{
	struct rdsx_qp_pair *pair = container_of(poll, struct rdsx_qp_pair, poll);
	struct ib_wc wc;
	int done;

	for (done = 0; done < budget && rdsx_verbs_poll_cq(pair->cq, 1, &wc) > 0; done++)
		wc.wr_cqe->done(pair->cq, &wc);
	if (done < budget) {
		irq_poll_complete(poll);
		if (rdsx_verbs_arm_cq(pair->cq))
			irq_poll_sched(poll);
	}
	return done;
}

static void rdsx_pair_interrupt(struct ib_cq *cq, void *poll)
{
	irq_poll_sched(poll);
}

static int rdsx_pair_handler(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	const struct rdma_conn_param *param = &event->param.conn;
	struct rdsx_qp_pair *pair = id->context;
	struct rdsx_mr_pool *pool = pair->pool;

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		if (pair->ids[1] || param->private_data_len < sizeof(pair->token) ||
		    memcmp(param->private_data, &pair->token, sizeof(pair->token)))
			return -ECONNREFUSED;
		pair->ids[1] = id;
	} else if (event->event == RDMA_CM_EVENT_ESTABLISHED && id != pair->ids[0]) {
		return 0;
	}

	spin_lock_bh(&pool->lock);
	pair->events |= BIT(event->event % BITS_PER_LONG);
	if ((pair->events & ~RDSX_GOOD_EVENTS) && pool->private.queue)
		rdsx_private_break(pool);
	spin_unlock_bh(&pool->lock);
	wake_up_all(&pool->changed);
	return 0;
}

/* Returns 0 once @event has come, -EAGAIN until then, or -EIO if it never will. */
static int rdsx_pair_seen(struct rdsx_qp_pair *pair, enum rdma_cm_event_type event)
{
	/* iw_cm leaks a request that is on its way when its listener is destroyed. */
	bool must_see = event == RDMA_CM_EVENT_CONNECT_REQUEST &&
			rdma_protocol_iwarp(pair->ids[0]->device, pair->ids[0]->port_num);
	int err;

	spin_lock_bh(&pair->pool->lock);
	if ((pair->events & ~RDSX_GOOD_EVENTS) || (pair->pool->gone && !must_see))
		err = -EIO;
	else
		err = pair->events & BIT(event) ? 0 : -EAGAIN;
	spin_unlock_bh(&pair->pool->lock);
	return err;
}

static int rdsx_pair_await(struct rdsx_qp_pair *pair, enum rdma_cm_event_type event)
{
	wait_event_timeout(pair->pool->changed, rdsx_pair_seen(pair, event) != -EAGAIN,
			   rdsx_setting_jiffies(connect_timeout_ms));
	return rdsx_pair_seen(pair, event);
}

static int rdsx_pair_create_id(struct rdsx_qp_pair *pair, struct rdma_cm_id **slot)
{
	struct rdma_cm_id *id = rdsx_verbs_create_id(pair->pool->user.device->net,
						     rdsx_pair_handler, pair);

	if (!IS_ERR(id))
		*slot = id;
	return PTR_ERR_OR_ZERO(id);
}

static int rdsx_pair_create_qp(struct rdsx_qp_pair *pair, int end)
{
	struct rdsx_device *device = pair->pool->user.device;
	struct ib_qp_init_attr attr = {
		.send_cq = pair->cq,
		.recv_cq = pair->cq,
		.cap = { end ? 1 : RDSX_PRIVATE_SLOTS, 1, 1, 1 },
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	int err;

	/* The address may have moved to another adapter. */
	if (pair->ids[end]->device != device->ib)
		return -ENODEV;
	err = rdsx_verbs_create_qp(device, pair->ids[end], &attr);
	if (!err)
		pair->qps[end] = pair->ids[end]->qp;
	return err;
}

static int rdsx_pair_accept(struct rdsx_qp_pair *pair)
{
	struct rdma_conn_param param = { .responder_resources = 1, .initiator_depth = 1 };

	return rdsx_verbs_accept(pair->ids[1], &param, true);
}

static int rdsx_pair_connect(struct rdsx_qp_pair *pair, const struct rdsx_addr *addr)
{
	struct rdma_conn_param param = {
		.private_data = &pair->token,
		.private_data_len = sizeof(pair->token),
		.responder_resources = 1,
		.initiator_depth = 1,
	};
	unsigned int timeout = rdsx_setting(connect_timeout_ms);
	union rdsx_sockaddr any_port;

	rdsx_addr_to_sockaddr(addr, 0, &any_port);
	return rdsx_pair_create_id(pair, &pair->listener) ?:
	       rdsx_verbs_try(rdma_bind_addr(pair->listener, &any_port.any)) ?:
	       rdsx_verbs_try(rdma_listen(pair->listener, 1)) ?:
	       rdsx_pair_create_id(pair, &pair->ids[0]) ?:
	       rdsx_verbs_resolve_addr(pair->ids[0], &any_port.any,
				       (void *)&pair->listener->route.addr.src_addr, timeout) ?:
	       rdsx_pair_await(pair, RDMA_CM_EVENT_ADDR_RESOLVED) ?:
	       rdsx_verbs_try(rdma_resolve_route(pair->ids[0], timeout)) ?:
	       rdsx_pair_await(pair, RDMA_CM_EVENT_ROUTE_RESOLVED) ?:
	       rdsx_pair_create_qp(pair, 0) ?:
	       rdsx_verbs_try(rdma_connect(pair->ids[0], &param)) ?:
	       rdsx_pair_await(pair, RDMA_CM_EVENT_CONNECT_REQUEST) ?:
	       rdsx_pair_create_qp(pair, 1) ?:
	       rdsx_pair_accept(pair) ?:
	       rdsx_pair_await(pair, RDMA_CM_EVENT_ESTABLISHED);
}

/* The accepting end goes first: on iWARP the other waits until its request is answered. */
static void rdsx_pair_destroy(struct rdsx_qp_pair *pair)
{
	int end;

	if (pair->ids[0])
		rdsx_verbs_stop_resolving(pair->ids[0]);
	irq_poll_disable(&pair->poll);
	synchronize_rcu_expedited(); /* for the end of its last run */

	for (end = 1; end >= 0; end--) {
		if (pair->ids[end])
			rdma_destroy_id(pair->ids[end]);
		if (pair->qps[end])
			rdsx_verbs_destroy_qp(pair->qps[end]);
	}
	rdsx_verbs_destroy_cq(pair->cq);
	kfree(pair);
}

static struct rdsx_qp_pair *rdsx_pair_create(struct rdsx_mr_pool *pool,
					     const struct rdsx_addr *addr)
{
	struct rdsx_qp_pair *pair = kzalloc(sizeof(*pair), GFP_KERNEL);
	int err;

	if (!pair)
		return NULL;
	pair->pool = pool;
	pair->token = get_random_u64();
	irq_poll_init(&pair->poll, RDSX_PRIVATE_SLOTS, rdsx_pair_poll);
	pair->cq = rdsx_verbs_create_cq(pool->user.device, RDSX_PRIVATE_SLOTS + 3,
					rdsx_pair_interrupt, NULL, &pair->poll);
	if (IS_ERR(pair->cq)) {
		kfree(pair);
		return NULL;
	}

	rdsx_verbs_arm_cq(pair->cq);
	err = rdsx_pair_connect(pair, addr);
	if (pair->listener)
		rdma_destroy_id(pair->listener);
	if (!err)
		return pair;
	rdsx_pair_destroy(pair);
	return NULL;
}

static void rdsx_private_failed(void *work)
{
	queue_work(rdsx_wq, work);
}

static void rdsx_private_build(struct rdsx_mr_pool *pool, const struct rdsx_addr *addr)
{
	struct rdsx_private *private = &pool->private;
	struct rdsx_mr_queue *queue = NULL;
	int attempt;

	for (attempt = 0; attempt < RDSX_PRIVATE_ATTEMPTS && !queue; attempt++) {
		private->pair = rdsx_pair_create(pool, addr);
		if (!private->pair)
			continue;
		queue = rdsx_mr_queue_open(pool, private->pair->qps[0], NULL, RDSX_PRIVATE_SLOTS,
					   rdsx_private_failed, &private->work);
		if (queue)
			rdsx_mr_queue_start(queue);
		else
			rdsx_pair_destroy(private->pair);
	}

	spin_lock_bh(&pool->lock);
	WRITE_ONCE(private->queue, queue);
	private->wanted = false;
	private->retry_at = queue ? 0 : (jiffies + RDSX_PRIVATE_RETRY) | 1;
	spin_unlock_bh(&pool->lock);
	wake_up_all(&pool->changed);
}

void rdsx_private_work(struct work_struct *work)
{
	struct rdsx_mr_pool *pool = container_of(work, struct rdsx_mr_pool, private.work);
	struct rdsx_private *private = &pool->private;
	struct rdsx_mr_queue *old = NULL;
	struct rdsx_addr addr;
	bool build;

	spin_lock_bh(&pool->lock);
	if (private->queue && (pool->gone || !READ_ONCE(private->queue->running))) {
		old = private->queue;
		WRITE_ONCE(private->queue, NULL);
	}
	build = private->wanted && !private->queue && !pool->gone;
	addr = private->addr;
	spin_unlock_bh(&pool->lock);

	if (old) {
		rdsx_mr_queue_stop(old);
		rdsx_pair_destroy(private->pair);
		rdsx_mr_queue_close(old);
	}
	if (build)
		rdsx_private_build(pool, &addr);
}

/* Starts building the private QP if need be. Returns whether it is up or on its way. */
bool rdsx_private_request(struct rdsx_mr_pool *pool)
{
	struct rdsx_private *private = &pool->private;

	lockdep_assert_held(&pool->lock);

	if (pool->gone || (private->retry_at && time_before(jiffies, private->retry_at)))
		return false;
	if ((!private->queue || !READ_ONCE(private->queue->running)) && !private->wanted) {
		private->wanted = true;
		queue_work(rdsx_wq, &private->work);
	}
	return true;
}

/* Has the private QP destroyed. */
void rdsx_private_break(struct rdsx_mr_pool *pool)
{
	lockdep_assert_held(&pool->lock);

	if (pool->private.queue)
		rdsx_mr_queue_stop(pool->private.queue);
	queue_work(rdsx_wq, &pool->private.work);
}
