/* SPDX-License-Identifier: GPL-2.0-only */
/* Whether a conn's peer is up or down. For the work items of its dialers. */
#ifndef _RDSX_CONN_VERDICT_H
#define _RDSX_CONN_VERDICT_H

#include "conn/conn.h"

void rdsx_dialer_judge_peer(struct rdsx_dialer *dialer, bool was_up);
long rdsx_dialer_until_verdict(const struct rdsx_dialer *dialer);

#endif
