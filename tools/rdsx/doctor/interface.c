// SPDX-License-Identifier: GPL-2.0-only
/* The settings and counters of a network interface. */
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "alloc.h"
#include "interface.h"

/* The kernel writes as many counters as the driver has by then, whatever room it is given. */
#define STATISTICS_MAX	65536

struct interface interface_read(const char *name)
{
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	struct interface interface = {};
	struct ifreq request = {};

	if (fd < 0)
		return interface;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	if (!ioctl(fd, SIOCGIFFLAGS, &request)) {
		interface.switched_off = !(request.ifr_flags & IFF_UP);
		interface.no_carrier = (request.ifr_flags & (IFF_UP | IFF_RUNNING)) == IFF_UP;
	}
	if (!ioctl(fd, SIOCGIFHWADDR, &request))
		interface.ethernet = request.ifr_hwaddr.sa_family == ARPHRD_ETHER;
	if (!ioctl(fd, SIOCGIFMTU, &request))
		interface.mtu = request.ifr_mtu;
	close(fd);
	return interface;
}

static bool interface_ethtool(int fd, const char *name, void *command)
{
	struct ifreq request = { .ifr_data = command };

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	return !ioctl(fd, SIOCETHTOOL, &request);
}

void interface_statistics(const char *name, struct records *list)
{
	struct ethtool_gstrings *names = alloc_array(NULL, STATISTICS_MAX + 1, ETH_GSTRING_LEN);
	struct ethtool_stats *values = alloc_array(NULL, STATISTICS_MAX + 1, sizeof(u64));
	struct ethtool_drvinfo driver = { .cmd = ETHTOOL_GDRVINFO };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	bool known = interface_ethtool(fd, name, &driver) && driver.n_stats <= STATISTICS_MAX / 2;

	*names = (struct ethtool_gstrings){ ETHTOOL_GSTRINGS, ETH_SS_STATS, driver.n_stats };
	*values = (struct ethtool_stats){ ETHTOOL_GSTATS, driver.n_stats };
	known = known && interface_ethtool(fd, name, names) &&
		interface_ethtool(fd, name, values) && names->len == values->n_stats;
	for (size_t i = 0; known && i < names->len; i++) {
		struct record *counter = records_add(list);
		char text[ETH_GSTRING_LEN + 1] = {};

		record_add(counter, "name",
			   memcpy(text, names->data + i * ETH_GSTRING_LEN, ETH_GSTRING_LEN));
		record_add_number(counter, "value", values->data[i]);
	}
	if (fd >= 0)
		close(fd);
	free(values);
	free(names);
}
