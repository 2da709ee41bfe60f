/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_NODE_NETLINK_H
#define RDSX_NODE_NETLINK_H

#include <libmnl/libmnl.h>
#include <linux/genetlink.h>
#include <linux/rdsx_netlink.h>

#include "rdsx.h"

/* A socket, and a generic netlink family. All zeros is closed. */
struct netlink {
	struct mnl_socket *socket;
	u16 family;
	u32 group;	/* the family's first multicast group */
	u32 seq;
};

/* Room for any request. */
struct netlink_request {
	struct nlmsghdr header;
	char body[128];
};

typedef void (*netlink_reader)(const struct nlmsghdr *message, void *arg);

/* These return 0 or an errno, and set no error. ENOENT from the first means no such family. */
int netlink_open(struct netlink *netlink, const char *family);
/* Sends @request, and gives each reply to @read, if that is set. */
int netlink_ask(struct netlink *netlink, struct netlink_request *request, netlink_reader read,
		void *arg);
/* Waits for a datagram of events, and gives each to @read. ENOBUFS if some were lost. */
int netlink_receive(struct netlink *netlink, netlink_reader read, void *arg);
int netlink_join(struct netlink *netlink, u32 group);

void netlink_close(struct netlink *netlink);
/* Begins a request, to which mnl_attr_put() can add. @flags has NLM_F_DUMP or NLM_F_ACK. */
void netlink_begin(struct netlink *netlink, struct netlink_request *request, u8 command, u16 flags);
u8 netlink_command(const struct nlmsghdr *message);
/* Whether @message, which is from the controller, is about @family. */
bool netlink_names_family(const struct nlmsghdr *message, const char *family);

#endif
