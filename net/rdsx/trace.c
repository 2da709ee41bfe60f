// SPDX-License-Identifier: GPL-2.0-only
#include "flow/rx_msg.h"

#define CREATE_TRACE_POINTS
#include <trace/events/rdsx.h>
