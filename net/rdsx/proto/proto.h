/* SPDX-License-Identifier: GPL-2.0-only */
/* The two protocols that a flow can speak. Documentation/wire-protocol.md describes them. */
#ifndef _RDSX_PROTO_PROTO_H
#define _RDSX_PROTO_PROTO_H

#include "flow/session.h"

extern const struct rdsx_proto rdsx_tuned_proto;
extern const struct rdsx_proto rdsx_legacy_proto;

#endif
