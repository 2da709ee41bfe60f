# SPDX-License-Identifier: GPL-2.0-only

include ../packaging/paths.mk

CFLAGS ?= -O2 -g
override CFLAGS += -std=gnu11 -Wall -Wextra -Wshadow -Wmissing-prototypes -pthread
override CPPFLAGS += -D_GNU_SOURCE -iquote rdsx -Ilib -I../include/uapi -MMD -MP

lib-version := 1.1.0
soname := librdsx.so.1
shared := librdsx.so.$(lib-version)

rdsx-objs := $(patsubst %.c,%.o,$(wildcard rdsx/*.c rdsx/*/*.c))
lib-objs := $(patsubst %.c,%.o,$(wildcard lib/*.c))
objs := $(rdsx-objs) $(lib-objs)
products := rdsx/rdsx lib/librdsx.a lib/$(shared)

.PHONY: all install uninstall clean

all: $(products)

rdsx/rdsx: $(rdsx-objs) lib/librdsx.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS) -lmnl

$(lib-objs): override CFLAGS += -fPIC -fno-semantic-interposition

lib/librdsx.a: $(lib-objs)
	$(RM) $@
	$(AR) rcs $@ $^

lib/$(shared): $(lib-objs) lib/librdsx.map
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(soname),--version-script,lib/librdsx.map \
		-o $@ $(lib-objs)

install: all
	install -D -t '$(DESTDIR)$(BINDIR)' rdsx/rdsx
	install -D -m 644 -t '$(DESTDIR)$(MANDIR)/man8' rdsx/rdsx.8
	install -D -m 644 rdsx/rdsx.bash '$(DESTDIR)$(COMPLETIONDIR)/rdsx'
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)' lib/librdsx.a lib/$(shared)
	ln -sf $(shared) '$(DESTDIR)$(LIBDIR)/$(soname)'
	ln -sf $(soname) '$(DESTDIR)$(LIBDIR)/librdsx.so'
	install -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)' lib/librdsx.h
	install -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)/linux' ../include/uapi/linux/rdsx*.h
	install -D -m 644 -t '$(DESTDIR)$(MANDIR)/man3' lib/librdsx.3
	sed 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(lib-version)|' \
		lib/librdsx.pc.in | install -D -m 644 /dev/stdin '$(DESTDIR)$(LIBDIR)/pkgconfig/librdsx.pc'

uninstall:
	$(RM) '$(DESTDIR)$(BINDIR)/rdsx' '$(DESTDIR)$(COMPLETIONDIR)/rdsx'
	$(RM) '$(DESTDIR)$(MANDIR)/man8/rdsx.8' '$(DESTDIR)$(MANDIR)/man3/librdsx.3'
	$(RM) $(foreach name,librdsx.a librdsx.so $(soname) $(shared) pkgconfig/librdsx.pc, \
		'$(DESTDIR)$(LIBDIR)/$(name)')
	$(RM) '$(DESTDIR)$(INCLUDEDIR)/librdsx.h' '$(DESTDIR)$(INCLUDEDIR)/linux/rdsx.h'
	$(RM) '$(DESTDIR)$(INCLUDEDIR)/linux/rdsx_netlink.h'
	@$(call prune,$(LIBDIR)/pkgconfig $(INCLUDEDIR)/linux $(MANDIR)/man3 $(MANDIR)/man8)
	@$(call prune,$(COMPLETIONDIR) $(dir $(COMPLETIONDIR)))

clean:
	$(RM) $(products) $(objs) $(objs:.o=.d)

-include $(objs:.o=.d)
