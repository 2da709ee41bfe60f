/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_FILTER_H
#define RDSX_FILTER_H

#include "addr.h"
#include "record.h"

/* All zeros keeps everything. A host name stands for all of its addresses. */
struct filter {
	struct addr_list local, peer;
	bool has_tos;
	u64 tos;
};

#define FILTER_USAGE \
	"  -I, --local HOST     only with this local address\n" \
	"  -Q, --tos N          only with this type of service\n"

/* Takes -I and -Q from getopt_long(), and explains any other result as an error. */
int filter_option(struct filter *filter, int opt, char **argv);
/* Takes the one PEER that may follow the options. */
int filter_peer_argument(struct filter *filter, int argc, char **argv);
bool filter_is_set(const struct filter *filter);
/* Drops the records that differ. One with no peer or no TOS, as a socket may be, does not. */
void filter_apply(const struct filter *filter, struct records *list);

#endif
