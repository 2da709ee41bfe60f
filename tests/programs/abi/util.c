// SPDX-License-Identifier: GPL-2.0-only
/* Steps that many cases take. */
#include "abi.h"

#define NOBODY	65534

bool is_ipv6(void)
{
	return here.sa.sa_family == AF_INET6;
}

struct addr family_addr(const char *ipv4, const char *ipv6, int port)
{
	return addr_parse(is_ipv6() ? ipv6 : ipv4, port);
}

struct in6_addr addr_as_ipv6(struct addr addr)
{
	struct in6_addr mapped = { .s6_addr = { [10] = 0xff, [11] = 0xff } };

	if (addr.sa.sa_family == AF_INET6)
		return addr.in6.sin6_addr;
	mapped.s6_addr32[3] = addr.in.sin_addr.s_addr;
	return mapped;
}

struct addr addr_mapped(struct addr ipv4)
{
	struct addr mapped = addr_parse("::", addr_port(ipv4));

	mapped.in6.sin6_addr = addr_as_ipv6(ipv4);
	return mapped;
}

int bind_to(int fd, struct addr addr)
{
	return bind(fd, &addr.sa, addr.len);
}

int connect_to(int fd, struct addr addr)
{
	return connect(fd, &addr.sa, addr.len);
}

int cancel_to(int fd, struct addr addr)
{
	return setsockopt(fd, SOL_RDS, RDS_CANCEL_SENT_TO, &addr.sa, addr.len);
}

int set_tos(int fd, rds_tos_t tos)
{
	return ioctl(fd, SIOCRDSSETTOS, &tos);
}

void set_limit(int fd, int option, int bytes)
{
	sock_set_int(fd, SOL_SOCKET, option == SO_SNDBUF ? SO_SNDBUFFORCE : SO_RCVBUFFORCE, bytes);
}

void *bad_pointer(void)
{
	void *page = mmap(NULL, getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(page != MAP_FAILED);
	return page;
}

bool all_zero(const void *buf, size_t len)
{
	const char *bytes = buf;

	while (len--)
		if (bytes[len])
			return false;
	return true;
}

long pages_pinned(void)
{
	return counter_read("pages_pinned") - counter_read("pages_unpinned");
}

void drop_privileges(void)
{
	CHECK_SYS(setgid(NOBODY));
	CHECK_SYS(setuid(NOBODY));
}

struct saved_sysctl {
	const char *name;
	long value;
	pid_t owner;
};

static void sysctl_restore(int status, void *arg)
{
	struct saved_sysctl *saved = arg;

	if (saved->owner == getpid() && sysctl_write(saved->name, saved->value)) {
		perror(saved->name);
		_exit(status ? status : 1);
	}
}

void sysctl_override(const char *name, long value)
{
	struct saved_sysctl *saved = malloc(sizeof(*saved));

	CHECK(saved);
	*saved = (struct saved_sysctl){ name, sysctl_read(name), getpid() };
	CHECK(!on_exit(sysctl_restore, saved));
	CHECK_SYS(sysctl_write(name, value));
}

int epoll_watch(int fd, unsigned int events)
{
	struct epoll_event event = { .events = events };
	int epoll = CHECK_SYS(epoll_create1(0));

	CHECK_SYS(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
	return epoll;
}

unsigned int epoll_next(int epoll, int ms)
{
	struct epoll_event event;

	return CHECK_SYS(epoll_wait(epoll, &event, 1, ms)) ? event.events : 0;
}

ssize_t try_send(int fd, struct addr to, size_t len, unsigned int seed)
{
	pattern_fill(payload, len, seed);
	return send_to(fd, payload, len, MSG_DONTWAIT, to);
}

void send_pattern(int fd, struct addr to, size_t len, unsigned int seed)
{
	pattern_fill(payload, len, seed);
	CHECK_EQ(send_to(fd, payload, len, 0, to), len);
}

void wait_readable(int fd)
{
	CHECK_EQ(sock_poll(fd, POLLIN, DEADLINE_MS), POLLIN);
}

void receive(int fd, int flags, struct received *got)
{
	memset(got, 0xa5, sizeof(*got));
	got->iov = (struct iovec){ payload, sizeof(payload) };
	got->msg = (struct msghdr){
		.msg_name = &got->from.sa,
		.msg_namelen = sizeof(got->from.in6),
		.msg_iov = &got->iov,
		.msg_iovlen = 1,
		.msg_control = got->control,
		.msg_controllen = sizeof(got->control),
	};
	sock_set_timeout(fd, SO_RCVTIMEO, DEADLINE_MS);
	got->len = CHECK_SYS(recvmsg(fd, &got->msg, flags));
	got->from.len = got->msg.msg_namelen;
}

struct addr expect_pattern(int fd, size_t len, unsigned int seed)
{
	struct received got;

	memset(payload, 0, len);
	receive(fd, 0, &got);
	CHECK_EQ(got.len, len);
	CHECK_EQ(got.msg.msg_flags, 0);
	CHECK_EQ(got.from.len, here.len);
	CHECK(pattern_matches(payload, len, seed));
	return got.from;
}

void expect_nothing(int fd)
{
	sleep_ms(QUIET_MS);
	CHECK_ERRNO(recv(fd, payload, sizeof(payload), MSG_DONTWAIT), EAGAIN);
}

void *expect_cmsg(struct received *got, int index, int level, int type, size_t len)
{
	struct cmsghdr *cmsg = CMSG_FIRSTHDR(&got->msg);

	while (cmsg && index--)
		cmsg = CMSG_NXTHDR(&got->msg, cmsg);
	CHECK(cmsg);
	CHECK_EQ(cmsg->cmsg_level, level);
	CHECK_EQ(cmsg->cmsg_type, type);
	CHECK_EQ(cmsg->cmsg_len, CMSG_LEN(len));
	return CMSG_DATA(cmsg);
}

size_t messages_listed(int option, int port)
{
	struct in6_addr local = addr_as_ipv6(here);
	struct rds6_info_message *list;
	size_t count, found = 0;

	list = info_read(option, sizeof(*list), &count);
	for (size_t i = 0; i < count; i++)
		found += ntohs(list[i].lport) == port &&
			 !memcmp(&list[i].laddr, &local, sizeof(local));
	free(list);
	return found;
}

size_t messages_pending(int port)
{
	/* In this order, a message that moves on meanwhile is not missed. */
	size_t unsent = messages_listed(RDS6_INFO_SEND_MESSAGES, port);

	return unsent + messages_listed(RDS6_INFO_RETRANS_MESSAGES, port);
}

int full_socket(void)
{
	int fd = rds_bound(here);

	set_limit(fd, SO_SNDBUF, SMALL_LIMIT);
	CHECK_EQ(try_send(fd, absent, SMALL_LIMIT, 0), SMALL_LIMIT);
	CHECK_ERRNO(try_send(fd, absent, 1, 0), EAGAIN);
	return fd;
}

static void *waiter_main(void *arg)
{
	struct waiter *waiter = arg;

	waiter->tid = gettid();
	waiter->result = waiter->call(waiter);
	waiter->error = errno;
	waiter->done = true;
	return NULL;
}

static bool waiter_asleep(struct waiter *waiter)
{
	char text[256] = "";
	int fd;

	if (!waiter->tid)
		return false;
	snprintf(text, sizeof(text), "/proc/self/task/%d/stat", waiter->tid);
	fd = open(text, O_RDONLY);
	if (waiter->done)
		FAIL("the call returned %ld (errno %d) instead of waiting",
		     waiter->result, waiter->error);
	CHECK_SYS(read(fd, text, sizeof(text) - 1));
	close(fd);
	return strstr(text, ") S ");
}

void waiter_wait_asleep(struct waiter *waiter)
{
	WAIT_UNTIL(waiter_asleep(waiter));
}

static void waiter_start(struct waiter *waiter)
{
	CHECK(!pthread_create(&waiter->thread, NULL, waiter_main, waiter));
	waiter_wait_asleep(waiter);
}

static long call_send(struct waiter *waiter)
{
	char buf[CHUNK];

	pattern_fill(buf, sizeof(buf), waiter->seed);
	return send_to(waiter->fd, buf, sizeof(buf), 0, waiter->to);
}

void start_send(struct waiter *waiter, int fd, struct addr to, unsigned int seed)
{
	*waiter = (struct waiter){ .call = call_send, .fd = fd, .to = to, .seed = seed };
	waiter_start(waiter);
}

static long call_recv(struct waiter *waiter)
{
	char buf[CHUNK];

	return recv(waiter->fd, buf, sizeof(buf), 0);
}

void start_call(struct waiter *waiter, int fd, long (*call)(struct waiter *waiter))
{
	*waiter = (struct waiter){ .call = call, .fd = fd };
	waiter_start(waiter);
}

void start_recv(struct waiter *waiter, int fd)
{
	start_call(waiter, fd, call_recv);
}

long waiter_finish(struct waiter *waiter)
{
	WAIT_UNTIL(waiter->done);
	CHECK(!pthread_join(waiter->thread, NULL));
	errno = waiter->error;
	return waiter->result;
}

static atomic_int signal_seen;

static void note_signal(int signo)
{
	signal_seen = signo;
}

void waiter_signal(struct waiter *waiter, int flags)
{
	struct sigaction action = { .sa_handler = note_signal, .sa_flags = flags };

	signal_seen = 0;
	CHECK_SYS(sigaction(SIGUSR1, &action, NULL));
	CHECK(!pthread_kill(waiter->thread, SIGUSR1));
	WAIT_UNTIL(signal_seen);
}
