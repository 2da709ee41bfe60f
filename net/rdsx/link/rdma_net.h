/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An rdma_net is a network namespace's presence on the adapters. While it is open it
 * listens on the namespace's addresses, and keeps the namespace alive, as every
 * rdma_cm id does.
 */
#ifndef _RDSX_RDMA_NET_H
#define _RDSX_RDMA_NET_H

#include "link/link.h"

/*
 * Offers a link that a peer has requested. @name has the addresses that the
 * fabric saw, and no TOS. Returns 0 if the link was adopted. May sleep.
 */
typedef int (*rdsx_request_fn)(void *context, struct rdsx_conn_name *name, struct rdsx_link *link);

/**
 * struct rdsx_rdma_net - see above
 * @transport: the face that it shows the protocol
 * @net: the namespace
 * @take_request: who gets the peers' requests
 * @context: for @take_request
 * @open: it is among the open rdma_nets. Its owner serialises opening and closing
 * @node: there; RCU
 * @mutex: guards @listeners. Only the scan changes them, and holds it throughout
 * @listeners: one for each address
 * @scan: compares them with the namespace's addresses
 * @scan_retries: how often a scan that meets a failure may yet repeat itself
 */
struct rdsx_rdma_net {
	struct rdsx_transport transport;
	struct net *net;
	rdsx_request_fn take_request;
	void *context;
	bool open;
	struct list_head node;
	struct mutex mutex; /* outside that of the node, and of the pools */
	struct list_head listeners;
	struct delayed_work scan;
	atomic_t scan_retries;
};

/* rdma_net.c */
int rdsx_rdma_nets_init(void);
void rdsx_rdma_nets_exit(void);
void rdsx_rdma_nets_rescan(struct net *net);
void rdsx_rdma_net_init(struct rdsx_rdma_net *rdma, struct net *net, rdsx_request_fn take_request,
			void *context);
void rdsx_rdma_net_open(struct rdsx_rdma_net *rdma);
void rdsx_rdma_net_close(struct rdsx_rdma_net *rdma);

/* listen.c */
void rdsx_listeners_scan(struct work_struct *work);
void rdsx_listeners_stop(struct rdsx_rdma_net *rdma);
void rdsx_listeners_quiesce(struct rdsx_rdma_net *rdma);
struct rdsx_mr_pool *rdsx_listeners_pool(struct rdsx_rdma_net *rdma, const struct rdsx_addr *addr);
void rdsx_listeners_show(struct rdsx_rdma_net *rdma, struct seq_file *file);

#endif
