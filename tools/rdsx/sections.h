/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_SECTIONS_H
#define RDSX_SECTIONS_H

#include "node/node.h"
#include "table.h"

/* A part of rdsx info. */
struct section {
	const char *name;
	int (*read)(struct node *node, struct records *list);
	const struct field *fields;
	bool filtered;		/* --peer, --local and --tos apply */
	bool on_request;	/* shown only if it is named */
	bool if_any;		/* as text, shown only if it is named or has rows */
	const char *summary;
};

/* Ends with an empty one. */
extern const struct section sections[];

/* By its name or the start of it. Returns NULL after setting a usage error. */
const struct section *section_find(const char *word);

#endif
