# SPDX-License-Identifier: GPL-2.0-only

# RDMA_DIR is a vendor's RDMA stack, whose headers and symbol versions hide the kernel's.
ifdef RDMA_DIR
ifeq ($(wildcard $(RDMA_DIR)/Module.symvers),)
$(error RDMA_DIR=$(RDMA_DIR) has no Module.symvers)
endif
ifeq ($(wildcard $(RDMA_DIR)/include/rdma/ib_verbs.h),)
$(error RDMA_DIR=$(RDMA_DIR) has no include/rdma/ib_verbs.h)
endif
LINUXINCLUDE := -I$(RDMA_DIR)/include -I$(RDMA_DIR)/include/uapi $(LINUXINCLUDE)
# But they must not hide ours.
ccflags-y += -iquote $(src)/net/rdsx $(RDMA_CFLAGS)

# modpost lets a symbol be replaced only by a module of another path.
always-y += rdma.symvers
KBUILD_EXTRA_SYMBOLS += $(obj)/rdma.symvers
$(obj)/rdma.symvers: FORCE
	$(Q)sed 's|\t|\tvendor/|2' $(RDMA_DIR)/Module.symvers >$@
endif

include $(src)/net/rdsx/compat.mk

ccflags-y += -I$(src)/net/rdsx -I$(src)/include -I$(src)/include/uapi

obj-m := rdsx.o

rdsx-y := $(addprefix net/rdsx/, \
	counters.o debugfs.o events.o id_set.o main.o networks.o share.o sysctl.o \
	trace.o trim.o \
	$(addprefix netlink/, adapters.o conns.o control.o counters.o dump.o family.o \
		sockets.o) \
	$(addprefix socket/, charge.o close.o cmsg.o congestion.o deferred.o event.o \
		fence.o inbox.o info.o local.o memlock.o name.o netns.o notifier.o \
		option.o recv.o region.o route.o send.o socket.o upcalls.o watch.o \
		zerocopy.o) \
	$(addprefix socket/ring/, enter.o event.o hold.o offer.o receive.o request.o \
		send.o setup.o status.o table.o) \
	$(addprefix conn/, attempt.o budget.o choice.o dial.o failover.o fence.o \
		forget.o health.o history.o inspect.o loopback.o net.o orphan.o probe.o \
		routes.o spread.o table.o verdict.o watch.o) \
	$(addprefix proto/, framed.o legacy.o no_socket.o rails.o tuned.o tuned_rx.o \
		tuned_tx.o window.o wire.o) \
	$(addprefix flow/, congestion.o cork.o doubt.o drop.o flow.o heartbeat.o keys.o \
		queue.o rails.o rdma.o rx.o rx_msg.o set.o stats.o tx.o tx_msg.o tx_req.o) \
	$(addprefix link/, connect.o copybuf.o listen.o neighbour.o notifier.o qp.o \
		rails.o rdma_net.o recv_ring.o route.o scan.o send_ring.o sink.o \
		transfer.o) \
	$(addprefix mr/, chain.o fence.o gc.o pin.o pool.o pools.o queue.o reg_qp.o \
		region.o register.o schedule.o software.o umem.o use.o) \
	$(addprefix device/, buffer.o device.o dma.o inspect.o paths.o poller.o port.o \
		quirks.o retry.o sa.o))

# DKMS has no changelog, and passes the version.
RDSX_VERSION ?= $(shell sed -n '1s/.*(\(.*\)).*/\1/p' $(src)/debian/changelog)
CFLAGS_packaging/version.o = -DRDSX_VERSION='"$(RDSX_VERSION)"'
rdsx-y += packaging/version.o

# RDSX_TEST=1 makes a test build, which also holds the strict adapter.
ifdef RDSX_TEST
ccflags-y += -DRDSX_TEST -I$(src)/tests
rdsx-y += $(addprefix tests/strict/, connect.o debugfs.o dma.o mistakes.o mock.o mr.o object.o \
	post.o profile.o queue.o rule.o switches.o)
# RDSX_UNIT=1 adds the KUnit suites, which are written for the KUnit of 6.12.
ifdef RDSX_UNIT
rdsx-y += $(patsubst $(src)/%.c,%.o,$(wildcard $(src)/tests/unit/*.c))
endif
endif
