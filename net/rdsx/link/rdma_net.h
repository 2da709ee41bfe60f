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

/*
 * Offers a link that a peer has requested. @name has the addresses that the
 * fabric saw, and no TOS. Returns 0 if the link was adopted. May sleep.
 */
typedef int (*rdsx_request_fn)(void *context, struct rdsx_conn_name *name, struct rdsx_link *link);

/* An address on an interface. */
struct rdsx_ifaddr {
	struct in6_addr ip;
	int ifindex;
};

/**
 * struct rdsx_rdma_net - the RDMA listeners of one network namespace
 * @transport: the methods through which conns get links and MR pools
 * @net: the namespace
 * @take_request: who gets the peers' requests
 * @context: for @take_request
 * @open: it is among the open rdma_nets. Its owner serialises opening and closing
 * @node: in the list of open rdma_nets; RCU
 * @mutex: guards the next four. Only the scan changes them, and holds it throughout
 * @listeners: one for each address
 * @by_addr: the same listeners, as a tree
 * @stopped: those of them that do not listen
 * @samples: one that listens, for each interface and port
 * @changed: addresses that have come or gone since the last scan
 * @changed_lock: guards @changed
 * @scan_all: the next scan must look at every address
 * @scan: compares the listeners with the namespace's addresses
 * @scan_retries: how often a scan that meets a failure may yet repeat itself
 */
struct rdsx_rdma_net {
	struct rdsx_transport transport;
	struct net *net;
	rdsx_request_fn take_request;
	void *context;
	bool open;
	struct list_head node;
	struct mutex mutex; /* outside that of the rdsx_net, and of the pools */
	struct list_head listeners;
	struct rb_root by_addr;
	struct list_head stopped;
	struct list_head samples;
	DECLARE_KFIFO(changed, struct rdsx_ifaddr, 16);
	spinlock_t changed_lock; /* innermost; taken in notifiers */
	atomic_t scan_all;
	struct delayed_work scan;
	atomic_t scan_retries;
};

/* A local address. Unless @error says why not, we listen on it through the adapter @device. */
struct rdsx_listener_report {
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
void rdsx_rdma_net_init(struct rdsx_rdma_net *rdma, struct net *net, rdsx_request_fn take_request,
			void *context);
void rdsx_rdma_net_open(struct rdsx_rdma_net *rdma);
void rdsx_rdma_net_close(struct rdsx_rdma_net *rdma);

/* scan.c */
void rdsx_listeners_scan(struct work_struct *work);
void rdsx_listeners_stop(struct rdsx_rdma_net *rdma);

/* listen.c */
struct rdsx_mr_pool *rdsx_listeners_pool(struct rdsx_rdma_net *rdma, const struct rdsx_addr *addr);
const char *rdsx_listener_status(const struct rdsx_listener_report *listener);
void rdsx_listeners_report(struct rdsx_rdma_net *rdma,
			   void (*visit)(void *arg, const struct rdsx_listener_report *listener),
			   void *arg);

#endif
