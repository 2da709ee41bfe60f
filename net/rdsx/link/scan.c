// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeping a namespace's listeners in step with its addresses and with the adapters.
 *
 * A scan looks at the addresses that notifiers have named, and at the listeners that could not be
 * started. All addresses of an interface move to another port together, so it asks that of one
 * listener for each, the sample. Anything more makes it a full scan, of every address.
 */
#include "link/listen.h"

/* Any user can fill a namespace of their own with addresses. Only full scans count them. */
#define RDSX_NAMESPACE_ADDRESSES 256

static __always_inline bool rdsx_ifaddr_matches(void *wanted, const struct rdsx_ifaddr *ifaddr)
{
	return ipv6_addr_equal(&((struct rdsx_ifaddr *)wanted)->ip, &ifaddr->ip);
}

static void rdsx_scan_stop(struct rdsx_listener *listener)
{
	rdsx_listener_stop(listener);
	atomic_inc(&listener->rdma->transport.changes);
}

/* Follows one address that has come or gone. Returns false if that takes a full scan. */
static bool rdsx_scan_address(struct rdsx_rdma_net *rdma, struct rdsx_ifaddr *ifaddr)
{
	struct rdsx_listener *listener = rdsx_listener_find(rdma, ifaddr);
	struct net_device *dev;
	bool present;

	rcu_read_lock();
	dev = dev_get_by_index_rcu(rdma->net, ifaddr->ifindex);
	present = dev && rdsx_scan_interface(dev, ifaddr, rdsx_ifaddr_matches);
	rcu_read_unlock();

	if (present)
		return listener || rdsx_listener_create(rdma, ifaddr);
	if (!listener)
		return true;
	/* Its interface needs another sample. */
	if (listener->id && !list_empty(&listener->scan_node))
		return false;
	rdsx_scan_stop(listener);
	rdsx_listener_free(listener);
	return true;
}

/* Whether a sample can speak for @listener, which has an id. One without a GID cannot. */
static bool rdsx_scan_has_sample(const struct rdsx_listener *listener)
{
	const struct rdsx_listener *sample;

	list_for_each_entry(sample, &listener->rdma->samples, scan_node) {
		if (!sample->unbound && sample->ifindex == listener->ifindex &&
		    sample->id->device == listener->id->device &&
		    sample->id->port_num == listener->id->port_num)
			return true;
	}
	return false;
}

/* Stops the listeners that must go, frees those not marked present, and chooses new samples. */
static void rdsx_scan_sweep(struct rdsx_rdma_net *rdma)
{
	struct rdsx_listener *listener, *next;

	list_for_each_entry_safe(listener, next, &rdma->samples, scan_node)
		list_del_init(&listener->scan_node);

	list_for_each_entry_safe(listener, next, &rdma->listeners, node) {
		bool is_sample = listener->id && !rdsx_scan_has_sample(listener);

		if (!listener->present || READ_ONCE(listener->stale) ||
		    (is_sample && rdsx_listener_moved(listener))) {
			rdsx_scan_stop(listener);
			list_move_tail(&listener->scan_node, &rdma->stopped);
		} else if (is_sample) {
			list_add(&listener->scan_node, &rdma->samples);
		}
		if (listener->present)
			listener->present = false;
		else
			rdsx_listener_free(listener);
		cond_resched();
	}
}

/* A full scan under way, with the addresses that it may yet take. */
struct rdsx_full_scan {
	struct rdsx_rdma_net *rdma;
	int left;
	int err;
};

static bool rdsx_scan_mark_present(void *arg, const struct rdsx_ifaddr *ifaddr)
{
	struct rdsx_full_scan *scan = arg;
	struct rdsx_listener *listener = rdsx_listener_find(scan->rdma, ifaddr) ?:
					 rdsx_listener_create(scan->rdma, ifaddr);

	if (listener)
		listener->present = true;
	else
		scan->err = -ENOMEM;
	return !--scan->left;
}

static int rdsx_scan_all(struct rdsx_rdma_net *rdma)
{
	struct rdsx_full_scan scan = {
		.rdma = rdma,
		.left = net_eq(rdma->net, &init_net) ? INT_MAX : RDSX_NAMESPACE_ADDRESSES,
	};
	struct net_device *dev;

	rcu_read_lock();
	for_each_netdev_rcu(rdma->net, dev) {
		if (rdsx_scan_interface(dev, &scan, rdsx_scan_mark_present))
			break;
	}
	rcu_read_unlock();

	rdsx_scan_sweep(rdma);
	if (scan.err)
		atomic_set(&rdma->scan_all, 1);
	return scan.err;
}

/* Returns false if the changes take a full scan. Sets @news if a notifier has told of any. */
static bool rdsx_scan_changes(struct rdsx_rdma_net *rdma, bool *news)
{
	bool all = atomic_xchg(&rdma->scan_all, 0), enough = !all && net_eq(rdma->net, &init_net);
	unsigned int left = data_race(kfifo_len(&rdma->changed)); /* more bring another run */
	struct rdsx_listener *sample;
	struct rdsx_ifaddr ifaddr;

	*news = all || left;
	while (left-- && kfifo_out_spinlocked(&rdma->changed, &ifaddr, 1, &rdma->changed_lock))
		enough = enough && rdsx_scan_address(rdma, &ifaddr);
	list_for_each_entry(sample, &rdma->samples, scan_node)
		enough = enough && !rdsx_listener_moved(sample) && !sample->unbound;
	return enough;
}

static bool rdsx_scan_has_interface(struct rdsx_rdma_net *rdma, int ifindex)
{
	const struct rdsx_listener *sample;

	list_for_each_entry(sample, &rdma->samples, scan_node) {
		if (sample->ifindex == ifindex)
			return true;
	}
	return false;
}

/* Publishes which interfaces have an adapter. Without memory, one waits for the next scan. */
static void rdsx_scan_publish(struct rdsx_rdma_net *rdma)
{
	const struct rdsx_listener *sample;
	unsigned long ifindex;
	u32 count = 0;
	void *entry;

	list_for_each_entry(sample, &rdma->samples, scan_node)
		xa_store(&rdma->served, sample->ifindex, xa_mk_value(0), GFP_KERNEL);
	xa_for_each(&rdma->served, ifindex, entry) {
		if (rdsx_scan_has_interface(rdma, ifindex))
			count++;
		else
			xa_erase(&rdma->served, ifindex);
	}
	if (count != rdma->transport.interfaces)
		atomic_inc(&rdma->transport.changes);
	WRITE_ONCE(rdma->transport.interfaces, count);
}

/*
 * The work item of &rdsx_rdma_net.scan: starts and stops listeners to match the namespace's
 * addresses, and requeues itself after a failure while retries are left. Takes the mutex.
 */
void rdsx_listeners_scan(struct work_struct *work)
{
	struct rdsx_rdma_net *rdma = container_of(to_delayed_work(work), struct rdsx_rdma_net,
						  scan);
	struct rdsx_listener *listener, *next;
	bool news = false;
	int err, changes;

	mutex_lock(&rdma->mutex);
	changes = atomic_read(&rdma->transport.changes);
	err = rdsx_scan_changes(rdma, &news) ? 0 : rdsx_scan_all(rdma);
	list_for_each_entry_safe(listener, next, &rdma->stopped, scan_node) {
		listener->error = rdsx_listener_start(listener);
		if (listener->error)
			err = listener->error;
		else if (rdsx_scan_has_sample(listener))
			list_del_init(&listener->scan_node);
		else
			list_move(&listener->scan_node, &rdma->samples);
		cond_resched();
	}
	rdsx_scan_publish(rdma);
	mutex_unlock(&rdma->mutex);
	/* Any user can cause a scan, by a bind that fails. */
	if (news || changes != atomic_read(&rdma->transport.changes))
		queue_work(rdsx_wq, &rdma->rails_work);

	if (err && atomic_dec_if_positive(&rdma->scan_retries) >= 0)
		queue_delayed_work(rdsx_wq, &rdma->scan, HZ / 2);
}

/* Destroys all listeners of @rdma, whose scan has been cancelled. Sleeps; takes its mutex. */
void rdsx_listeners_stop(struct rdsx_rdma_net *rdma)
{
	mutex_lock(&rdma->mutex);
	rdsx_scan_sweep(rdma);
	rdsx_scan_publish(rdma);
	mutex_unlock(&rdma->mutex);
}
