// SPDX-License-Identifier: GPL-2.0-only
/* socket(), bind(), connect(), names, and the calls that RDS lacks. */
#include "abi.h"

#include <net/if.h>

static struct addr peer_name(int fd)
{
	struct addr addr = { .len = sizeof(addr.in6) };

	CHECK_SYS(getpeername(fd, &addr.sa, &addr.len));
	return addr;
}

static struct addr shortened(struct addr addr)
{
	addr.len = addr.sa.sa_family == AF_INET ? sizeof(addr.in) - 1 : sizeof(addr.in6) - 5;
	return addr;
}

static struct addr with_family(struct addr addr, int family)
{
	addr.sa.sa_family = family;
	return addr;
}

static struct addr with_scope(struct addr addr, unsigned int scope)
{
	addr.in6.sin6_scope_id = scope;
	return addr;
}

ABI_CASE(socket_types, LOOPBACK | IPV4)
{
	CHECK_ERRNO(socket(AF_RDS, SOCK_DGRAM, 0), ESOCKTNOSUPPORT);
	CHECK_ERRNO(socket(AF_RDS, SOCK_STREAM, 0), ESOCKTNOSUPPORT);
	CHECK_ERRNO(socket(AF_RDS, SOCK_RAW, 0), ESOCKTNOSUPPORT);
	CHECK_ERRNO(socket(AF_RDS, SOCK_SEQPACKET, 1), ESOCKTNOSUPPORT);
	CHECK_EQ(sock_get_int(rds_socket(), SOL_SOCKET, SO_DOMAIN), AF_RDS);
}

ABI_CASE(unsupported_calls, LOOPBACK | IPV4)
{
	struct ifreq request = { .ifr_name = "lo" };
	int fd = rds_bound(here);
	int ends[2], mark;

	CHECK_ERRNO(listen(fd, 1), EOPNOTSUPP);
	CHECK_ERRNO(accept(fd, NULL, NULL), EOPNOTSUPP);
	CHECK_ERRNO(shutdown(fd, SHUT_RDWR), EOPNOTSUPP);
	CHECK_ERRNO(socketpair(AF_RDS, SOCK_SEQPACKET, 0, ends), EOPNOTSUPP);
	CHECK_ERRNO((long)mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0), ENODEV);
	CHECK_ERRNO(ioctl(fd, SIOCATMARK, &mark), ENOTTY);
	CHECK_SYS(ioctl(fd, SIOCGIFINDEX, &request));
	CHECK_EQ(request.ifr_ifindex, 1);
}

ABI_CASE(unprivileged_user_on_a_low_port, LOOPBACK | OWN)
{
	struct addr low = addr_with_port(here, 2);
	int fd;

	drop_privileges();
	fd = rds_bound(low);
	send_pattern(fd, low, 10, 1);
	CHECK(addr_equal(expect_pattern(fd, 10, 1), low));
}

ABI_CASE(bind_picks_random_ports, LOOPBACK | OWN)
{
	int ports[8], consecutive = 0;

	for (size_t i = 0; i < ARRAY_SIZE(ports); i++) {
		struct addr name = sock_name(rds_bound(here));

		CHECK(addr_equal(addr_with_port(name, 0), here));
		ports[i] = addr_port(name);
		CHECK(ports[i] >= 2);
		for (size_t j = 0; j < i; j++)
			CHECK(ports[i] != ports[j]);
		consecutive += i && ports[i] == ports[i - 1] + 1;
	}
	CHECK(consecutive < 4);
}

ABI_CASE(bind_errors, OWN)
{
	int fd = rds_socket();

	CHECK_ERRNO(bind(fd, &here.sa, 1), EINVAL);
	CHECK_ERRNO(bind_to(fd, shortened(here)), EINVAL);
	CHECK_ERRNO(bind_to(fd, with_family(here, AF_UNIX)), EINVAL);
	CHECK_ERRNO(bind_to(fd, family_addr("0.0.0.0", "::", 0)), EINVAL);
	CHECK_ERRNO(bind_to(fd, family_addr("224.0.0.1", "ff0e::1", 0)), EINVAL);
	CHECK_ERRNO(bind_to(fd, family_addr("255.255.255.255", "::ffff:255.255.255.255", 0)),
		    EINVAL);
	CHECK_ERRNO(bind_to(fd, addr_parse("::ffff:0.0.0.0", 0)), EINVAL);
	CHECK_ERRNO(bind_to(fd, addr_parse("::ffff:224.0.0.1", 0)), EINVAL);
	CHECK_ERRNO(bind_to(fd, addr_with_port(here, 1)), EINVAL);
	CHECK_ERRNO(bind_to(fd, absent), EADDRNOTAVAIL);
	CHECK_ERRNO(bind(fd, bad_pointer(), here.len), EFAULT);

	/* None of that has spoilt the socket. */
	CHECK_SYS(bind_to(fd, here));
	CHECK_ERRNO(bind_to(fd, here), EINVAL);
}

ABI_CASE(bind_port_in_use, LOOPBACK | OWN)
{
	int first = rds_socket(), second = rds_socket();
	struct addr name;

	sock_set_int(first, SOL_SOCKET, SO_REUSEADDR, 1);
	sock_set_int(second, SOL_SOCKET, SO_REUSEADDR, 1);
	CHECK_SYS(bind_to(first, here));
	name = sock_name(first);
	CHECK_ERRNO(bind_to(second, name), EADDRINUSE);
	close(first);
	CHECK_SYS(bind_to(second, name));
}

ABI_CASE(bind_whole_loopback_net, LOOPBACK | IPV4)
{
	int near = rds_bound(here);
	struct addr other = addr_parse("127.254.3.9", addr_port(sock_name(near)));
	int far = rds_bound(other);

	send_pattern(near, other, 10, 1);
	CHECK(addr_equal(expect_pattern(far, 10, 1), sock_name(near)));
	expect_nothing(near);
}

ABI_CASE(mapped_address_is_ipv4, LOOPBACK | OWN | IPV4)
{
	int fd = rds_bound(addr_mapped(here));
	struct addr name = sock_name(fd);

	CHECK(addr_equal(addr_with_port(name, 0), here));
	CHECK_ERRNO(bind_to(rds_socket(), name), EADDRINUSE);
	CHECK_SYS(connect_to(fd, addr_mapped(name)));
	CHECK(addr_equal(peer_name(fd), name));
	CHECK_EQ(send(fd, NULL, 0, 0), 0);
	CHECK(addr_equal(expect_pattern(fd, 0, 0), name));
}

ABI_CASE(names_before_bind, OWN)
{
	struct addr zeros = { .len = sizeof(zeros.in) }, name = here;
	int fd = rds_socket();

	CHECK(addr_equal(sock_name(fd), zeros));
	CHECK_ERRNO(getpeername(fd, &name.sa, &name.len), ENOTCONN);

	CHECK_SYS(connect_to(fd, absent));
	CHECK(addr_equal(sock_name(fd), family_addr("0.0.0.0", "::", 0)));
	CHECK(addr_equal(peer_name(fd), absent));
	CHECK_ERRNO(getsockname(fd, bad_pointer(), &name.len), EFAULT);
	/* Nothing binds by itself. */
	CHECK_ERRNO(send(fd, "x", 1, 0), ENOTCONN);
}

ABI_CASE(connect_errors, OWN | IPV4)
{
	struct addr ipv6 = addr_parse("::1", 9);
	int fd = rds_socket();

	CHECK_ERRNO(connect(fd, &absent.sa, 1), EINVAL);
	CHECK_ERRNO(connect_to(fd, shortened(absent)), EINVAL);
	CHECK_ERRNO(connect_to(fd, shortened(ipv6)), EINVAL);
	CHECK_ERRNO(connect_to(fd, addr_parse("255.255.255.255", 9)), EINVAL);
	CHECK_ERRNO(connect_to(fd, addr_parse("224.0.0.1", 9)), EINVAL);
	CHECK_ERRNO(connect_to(fd, addr_parse("0.0.0.0", 9)), EDESTADDRREQ);
	CHECK_ERRNO(connect_to(fd, addr_parse("::", 9)), EPROTOTYPE);
	CHECK_ERRNO(connect_to(fd, addr_parse("ff0e::1", 9)), EPROTOTYPE);
	CHECK_ERRNO(connect_to(fd, addr_parse("::ffff:0.0.0.0", 9)), EPROTOTYPE);
	CHECK_ERRNO(connect_to(fd, addr_parse("::ffff:224.0.0.1", 9)), EPROTOTYPE);
	CHECK_ERRNO(connect_to(fd, addr_parse("::ffff:255.255.255.255", 9)), EPROTOTYPE);
	CHECK_ERRNO(connect_to(fd, with_family(absent, AF_UNIX)), EAFNOSUPPORT);
	CHECK_ERRNO(connect_to(fd, with_family(absent, AF_UNSPEC)), EAFNOSUPPORT);
	CHECK_ERRNO(connect(fd, bad_pointer(), absent.len), EFAULT);
	CHECK_ERRNO(getpeername(fd, &ipv6.sa, &ipv6.len), ENOTCONN);
}

ABI_CASE(connect_only_sets_a_default, LOOPBACK | OWN | REMOTE)
{
	struct peer first = peer_open(), second = peer_open();
	int fd = rds_socket();

	CHECK_SYS(connect_to(fd, first.addr));
	CHECK_SYS(bind_to(fd, here));
	pattern_fill(payload, 10, 1);
	CHECK_EQ(send(fd, payload, 10, 0), 10);
	peer_expect(first, 10, 1, 1);

	/* A name overrides the default, and any sender is heard. */
	send_pattern(fd, second.addr, 10, 2);
	peer_expect(second, 10, 2, 1);
	peer_send(second, fd, 10, 3, 1);
	CHECK(addr_equal(expect_pattern(fd, 10, 3), second.addr));

	CHECK_SYS(connect_to(fd, second.addr));
	CHECK(addr_equal(peer_name(fd), second.addr));
	pattern_fill(payload, 10, 4);
	CHECK_EQ(send(fd, payload, 10, 0), 10);
	peer_expect(second, 10, 4, 1);
	peer_expect_nothing(first);
}

ABI_CASE(send_name_errors, LOOPBACK | OWN)
{
	struct addr to = addr_with_port(here, 9);
	int fd = rds_bound(here);

	CHECK_ERRNO(try_send(fd, shortened(to), 1, 0), EINVAL);
	CHECK_ERRNO(try_send(fd, with_family(to, AF_UNIX), 1, 0), EINVAL);
	CHECK_ERRNO(try_send(fd, family_addr("0.0.0.0", "::", 9), 1, 0), EINVAL);
	CHECK_ERRNO(try_send(fd, family_addr("224.0.0.1", "ff0e::1", 9), 1, 0), EINVAL);
	CHECK_ERRNO(try_send(fd, family_addr("255.255.255.255", "::ffff:224.0.0.1", 9), 1, 0),
		    EINVAL);
	CHECK_ERRNO(try_send(fd, family_addr("::1", "127.0.0.1", 9), 1, 0), EOPNOTSUPP);
	CHECK_ERRNO(send(fd, "x", 1, 0), ENOTCONN);
	CHECK_ERRNO(try_send(rds_socket(), to, 1, 0), ENOTCONN);
}

ABI_CASE(link_local_scopes, LINK_LOCAL)
{
	unsigned int other_link = if_nametoindex("lo");
	struct addr to = addr_with_port(there, 9);
	int fd = rds_socket();

	CHECK_ERRNO(bind_to(fd, with_scope(here, 0)), EINVAL);
	CHECK_ERRNO(connect_to(fd, with_scope(to, 0)), EINVAL);
	CHECK_SYS(connect_to(fd, with_scope(to, other_link)));
	CHECK_ERRNO(bind_to(fd, here), EINVAL);

	fd = rds_bound(here);
	CHECK(addr_equal(addr_with_port(sock_name(fd), 0), here));
	CHECK_ERRNO(connect_to(fd, with_scope(to, other_link)), EINVAL);
	CHECK_ERRNO(try_send(fd, with_scope(to, 0), 1, 0), EINVAL);
	CHECK_ERRNO(try_send(fd, with_scope(to, other_link), 1, 0), EINVAL);
	CHECK_SYS(connect_to(fd, to));
	CHECK(addr_equal(peer_name(fd), to));
}
