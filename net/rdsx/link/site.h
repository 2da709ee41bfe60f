/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A site is a network namespace's presence on the adapters. While it is open it
 * listens on the namespace's addresses, and keeps the namespace alive, as every
 * rdma_cm id does.
 */
#ifndef _RDSX_SITE_H
#define _RDSX_SITE_H

#include "link/link.h"

/*
 * Offers a link that a peer has requested. @name has the addresses that the
 * fabric saw, and no TOS. Returns 0 if the link was adopted. May sleep.
 */
typedef int (*rdsx_request_fn)(void *context, struct rdsx_conn_name *name, struct rdsx_link *link);

/**
 * struct rdsx_site - see above
 * @fabric: the face that it shows the protocol
 * @net: the namespace
 * @take_request: who gets the peers' requests
 * @context: for @take_request
 * @open: it is among the open sites. Its owner serialises opening and closing
 * @node: there; RCU
 * @mutex: guards @listeners. Only the scan changes them, and holds it throughout
 * @listeners: one for each address
 * @scan: compares them with the namespace's addresses
 * @scan_retries: how often a scan that meets a failure may yet repeat itself
 */
struct rdsx_site {
	struct rdsx_fabric fabric;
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

/* site.c */
int rdsx_sites_init(void);
void rdsx_sites_exit(void);
void rdsx_sites_rescan(struct net *net);
void rdsx_site_init(struct rdsx_site *site, struct net *net, rdsx_request_fn take_request,
		    void *context);
void rdsx_site_open(struct rdsx_site *site);
void rdsx_site_close(struct rdsx_site *site);

/* listen.c */
void rdsx_listeners_scan(struct work_struct *work);
void rdsx_listeners_stop(struct rdsx_site *site);
void rdsx_listeners_quiesce(struct rdsx_site *site);
struct rdsx_mr_pool *rdsx_listeners_pool(struct rdsx_site *site, const struct rdsx_addr *addr);
void rdsx_listeners_show(struct rdsx_site *site, struct seq_file *file);

#endif
