// SPDX-License-Identifier: GPL-2.0-only
#include "flow/rx_msg.h"
#include "flow/tx_req.h"

#define CREATE_TRACE_POINTS
#include <trace/events/rdsx.h>
