// SPDX-License-Identifier: GPL-2.0-only
/* Queued datagrams: one by one, or summed for each pair of ports. */
#include <stdlib.h>
#include <string.h>

#include "node.h"
#include "rdsinfo.h"

static const struct queue {
	const char *name;
	int option4, option6;
} queues[] = {
	{ "unsent", RDS_INFO_SEND_MESSAGES, RDS6_INFO_SEND_MESSAGES },
	{ "unacked", RDS_INFO_RETRANS_MESSAGES, RDS6_INFO_RETRANS_MESSAGES },
	{ "unread", RDS_INFO_RECV_MESSAGES, RDS6_INFO_RECV_MESSAGES },
};

/* By addresses, ports and type of service. */
static int queues_order(const void *one, const void *other)
{
	const struct rds6_info_message *a = one, *b = other;
	size_t first = offsetof(struct rds6_info_message, laddr);
	size_t end = offsetof(struct rds6_info_message, flags);

	return memcmp(one + first, other + first, end - first) ?: a->tos - b->tos;
}

static struct record *queues_add(struct records *list, const struct queue *queue,
				 const struct rds6_info_message *message)
{
	struct record *record = records_add(list);

	record_add(record, "queue", queue->name);
	node_set_ip(record, "local", message->laddr);
	record_set_number(record, "port", ntohs(message->lport));
	node_set_ip(record, "peer", message->faddr);
	record_set_number(record, "peer_port", ntohs(message->fport));
	record_set_number(record, "tos", message->tos);
	return record;
}

static void queues_list(struct records *list, const struct queue *queue, struct rdsinfo *info)
{
	const struct rds6_info_message *messages = info->items;

	for (size_t i = 0; i < info->count; i++) {
		struct record *record = queues_add(list, queue, &messages[i]);

		record_set_number(record, "seq", messages[i].seq);
		record_set_number(record, "bytes", messages[i].len);
	}
}

static void queues_sum(struct records *list, const struct queue *queue, struct rdsinfo *info)
{
	struct rds6_info_message *messages = info->items;
	size_t end = 0;

	qsort(messages, info->count, sizeof(*messages), queues_order);
	for (size_t first = 0; first < info->count; first = end) {
		struct record *record = queues_add(list, queue, &messages[first]);
		u64 bytes = 0;

		while (end < info->count && !queues_order(&messages[first], &messages[end]))
			bytes += messages[end++].len;
		record_set_number(record, "datagrams", end - first);
		record_set_number(record, "bytes", bytes);
	}
}

static int queues_read(struct node *node, struct records *list, size_t nr_queues,
		       void (*add)(struct records *list, const struct queue *queue,
				   struct rdsinfo *info))
{
	int err = 0;

	for (size_t i = 0; !err && i < nr_queues; i++) {
		struct rdsinfo info = {};

		err = rdsinfo_messages(node->fd, queues[i].option4, queues[i].option6, &info);
		add(list, &queues[i], &info);
		free(info.items);
	}
	return err;
}

int node_messages(struct node *node, struct records *list)
{
	return queues_read(node, list, ARRAY_SIZE(queues), queues_list);
}

int node_queues(struct node *node, struct records *list)
{
	return queues_read(node, list, ARRAY_SIZE(queues), queues_sum);
}

/* All but the unread. */
int node_send_queues(struct node *node, struct records *list)
{
	return queues_read(node, list, ARRAY_SIZE(queues) - 1, queues_sum);
}
