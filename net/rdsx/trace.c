// SPDX-License-Identifier: GPL-2.0-only
#include "conn/datagram.h"

#define CREATE_TRACE_POINTS
#include <trace/events/rdsx.h>
