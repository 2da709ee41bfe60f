// SPDX-License-Identifier: GPL-2.0-only
/* Requests, replies and events of a generic netlink family. */
#include <errno.h>
#include <string.h>

#include "netlink.h"

/* The kernel fills no more than this for a dump. */
#define NETLINK_BUFFER	32768

u8 netlink_command(const struct nlmsghdr *message)
{
	return ((const struct genlmsghdr *)mnl_nlmsg_get_payload(message))->cmd;
}

void netlink_begin(struct netlink *netlink, struct netlink_request *request, u8 command, u16 flags)
{
	struct nlmsghdr *header = mnl_nlmsg_put_header(memset(request, 0, sizeof(*request)));
	struct genlmsghdr *generic = mnl_nlmsg_put_extra_header(header, sizeof(*generic));

	header->nlmsg_type = netlink->family;
	header->nlmsg_flags = NLM_F_REQUEST | flags;
	header->nlmsg_seq = ++netlink->seq;
	generic->cmd = command;
	generic->version = 1;
}

/* Sets @over at an ack or the end of a dump, either of which can bring an error. */
static int netlink_read(struct netlink *netlink, netlink_reader read, void *arg, bool *over)
{
	union {
		struct nlmsghdr first;
		char bytes[NETLINK_BUFFER];
	} buffer;
	const struct nlmsghdr *message = &buffer.first;
	int len = mnl_socket_recvfrom(netlink->socket, &buffer, sizeof(buffer));

	if (len < 0)
		return errno;
	for (; mnl_nlmsg_ok(message, len); message = mnl_nlmsg_next(message, &len)) {
		/* Long enough for an error number, and for the generic header. */
		if (mnl_nlmsg_get_payload_len(message) < sizeof(int))
			return EBADMSG;
		if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR) {
			*over = true;
			return -*(const int *)mnl_nlmsg_get_payload(message);
		}
		if (read && message->nlmsg_type >= NLMSG_MIN_TYPE)
			read(message, arg);
	}
	return 0;
}

int netlink_receive(struct netlink *netlink, netlink_reader read, void *arg)
{
	bool over;

	return netlink_read(netlink, read, arg, &over);
}

int netlink_ask(struct netlink *netlink, struct netlink_request *request, netlink_reader read,
		void *arg)
{
	bool over = false;
	int err = 0;

	if (mnl_socket_sendto(netlink->socket, request, request->header.nlmsg_len) < 0)
		return errno;
	while (!err && !over)
		err = netlink_read(netlink, read, arg, &over);
	return err;
}

int netlink_join(struct netlink *netlink, u32 group)
{
	if (mnl_socket_setsockopt(netlink->socket, NETLINK_ADD_MEMBERSHIP, &group, sizeof(group)))
		return errno;
	return 0;
}

/* The first attribute of @type in @len bytes at @attrs, or NULL. */
static const struct nlattr *netlink_find(const void *attrs, int len, u16 type)
{
	const struct nlattr *attr;

	mnl_attr_for_each_payload(attrs, len)
		if (mnl_attr_get_type(attr) == type)
			return attr;
	return NULL;
}

static const struct nlattr *netlink_attr(const struct nlmsghdr *message, u16 type)
{
	return netlink_find(mnl_nlmsg_get_payload_offset(message, GENL_HDRLEN),
			    mnl_nlmsg_get_payload_len(message) - GENL_HDRLEN, type);
}

static const struct nlattr *netlink_nested(const struct nlattr *nest, u16 type)
{
	if (!nest)
		return NULL;
	return netlink_find(mnl_attr_get_payload(nest), mnl_attr_get_payload_len(nest), type);
}

bool netlink_names_family(const struct nlmsghdr *message, const char *family)
{
	const struct nlattr *name = netlink_attr(message, CTRL_ATTR_FAMILY_NAME);

	return name && !mnl_attr_validate(name, MNL_TYPE_NUL_STRING) &&
	       !strcmp(mnl_attr_get_str(name), family);
}

static void netlink_take_family(const struct nlmsghdr *message, void *arg)
{
	const struct nlattr *id = netlink_attr(message, CTRL_ATTR_FAMILY_ID);
	const struct nlattr *groups = netlink_attr(message, CTRL_ATTR_MCAST_GROUPS);
	const struct nlattr *group = netlink_nested(netlink_nested(groups, 1),
						    CTRL_ATTR_MCAST_GRP_ID);
	struct netlink *netlink = arg;

	netlink->family = id ? mnl_attr_get_u16(id) : 0;
	netlink->group = group ? mnl_attr_get_u32(group) : 0;
}

int netlink_open(struct netlink *netlink, const char *family)
{
	struct netlink_request request;
	int err;

	*netlink = (struct netlink){ mnl_socket_open(NETLINK_GENERIC), .family = GENL_ID_CTRL };
	if (!netlink->socket)
		return errno;
	netlink_begin(netlink, &request, CTRL_CMD_GETFAMILY, NLM_F_ACK);
	mnl_attr_put_strz(&request.header, CTRL_ATTR_FAMILY_NAME, family);
	err = netlink_ask(netlink, &request, netlink_take_family, netlink);
	if (err)
		netlink_close(netlink);
	return err;
}

void netlink_close(struct netlink *netlink)
{
	if (netlink->socket)
		mnl_socket_close(netlink->socket);
	*netlink = (struct netlink){};
}
