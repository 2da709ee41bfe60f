/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An rdma_net is a network namespace's presence on the adapters. While it is open it
 * listens on the namespace's addresses, and keeps the namespace alive, as every
 * rdma_cm id does.
 */
#ifndef _RDSX_RDMA_NET_H
#define _RDSX_RDMA_NET_H

#include <linux/kfifo.h>

#include "link/link.h"
#include "networks.h"

/**
 * struct rdsx_rdma_upcalls - from an rdma_net to its owner. They may sleep
 * @take_request: a peer has requested @link, whose route has no TOS yet. Returns 0 if it was
 *	adopted, -EALREADY for a probe that is to be answered, or -ENOKEY for an unknown token
 * @rails_changed: an address, an adapter or a carrier may have come or gone
 */
struct rdsx_rdma_upcalls {
	int (*take_request)(void *context, struct rdsx_link *link);
	void (*rails_changed)(void *context);
};

/* An address on an interface. */
struct rdsx_ifaddr {
	struct in6_addr ip;
	int ifindex;
	u8 prefix_len;	/* as in struct rdsx_prefix; only from rdsx_scan_interface() */
};

/**
 * struct rdsx_rdma_net - the RDMA listeners of one network namespace
 * @transport: the methods through which conns get links and MR pools
 * @net: the namespace
 * @upcalls: its owner's
 * @context: for @upcalls
 * @open: it is among the open rdma_nets. Its owner serialises opening and closing
 * @node: in the list of open rdma_nets; RCU
 * @mutex: guards the next four. Only the scan changes them, and holds it throughout
 * @listeners: one for each address
 * @by_addr: the same listeners, as a tree
 * @stopped: those of them that do not listen
 * @samples: one that listens, for each interface and port
 * @served: has an entry at the index of each interface that has a sample
 * @rails_work: calls &rdsx_rdma_upcalls.rails_changed
 * @lost: addresses that went with their adapter, and the lengths of their prefixes
 * @lost_lock: guards @lost
 * @changed: addresses that have come or gone since the last scan
 * @changed_lock: guards @changed
 * @scan_all: the next scan must look at every address
 * @scan: compares the listeners with the namespace's addresses
 * @scan_retries: how often a scan that meets a failure may yet repeat itself
 */
struct rdsx_rdma_net {
	struct rdsx_transport transport;
	struct net *net;
	const struct rdsx_rdma_upcalls *upcalls;
	void *context;
	bool open;
	struct list_head node;
	struct mutex mutex; /* outside that of the rdsx_net, and of the pools */
	struct list_head listeners;
	struct rb_root by_addr;
	struct list_head stopped;
	struct list_head samples;
	struct xarray served;
	struct work_struct rails_work;
	struct rdsx_networks lost;
	spinlock_t lost_lock; /* innermost; taken in notifiers */
	DECLARE_KFIFO(changed, struct rdsx_ifaddr, 16);
	spinlock_t changed_lock; /* innermost; taken in notifiers */
	atomic_t scan_all;
	struct delayed_work scan;
	atomic_t scan_retries;
};

/* A local address. Unless @error says why not, we listen on it through the adapter @device. */
struct rdsx_listener_report {
	u64 serial;
	struct rdsx_addr addr;
	struct net *net;
	int ifindex;
	const char *device;
	int error;
};

/* notifier.c */
int rdsx_rdma_nets_init(void);
void rdsx_rdma_nets_exit(void);
void rdsx_rdma_nets_rescan(struct net *net);
void rdsx_rdma_nets_add(struct rdsx_rdma_net *rdma);
void rdsx_rdma_nets_remove(struct rdsx_rdma_net *rdma);

/* rdma_net.c */
void rdsx_rdma_net_init(struct rdsx_rdma_net *rdma, struct net *net,
			const struct rdsx_rdma_upcalls *upcalls, void *context);
void rdsx_rdma_net_open(struct rdsx_rdma_net *rdma);
void rdsx_rdma_net_close(struct rdsx_rdma_net *rdma);

/* scan.c */
void rdsx_listeners_scan(struct work_struct *work);
void rdsx_listeners_stop(struct rdsx_rdma_net *rdma);

/* rails.c */
void rdsx_rails_keep_addresses(struct rdsx_rdma_net *rdma, struct net_device *dev);
void rdsx_rails_release_address(struct rdsx_rdma_net *rdma, const struct in6_addr *ip);
u8 rdsx_rails_lost_address(struct rdsx_rdma_net *rdma, const struct in6_addr *ip);
void rdsx_listeners_rails(struct rdsx_rdma_net *rdma, const struct in6_addr *own,
			  struct rdsx_rails *rails);

/* listen.c */
struct rdsx_mr_pool *rdsx_listeners_pool(struct rdsx_rdma_net *rdma, const struct rdsx_addr *addr);
const char *rdsx_listener_status(const struct rdsx_listener_report *listener);
void rdsx_listeners_report(struct rdsx_rdma_net *rdma,
			   void (*visit)(void *arg, const struct rdsx_listener_report *listener),
			   void *arg);

#endif
