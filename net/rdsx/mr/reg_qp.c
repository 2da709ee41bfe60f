// SPDX-License-Identifier: GPL-2.0-only
/*
 * Registration QPs. Registration needs a QP that can send, and such a one never carries
 * a frame, so no peer can stall it. It is disposable: destroying it fences whatever
 * was posted.
 *
 * On InfiniBand it is pointed at itself by hand, which needs no subnet administrator
 * and no right to talk to oneself. On Ethernet it is a connection from one of the
 * adapter's addresses to itself: an iWARP QP cannot send without one.
 */
#include <linux/random.h>
#include <rdma/ib_cache.h>

#include "mr/pool.h"

#define RDSX_REG_QP_SLOTS	128
/* On iWARP the port that rdma_cm picks may be one that TCP is using. */
#define RDSX_REG_QP_ATTEMPTS	3
#define RDSX_REG_QP_RETRY	HZ
/* The longest that the removal of an iWARP adapter waits for our request to ourselves. */
#define RDSX_REQUEST_GRACE	(5 * HZ)
/* A registration QP is destroyed if a chain on it has not completed after this long. */
#define RDSX_REG_QP_PATIENCE_MS	60000

/**
 * struct rdsx_qp_pair - both ends of the connection; on InfiniBand, one QP and no id
 * @pool: whose it is
 * @reg_qp: what it serves as
 * @token: tells our request from any other that finds the port
 * @events: a bit for each rdma_cm event seen
 * @listener: only while connecting
 * @ids: the end that connects and posts, and the one that accepts
 * @qps: theirs
 * @cq: for both
 * @rcu: pollers find @cq under RCU
 */
struct rdsx_qp_pair {
	struct rdsx_mr_pool *pool;
	struct rdsx_reg_qp *reg_qp;
	u64 token;
	unsigned long events;
	struct rdma_cm_id *listener;
	struct rdma_cm_id *ids[2];
	struct ib_qp *qps[2];
	struct rdsx_cq cq;
	struct rcu_head rcu;
};

#define RDSX_GOOD_EVENTS (BIT(RDMA_CM_EVENT_ADDR_RESOLVED) | BIT(RDMA_CM_EVENT_ROUTE_RESOLVED) | \
			  BIT(RDMA_CM_EVENT_CONNECT_REQUEST) | BIT(RDMA_CM_EVENT_ESTABLISHED))

/* Nothing to do: chains whose completions are lost time out, and the QP is then destroyed. */
static void rdsx_pair_cq_failed(struct rdsx_cq *cq, bool in_batch)
{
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
	if ((pair->events & ~RDSX_GOOD_EVENTS) && pair->reg_qp->queue)
		rdsx_reg_qp_break(pair->reg_qp);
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
	struct rdsx_mr_pool *pool = pair->pool;
	long left;

	left = wait_event_timeout(pool->changed,
				  rdsx_pair_seen(pair, event) != -EAGAIN || rdsx_mr_pool_gone(pool),
				  rdsx_setting_jiffies(connect_timeout_ms));
	wait_event_timeout(pool->changed, rdsx_pair_seen(pair, event) != -EAGAIN,
			   min_t(long, left, RDSX_REQUEST_GRACE));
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

static struct ib_qp_init_attr rdsx_pair_qp_attr(struct rdsx_qp_pair *pair, int end)
{
	return (struct ib_qp_init_attr){
		.send_cq = pair->cq.ib_cq,
		.recv_cq = pair->cq.ib_cq,
		.cap = { end ? 1 : RDSX_REG_QP_SLOTS, 1, 1, 1 },
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
}

static int rdsx_pair_create_qp(struct rdsx_qp_pair *pair, int end)
{
	struct ib_qp_init_attr attr = rdsx_pair_qp_attr(pair, end);
	struct rdsx_device *device = pair->pool->user.device;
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

/* Listens on a free port of @from, and finds the route from another port to that. */
static int rdsx_pair_resolve(struct rdsx_qp_pair *pair, struct sockaddr *from)
{
	unsigned int timeout = rdsx_setting(connect_timeout_ms);
	int err;

	err = rdsx_pair_create_id(pair, &pair->listener);
	if (err)
		return err;
	err = rdsx_verbs_try(rdma_bind_addr(pair->listener, from)) ?:
	      rdsx_verbs_try(rdma_listen(pair->listener, 1));
	if (err)
		return err;

	err = rdsx_pair_create_id(pair, &pair->ids[0]);
	if (err)
		return err;
	err = rdsx_verbs_resolve_addr(pair->ids[0], from,
				      (void *)&pair->listener->route.addr.src_addr, timeout) ?:
	      rdsx_pair_await(pair, RDMA_CM_EVENT_ADDR_RESOLVED);
	if (err)
		return err;
	return rdsx_verbs_try(rdma_resolve_route(pair->ids[0], timeout)) ?:
	       rdsx_pair_await(pair, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

static int rdsx_pair_connect(struct rdsx_qp_pair *pair, const struct rdsx_addr *addr)
{
	struct rdma_conn_param param = {
		.private_data = &pair->token,
		.private_data_len = sizeof(pair->token),
		.responder_resources = 1,
		.initiator_depth = 1,
	};
	union rdsx_sockaddr any_port;
	int err;

	rdsx_addr_to_sockaddr(addr, 0, &any_port);
	err = rdsx_pair_resolve(pair, &any_port.any) ?: rdsx_pair_create_qp(pair, 0);
	if (err)
		return err;
	err = rdsx_verbs_connect(pair->ids[0], &param) ?:
	      rdsx_pair_await(pair, RDMA_CM_EVENT_CONNECT_REQUEST);
	if (err)
		return err;
	err = rdsx_pair_create_qp(pair, 1);
	if (err)
		return err;
	return rdsx_pair_accept(pair) ?: rdsx_pair_await(pair, RDMA_CM_EVENT_ESTABLISHED);
}

/* An active InfiniBand port of the adapter; else any, if it has no other kind; else NULL. */
static const struct rdsx_port *rdsx_infiniband_port(struct rdsx_device *device)
{
	const struct rdsx_port *found = NULL;
	enum ib_port_state state;
	bool ethernet = false;
	u32 port;

	rdma_for_each_port(device->ib, port) {
		if (!rdma_protocol_ib(device->ib, port)) {
			ethernet = true;
			continue;
		}
		found = rdsx_device_port(device, port);
		if (!ib_get_cached_port_state(device->ib, port, &state) && state == IB_PORT_ACTIVE)
			return found;
	}
	return ethernet ? NULL : found;
}

/* Makes one QP that is its own peer. No packet leaves it, so its address need not stay true. */
static int rdsx_pair_loop_back(struct rdsx_qp_pair *pair, const struct rdsx_port *port)
{
	static const struct {
		enum ib_qp_state state;
		int mask;
	} steps[] = {
		{ IB_QPS_INIT, IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS },
		{ IB_QPS_RTR, IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
			      IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER },
		{ IB_QPS_RTS, IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
			      IB_QP_MAX_QP_RD_ATOMIC },
	};
	struct ib_qp_init_attr init = rdsx_pair_qp_attr(pair, 0);
	struct ib_qp_attr attr = {
		.port_num = port->num,
		.path_mtu = IB_MTU_1024,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.ah_attr.type = rdma_ah_find_type(port->ib, port->num),
	};
	union ib_gid gid;
	struct ib_qp *qp;
	int err = 0, i;

	rdma_ah_set_port_num(&attr.ah_attr, port->num);
	/* Some drivers refuse LID 0, which a port has until a subnet manager has seen it. */
	rdma_ah_set_dlid(&attr.ah_attr, READ_ONCE(port->lid) ?: 1);
	if (rdma_is_grh_required(port->ib, port->num)) {
		err = rdma_query_gid(port->ib, port->num, 0, &gid);
		if (err)
			return err;
		rdma_ah_set_grh(&attr.ah_attr, &gid, 0, 0, 1, 0);
	}

	qp = rdsx_verbs_create_bare_qp(pair->pool->user.device, &init);
	if (IS_ERR(qp))
		return PTR_ERR(qp);
	pair->qps[0] = qp;
	attr.dest_qp_num = qp->qp_num;
	for (i = 0; i < ARRAY_SIZE(steps) && !err; i++) {
		attr.qp_state = steps[i].state;
		err = rdsx_verbs_try(ib_modify_qp(qp, &attr, IB_QP_STATE | steps[i].mask));
	}
	return err;
}

/* Destroys the QPs and CQ of the pair @context and frees it. False if a QP cannot be destroyed. */
static bool rdsx_pair_destroy_qps(void *context)
{
	struct rdsx_qp_pair *pair = context;
	int end;

	for (end = 1; end >= 0; end--) {
		if (pair->qps[end] && rdsx_verbs_destroy_qp(pair->qps[end]))
			return false;
		pair->qps[end] = NULL;
	}
	rdsx_cq_destroy(&pair->cq);
	kfree_rcu(pair, rcu);
	return true;
}

/* The accepting end goes first: on iWARP the other waits until its request is answered. */
static void rdsx_pair_destroy(struct rdsx_qp_pair *pair)
{
	int end;

	if (pair->ids[0])
		rdsx_verbs_stop_resolving(pair->ids[0]);
	rdsx_cq_stop(&pair->cq);

	for (end = 1; end >= 0; end--) {
		if (pair->ids[end])
			rdma_destroy_id(pair->ids[end]);
	}
	if (!rdsx_pair_destroy_qps(pair))
		rdsx_device_retry(pair->pool->user.device, NULL, rdsx_pair_destroy_qps, pair);
}

static struct rdsx_qp_pair *rdsx_pair_create(struct rdsx_reg_qp *reg_qp,
					     const struct rdsx_addr *addr)
{
	struct rdsx_mr_pool *pool = reg_qp->pool;
	const struct rdsx_port *port = rdsx_infiniband_port(pool->user.device);
	struct rdsx_qp_pair *pair = kzalloc(sizeof(*pair), GFP_KERNEL);
	int err;

	if (!pair)
		return NULL;
	pair->pool = pool;
	pair->reg_qp = reg_qp;
	pair->token = get_random_u64();
	rdsx_cq_init(&pair->cq, NULL, rdsx_pair_cq_failed);
	if (rdsx_cq_create(&pair->cq, pool->user.device, RDSX_REG_QP_SLOTS + 3,
			   READ_ONCE(reg_qp->vector))) {
		kfree(pair);
		return NULL;
	}

	rdsx_cq_start(&pair->cq);
	err = port ? rdsx_pair_loop_back(pair, port) : rdsx_pair_connect(pair, addr);
	if (pair->listener)
		rdma_destroy_id(pair->listener);
	if (!err)
		return pair;
	rdsx_pair_destroy(pair);
	return NULL;
}

static void rdsx_reg_qp_failed(void *work)
{
	queue_work(rdsx_wq, work);
}

static void rdsx_reg_qp_build(struct rdsx_reg_qp *reg_qp, const struct rdsx_addr *addr)
{
	struct rdsx_mr_pool *pool = reg_qp->pool;
	struct rdsx_mr_queue *queue = NULL;
	int attempt;

	for (attempt = 0; attempt < RDSX_REG_QP_ATTEMPTS && !queue; attempt++) {
		reg_qp->pair = rdsx_pair_create(reg_qp, addr);
		if (!reg_qp->pair)
			continue;
		queue = rdsx_mr_queue_open(pool, reg_qp->pair->qps[0], RDSX_NO_PEER, 0,
					   RDSX_REG_QP_SLOTS, rdsx_reg_qp_failed, &reg_qp->work);
		if (queue)
			rdsx_mr_queue_start(queue);
		else
			rdsx_pair_destroy(reg_qp->pair);
	}

	spin_lock_bh(&pool->lock);
	smp_store_release(&reg_qp->queue, queue); /* for rdsx_reg_qp_queue() */
	WRITE_ONCE(reg_qp->wanted, false);
	if (queue) {
		reg_qp->late_at = 0;
		rdsx_pool_wake_in(pool, HZ); /* the shard's last link may have closed meanwhile */
	}
	reg_qp->retry_at = queue ? 0 : (jiffies + RDSX_REG_QP_RETRY) | 1;
	spin_unlock_bh(&pool->lock);
	wake_up_all(&pool->changed);
}

/*
 * The work item that destroys a registration QP that has stopped, and builds one if it is wanted.
 * It alone owns the QP, its CQ and its rdma_cm ids. Sleeps.
 */
void rdsx_reg_qp_work(struct work_struct *work)
{
	struct rdsx_reg_qp *reg_qp = container_of(work, struct rdsx_reg_qp, work);
	struct rdsx_mr_pool *pool = reg_qp->pool;
	struct rdsx_mr_queue *old = NULL;
	struct rdsx_addr addr;
	bool build;

	spin_lock_bh(&pool->lock);
	if (reg_qp->queue && (pool->gone || !READ_ONCE(reg_qp->queue->running))) {
		old = reg_qp->queue;
		WRITE_ONCE(reg_qp->queue, NULL);
	}
	build = reg_qp->wanted && !reg_qp->queue && !pool->gone;
	addr = pool->addr;
	spin_unlock_bh(&pool->lock);

	if (old) {
		rdsx_mr_queue_stop(old);
		rdsx_pair_destroy(reg_qp->pair);
		rdsx_mr_queue_close(old);
	}
	if (build)
		rdsx_reg_qp_build(reg_qp, &addr);
}

/*
 * Has @reg_qp built unless it is running. Returns false if none is to be expected: the
 * adapter is being removed, or a build has just failed. The caller holds the pool's lock.
 */
bool rdsx_reg_qp_request(struct rdsx_reg_qp *reg_qp)
{
	struct rdsx_mr_pool *pool = reg_qp->pool;

	lockdep_assert_held(&pool->lock);

	if (pool->gone || (reg_qp->retry_at && time_before(jiffies, reg_qp->retry_at)))
		return false;
	if ((!reg_qp->queue || !READ_ONCE(reg_qp->queue->running)) && !reg_qp->wanted) {
		WRITE_ONCE(reg_qp->wanted, true);
		if (!reg_qp->late_at)
			reg_qp->late_at = (jiffies + rdsx_reg_qp_patience()) | 1;
		queue_work(rdsx_wq, &reg_qp->work);
	}
	return true;
}

/*
 * Whether building the first registration QP has taken longer than rdsx_reg_qp_patience(), so that
 * callers should do without it. The caller holds the pool's lock.
 */
bool rdsx_reg_qp_late(struct rdsx_mr_pool *pool)
{
	const struct rdsx_reg_qp *first = rdsx_first_reg_qp(pool);

	lockdep_assert_held(&pool->lock);

	return first->late_at && time_after_eq(jiffies, first->late_at);
}

/* Stops @reg_qp, and has the work item destroy it. Under the pool's lock. */
void rdsx_reg_qp_break(struct rdsx_reg_qp *reg_qp)
{
	lockdep_assert_held(&reg_qp->pool->lock);

	if (reg_qp->queue)
		rdsx_mr_queue_stop(reg_qp->queue);
	queue_work(rdsx_wq, &reg_qp->work);
}

/*
 * Breaks the registration QPs of @pool on which a chain is stuck, and the idle ones of shards that
 * nobody registers in. Has the pool's work item look again while any has a chain. The caller holds
 * the pool's lock.
 */
void rdsx_reg_qps_watch(struct rdsx_mr_pool *pool)
{
	struct rdsx_shard *shard;

	lockdep_assert_held(&pool->lock);

	for (shard = pool->shards; shard < rdsx_shards_end(pool); shard++) {
		struct rdsx_mr_queue *queue = shard->reg_qp.queue;
		bool unused = !shard->nr_links && shard >= pool->shards + pool->nr_by_port;
		ktime_t delay;

		if (!queue)
			continue;
		spin_lock(&queue->lock);
		delay = rdsx_mr_queue_delay(queue);
		if (delay ? delay > ms_to_ktime(RDSX_REG_QP_PATIENCE_MS) : unused)
			rdsx_mr_queue_break(queue);
		else if (delay)
			rdsx_pool_wake_in(pool, HZ);
		spin_unlock(&queue->lock);
	}
}

/*
 * The queue of the shard's registration QP if that is running, else of the pool's first if that is,
 * else NULL. The caller holds the shard's lock, which keeps the queue.
 */
struct rdsx_mr_queue *rdsx_shard_reg_queue(struct rdsx_shard *shard)
{
	struct rdsx_mr_queue *queue = rdsx_reg_qp_queue(&shard->reg_qp);

	if (!queue || !READ_ONCE(queue->running))
		queue = rdsx_reg_qp_queue(rdsx_first_reg_qp(shard->pool));
	return queue && READ_ONCE(queue->running) ? queue : NULL;
}
