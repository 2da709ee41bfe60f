# SPDX-License-Identifier: GPL-2.0-only
#
# Stable kernels take backports, so a version number does not tell what exists.
# Each line asks the kernel's own headers; compat.h acts on the answers.

rdsx-header-dirs := $(patsubst -I%,%,$(filter -I%,$(LINUXINCLUDE)))

# $(call rdsx-probe,NAME,header,text) defines RDSX_HAVE_NAME if a word of the header begins with
# the text. RHEL keeps names that it does not offer, behind a prefix.
rdsx-probe = $(shell grep -qs '\<$(3)' $(addsuffix /$(2),$(rdsx-header-dirs)) && \
	echo -DRDSX_HAVE_$(1))

rdsx-open := (

rdsx-features := \
	$(call rdsx-probe,CONST_CTL_TABLE,linux/sysctl.h,proc_handler$(rdsx-open)const) \
	$(call rdsx-probe,DRIVER_ERDMA,rdma/ib_user_ioctl_verbs.h,RDMA_DRIVER_ERDMA) \
	$(call rdsx-probe,DRIVER_IRDMA,rdma/ib_user_ioctl_verbs.h,RDMA_DRIVER_IRDMA) \
	$(call rdsx-probe,GET_RANDOM_U32_BELOW,linux/random.h,get_random_u32_below) \
	$(call rdsx-probe,GET_RANDOM_U8,linux/random.h,get_random_u8) \
	$(call rdsx-probe,HRTIMER_SETUP,linux/hrtimer.h,hrtimer_setup$(rdsx-open)) \
	$(call rdsx-probe,ITER_IOV_ADDR,linux/uio.h,iter_iov_addr) \
	$(call rdsx-probe,ITER_UBUF,linux/uio.h,user_backed_iter) \
	$(call rdsx-probe,KMAP_LOCAL,linux/highmem.h,kmap_local_page) \
	$(call rdsx-probe,LINUX_UNALIGNED_H,linux/unaligned.h,get_unaligned) \
	$(call rdsx-probe,LIST_COUNT_NODES,linux/list.h,list_count_nodes) \
	$(call rdsx-probe,LLIST_PLAIN_ADD,linux/llist.h,__llist_add$(rdsx-open)) \
	$(call rdsx-probe,LLIST_PLAIN_DEL_ALL,linux/llist.h,__llist_del_all$(rdsx-open)) \
	$(call rdsx-probe,MIN_RNR_TIMER,rdma/rdma_cm.h,rdma_set_min_rnr_timer) \
	$(call rdsx-probe,NDISC_NS_CREATE,net/ndisc.h,ndisc_ns_create) \
	$(call rdsx-probe,PER_CPU_FW_ALLOC,net/sock.h,per_cpu_fw_alloc) \
	$(call rdsx-probe,RB_FIND,linux/rbtree.h,rb_find$(rdsx-open)) \
	$(call rdsx-probe,RDMA_DELLINK,rdma/rdma_netlink.h,dellink) \
	$(call rdsx-probe,SA_COUNT,rdma/ib_sa.h,num_prs) \
	$(call rdsx-probe,SA_UNSIGNED_COUNT,rdma/ib_sa.h,unsigned int num_prs) \
	$(call rdsx-probe,SHRINKER_ALLOC,linux/shrinker.h,shrinker_alloc) \
	$(call rdsx-probe,SHRINKER_NAME,linux/shrinker.h,const char .fmt) \
	$(call rdsx-probe,SIZED_SYSCTL,net/net_namespace.h,register_net_sysctl_sz) \
	$(call rdsx-probe,SOCKADDR_UNSIZED,linux/net.h,sockaddr_unsized) \
	$(call rdsx-probe,SPEED_XDR,rdma/ib_verbs.h,IB_SPEED_XDR) \
	$(call rdsx-probe,TIMER_CONTAINER_OF,linux/timer.h,timer_container_of) \
	$(call rdsx-probe,TIMER_DELETE_SYNC,linux/timer.h,timer_delete_sync)

ccflags-y += $(rdsx-features)
ifeq ($(call rdsx-probe,MAINLINE_RDS,linux/rds.h,RDS_CMSG_RDMA_STATUS),)
LINUXINCLUDE := -I$(src)/net/rdsx/uek $(LINUXINCLUDE)
endif
ccflags-y += $(if $(filter -std=gnu89,$(KBUILD_CFLAGS)),-std=gnu11)
