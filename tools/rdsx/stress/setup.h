/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RDSX_STRESS_SETUP_H
#define RDSX_STRESS_SETUP_H

#include "control.h"
#include "run.h"

/* Finds the peer, agrees on the options, creates the tasks and brings RDS's connection up. */
int setup_run(struct run *run, struct control *ctl);

#endif
