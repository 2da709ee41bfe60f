/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Support code linked into every guest program. Unless a comment says
 * otherwise, a function here ends the program with status 1 when it fails.
 */
#ifndef TESTLIB_H
#define TESTLIB_H

#include <errno.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdnoreturn.h>
#include <sys/socket.h>

#include <linux/rdsx.h>

#define ARRAY_SIZE(a)	(sizeof(a) / sizeof(*(a)))

#define MAX_DATAGRAM	(1024 * 1024)

/* How long to wait for something that must happen. Guests can be very slow. */
#define DEADLINE_MS	30000

/* Checks */

noreturn void fail_at(const char *file, int line, const char *fmt, ...);
long long check_sys_at(const char *file, int line, const char *what, long long ret);
void check_errno_at(const char *file, int line, const char *what, long long ret, int want);
void check_eq_at(const char *file, int line, const char *what, long long got, long long want);
void wait_step_at(const char *file, int line, const char *what, long long deadline);

#define FAIL(...)		fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(cond)		((cond) ? (void)0 : FAIL("%s is false", #cond))
#define CHECK_EQ(got, want)	check_eq_at(__FILE__, __LINE__, #got, (got), (want))
/* @call must not return a negative number. Evaluates to what it returned. */
#define CHECK_SYS(call)		check_sys_at(__FILE__, __LINE__, #call, (call))
/* @call must return -1 and set errno to @err. */
#define CHECK_ERRNO(call, err)	check_errno_at(__FILE__, __LINE__, #call, (call), (err))

/* Tests @cond every few milliseconds until it holds. */
#define WAIT_UNTIL(cond)						\
	do {								\
		long long deadline_ = now_ms() + DEADLINE_MS;		\
									\
		while (!(cond))						\
			wait_step_at(__FILE__, __LINE__, #cond, deadline_); \
	} while (0)

long long now_ms(void);
void sleep_ms(long ms);

/* Named cases */

struct test_case {
	const char *name;
	void (*run)(void);
	struct test_case *next;
};

void case_register(struct test_case *test);

/* CASE(name) { ... } defines a case and adds it to the program's table. */
#define CASE(id)							\
	static void case_##id(void);					\
	__attribute__((__constructor__))				\
	static void register_##id(void)					\
	{								\
		static struct test_case test = { #id, case_##id, NULL }; \
									\
		case_register(&test);					\
	}								\
	static void case_##id(void)

/*
 * The whole of main() for "PROGRAM CASE [ARG...]" and "PROGRAM --list".
 * Returns the exit status: 0 if the case returned, 2 for bad usage.
 */
int case_main(int argc, char **argv);
/* The arguments after the case's name, from 0. */
int case_arg_count(void);
const char *case_arg(int index);

/* Addresses. Ports are in host order. */

struct addr {
	union {
		struct sockaddr sa;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
	};
	socklen_t len;
};

/* @host is numeric: "192.0.2.1", "2001:db8::1" or "fe80::1%eth0". */
struct addr addr_parse(const char *host, uint16_t port);
struct addr addr_with_port(struct addr addr, uint16_t port);
uint16_t addr_port(struct addr addr);
bool addr_equal(struct addr a, struct addr b);

/* Sockets */

int rds_socket(void);
/* A socket bound to @addr. Port 0 picks a free one. */
int rds_bound(struct addr addr);
struct addr sock_name(int fd);
void sock_set_int(int fd, int level, int option, int value);
int sock_get_int(int fd, int level, int option);
/* Sets SO_SNDTIMEO or SO_RCVTIMEO. */
void sock_set_timeout(int fd, int option, long ms);
/* Returns the events that poll() reports, or 0 after @ms. */
int sock_poll(int fd, int events, int ms);
/* sendto(), with its result and errno. */
ssize_t send_to(int fd, const void *buf, size_t len, int flags, struct addr to);

/* One recvmsg(), with its first control message. */
struct arrival {
	ssize_t len;
	struct addr from;	/* of no length unless a datagram came */
	int cmsg_type;		/* 0 if there was none */
	union {
		uint64_t cookie;
		struct rds_rdma_notify status;
		struct rdsx_peer_event event;
	};
};

/* Neither waits, and both leave errors to the caller. */
ssize_t send_with_cmsg(int fd, const void *buf, size_t len, struct addr to, int type,
		       const void *data, size_t data_len);
struct arrival receive_with_cmsg(int fd, void *buf, size_t len);
/* A READ or WRITE of @len bytes at @local that asks for a status, and the datagram behind it. */
ssize_t send_with_rdma(int fd, const void *buf, size_t buf_len, struct addr to, bool write,
		       uint64_t cookie, void *local, size_t len, uint64_t token);

/* A non-blocking sendmsg() with MSG_ZEROCOPY and @cookie. */
ssize_t send_zerocopy(int fd, struct iovec *iov, size_t count, struct addr to, uint32_t cookie);
/* A non-blocking recvmsg() that takes cookies too. If only those came, @from has no length. */
ssize_t receive_cookies(int fd, void *buf, size_t len, struct addr *from,
			struct rds_zcopy_cookies *done);

/* Contents that depend on @seed and on the offset. */
void pattern_fill(void *buf, size_t len, uint32_t seed);
bool pattern_matches(const void *buf, size_t len, uint32_t seed);

/* Status */

/* Returns the records of an RDS_INFO option, which the caller frees. */
void *info_read(int option, size_t record_size, size_t *count);
uint64_t counter_read(const char *name);
/* @name is a path under /proc/sys, such as "net/rds/ping_enable". */
long sysctl_read(const char *name);
/* Returns 0, or -1 with errno if the kernel refuses the value. */
int sysctl_write(const char *name, long value);

#endif /* TESTLIB_H */
