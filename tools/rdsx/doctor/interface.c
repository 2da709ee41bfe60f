// SPDX-License-Identifier: GPL-2.0-only
/* The settings of a network interface. */
#include <net/if.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "interface.h"

struct interface interface_read(const char *name)
{
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	struct interface interface = {};
	struct ifreq request = {};

	if (fd < 0)
		return interface;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	if (!ioctl(fd, SIOCGIFFLAGS, &request))
		interface.switched_off = !(request.ifr_flags & IFF_UP);
	if (!ioctl(fd, SIOCGIFHWADDR, &request))
		interface.ethernet = request.ifr_hwaddr.sa_family == ARPHRD_ETHER;
	if (!ioctl(fd, SIOCGIFMTU, &request))
		interface.mtu = request.ifr_mtu;
	close(fd);
	return interface;
}
