// SPDX-License-Identifier: GPL-2.0-only
/* Is the right module loaded? */
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "alloc.h"
#include "doctor.h"

/* Whether modprobe would find rdsx for the kernel @release. */
static bool module_is_installed(const char *release)
{
	char *path = alloc_printf("/lib/modules/%s/modules.dep", release), *line = NULL;
	FILE *file = fopen(path, "r");
	bool found = false;
	size_t size = 0;

	while (file && !found && getline(&line, &size, file) > 0)
		found = strstr(line, "/rdsx.ko") || !strncmp(line, "rdsx.ko", strlen("rdsx.ko"));
	if (file)
		fclose(file);
	free(line);
	free(path);
	return found;
}

static void module_report_none(void)
{
	struct utsname system = {};

	uname(&system);
	finding_problem(STATUS_LOCAL, "no-module", "no RDS module is loaded");
	if (module_is_installed(system.release))
		finding_fix("run \"modprobe rdsx\"; if that fails, \"dmesg\" says why");
	else
		finding_fix("install rdsx for kernel %s, with its headers; then \"modprobe rdsx\"",
			    system.release);
}

static void module_report_in_tree(void)
{
	finding_problem(STATUS_LOCAL, "in-tree-module",
			"the in-tree rds module is loaded in place of rdsx");
	finding_fix("stop what \"rdsx info sockets\" lists; %s",
		    "then \"modprobe -r rds_rdma rds_tcp rds; modprobe rdsx\"");
}

static void module_report_rdsx(const struct node *node)
{
	finding_ok("rdsx is loaded");
	if (node->netlink_error)
		finding_skipped("some checks see less: %s",
				node_explain(node, node->netlink_error));
}

void doctor_module(struct doctor *doctor)
{
	node_open(&doctor->node);
	switch (doctor->node.module) {
	case MODULE_NONE:
		error_clear();
		module_report_none();
		break;
	case MODULE_IN_TREE:
		module_report_in_tree();
		break;
	case MODULE_RDSX:
		module_report_rdsx(&doctor->node);
		break;
	case MODULE_UNKNOWN:
		finding_skipped("cannot tell which RDS module is loaded: sysfs is not mounted");
		break;
	}
}
