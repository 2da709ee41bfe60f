// SPDX-License-Identifier: GPL-2.0-only
/* The ports of RDMA adapters. sysfs lists them with or without a module; rdsx adds limits. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "alloc.h"
#include "file.h"
#include "node.h"

#define SYSFS		"/sys/class/infiniband/"
#define PORT_KEYS	KEYS("device", "port")

/* The files have a number and a name, as in "4: ACTIVE". */
static const char *adapters_state(const char *port)
{
	struct file_text state = file_read("%s/state", port);

	if (strstr(state.text, "ACTIVE"))
		return "active";
	return strstr(state.text, "INIT") || strstr(state.text, "ARMED") ? "init" : "down";
}

static const char *adapters_fabric(const char *device, const char *port)
{
	if (strstr(file_read(SYSFS "%s/node_type", device).text, "RNIC"))
		return "iwarp";
	return strcmp(file_read("%s/link_layer", port).text, "Ethernet") ? "infiniband" : "roce";
}

/* A port's first GID names its interface. A soft adapter that is down has only its parent. */
static void adapters_add_interface(struct record *record, const char *device, const char *port)
{
	struct file_text name = file_read("%s/gid_attrs/ndevs/0", port);

	if (!*name.text)
		name = file_read(SYSFS "%s/parent", device);
	if (*name.text)
		record_add(record, "interface", name.text);
}

/* @port is SYSFS "DEVICE/ports/NUMBER". */
static void adapters_add(struct records *list, const char *port)
{
	const char *name = port + strlen(SYSFS);
	char *device = alloc_printf("%.*s", (int)strcspn(name, "/"), name);
	struct record *record = records_add(list);

	record_add(record, "sysfs", port);
	record_add(record, "device", device);
	record_add(record, "port", strrchr(port, '/') + 1);
	record_add(record, "fabric", adapters_fabric(device, port));
	record_add(record, "state", adapters_state(port));
	adapters_add_interface(record, device, port);
	free(device);
}

int node_adapters(struct node *node, struct records *list)
{
	struct records used = {};
	int hidden = node_dump(node, RDSX_CMD_PORT_GET, "limits of adapters", &used);
	glob_t ports = {};

	glob(SYSFS "*/ports/*", 0, NULL, &ports);
	for (size_t i = 0; i < ports.gl_pathc; i++)
		adapters_add(list, ports.gl_pathv[i]);
	globfree(&ports);

	records_sort(&used, PORT_KEYS);
	records_sort(list, PORT_KEYS);
	for (size_t i = 0; !hidden && i < list->count; i++) {
		const struct record *limits = records_find(&used, &list->rows[i], PORT_KEYS);

		record_set_number(&list->rows[i], "used", !!limits);
		if (limits)
			record_merge(&list->rows[i], limits);
	}
	records_free(&used);
	return hidden < 0 ? -1 : 0;
}
