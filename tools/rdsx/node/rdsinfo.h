/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_NODE_RDSINFO_H
#define RDSX_NODE_RDSINFO_H

#include "abi.h"

/* An answer of RDS_INFO. The caller frees @items. */
struct rdsinfo {
	void *items;
	size_t count;
};

/*
 * Asks through the RDS socket @fd. A list that the module lacks is empty. An IPv4 item has
 * its addresses mapped, so both families come in the IPv6 form.
 */
int rdsinfo_counters(int fd, struct rdsinfo *list);	/* struct rds_info_counter */
int rdsinfo_conns(int fd, struct rdsinfo *list);	/* struct rdsinfo_conn */
int rdsinfo_links(int fd, struct rdsinfo *list);	/* struct rds6_info_rdma_connection */
int rdsinfo_sockets(int fd, struct rdsinfo *list);	/* struct rds6_info_socket */
/* struct rds6_info_message, for an RDS_INFO_*_MESSAGES and its RDS6_INFO_ twin. */
int rdsinfo_messages(int fd, int option4, int option6, struct rdsinfo *list);

struct rdsinfo_conn {
	struct rds6_info_connection info;
	int tos;	/* -1 for IPv6, whose form lacks it */
};

#endif
