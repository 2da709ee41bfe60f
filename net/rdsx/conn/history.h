/* SPDX-License-Identifier: GPL-2.0-only */
/* What has gone wrong with a conn, for the operator: its last failures, events and the log. */
#ifndef _RDSX_CONN_HISTORY_H
#define _RDSX_CONN_HISTORY_H

#include "net.h"

#define RDSX_HISTORY_FAILURES	8

struct rdsx_dialer;

/**
 * struct rdsx_failure_record - links or attempts that ended for one reason, in one outage
 * @first: when the first did, by the wall clock
 * @last: and the last
 * @count: how many; 0 in a record that is not yet used
 * @reason: an enum rdsx_failure
 * @was_up: they were links that had come up, and not attempts
 * @over: a link has come up since, so the next failure gets a record of its own
 */
struct rdsx_failure_record {
	ktime_t first;
	ktime_t last;
	u32 count;
	u8 reason;
	bool was_up;
	bool over;
};

/**
 * struct rdsx_history - under the conn's mutex
 * @failures: RDSX_HISTORY_FAILURES records, the newest first; NULL until the first failure
 * @lost_at: when the outage began, in jiffies, if @loss_logged
 * @cause: an enum rdsx_failure: what ended the last link that was up, unless one has come up since
 * @loss_logged: the kernel log says that the peer is down
 */
struct rdsx_history {
	struct rdsx_failure_record *failures;
	unsigned long lost_at;
	u8 cause;
	bool loss_logged;
};

void rdsx_history_note_failure(struct rdsx_dialer *dialer);
void rdsx_history_note_state(struct rdsx_dialer *dialer, bool link_ended);
void rdsx_history_note_verdict(struct rdsx_dialer *dialer, enum rdsx_peer_state state);

#endif
