/* SPDX-License-Identifier: GPL-2.0-only */
/* What a flow does for its dialer when the peer can be reached by several routes. */
#ifndef _RDSX_FLOW_RAILS_H
#define _RDSX_FLOW_RAILS_H

#include "flow/flow.h"

/**
 * struct rdsx_silence - how the peer of a link answers
 * @silent: it has now owed an answer for too long
 * @alarm: that has begun, or has lasted twice as long as it had
 * @lag_ms: the longest wait for an answer that has come; 0 if there was none
 * @answered_at: when the last such came, in jiffies
 */
struct rdsx_silence {
	bool silent;
	bool alarm;
	u32 lag_ms;
	unsigned long answered_at;
};

/* For the work item, while the flow is up. These take the lock. */
void rdsx_flow_tell_addresses(struct rdsx_flow *flow, const struct rdsx_addresses *ours);
struct rdsx_addresses *rdsx_flow_heard_addresses(struct rdsx_flow *flow);
bool rdsx_flow_move(struct rdsx_flow *flow);
struct rdsx_silence rdsx_flow_watch_silence(struct rdsx_flow *flow, u32 limit_ms);

void rdsx_flow_end_silence(struct rdsx_flow *flow);

/* For the work item too. Features do not change once a session is open. */
static inline bool rdsx_flow_knows_routes(const struct rdsx_flow *flow)
{
	return data_race(flow->session.features) & RDSX_FEATURE_ROUTES; /* see above */
}

#endif
