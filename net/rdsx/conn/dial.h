/* SPDX-License-Identifier: GPL-2.0-only */
/* A dialer's state machine. Private to conn/. */
#ifndef _RDSX_CONN_DIAL_H
#define _RDSX_CONN_DIAL_H

#include "conn/conn.h"

void rdsx_dialer_work(struct work_struct *work);
int rdsx_dialer_offer(struct rdsx_dialer *dialer, struct rdsx_link *link);

#endif
