# SPDX-License-Identifier: GPL-2.0-only

CFLAGS ?= -O2 -g
override CFLAGS += -std=gnu11 -Wall -Wextra -Wshadow -Wmissing-prototypes -pthread
override CPPFLAGS += -D_GNU_SOURCE -iquote rdsx -MMD -MP

rdsx-objs := $(patsubst %.c,%.o,$(wildcard rdsx/*.c rdsx/*/*.c))

.PHONY: all clean

all: rdsx/rdsx

rdsx/rdsx: $(rdsx-objs)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

clean:
	$(RM) rdsx/rdsx $(rdsx-objs) $(rdsx-objs:.o=.d)

-include $(rdsx-objs:.o=.d)
