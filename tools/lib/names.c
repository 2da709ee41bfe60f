// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Words for statuses and events. */
#include "librdsx.h"

const char *rdsx_status_name(int code)
{
	switch (code) {
	case RDS_RDMA_SUCCESS:
		return "success";
	case RDS_RDMA_REMOTE_ERROR:
		return "remote error";
	case RDS_RDMA_CANCELED:
		return "canceled";
	case RDS_RDMA_DROPPED:
		return "dropped";
	case RDS_RDMA_OTHER_ERROR:
		return "other error";
	default:
		return "unknown";
	}
}

const char *rdsx_event_name(int event)
{
	switch (event) {
	case RDSX_EVENT_PEER_UP:
		return "peer up";
	case RDSX_EVENT_PEER_DOWN:
		return "peer down";
	case RDSX_EVENT_PEER_RESTARTED:
		return "peer restarted";
	case RDSX_EVENT_SENDS_FAILED:
		return "sends failed";
	case RDSX_EVENT_OVERFLOW:
		return "overflow";
	case RDSX_EVENT_NO_SOCKET:
		return "no socket";
	case RDSX_EVENT_REGION_ENDED:
		return "region ended";
	case RDSX_EVENT_RAIL_DOWN:
		return "rail down";
	case RDSX_EVENT_RAIL_UP:
		return "rail up";
	default:
		return "unknown";
	}
}
