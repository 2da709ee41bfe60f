# SPDX-License-Identifier: GPL-2.0-only
# Where "make install" puts things, each below DESTDIR.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
LIBEXECDIR ?= $(PREFIX)/libexec
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
MANDIR ?= $(PREFIX)/share/man
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
# modprobe looks in no other prefix.
MODPROBEDIR ?= /lib/modprobe.d

# $(call prune,FOLDERS) removes those of them that are empty.
prune = rmdir $(foreach folder,$(1),'$(DESTDIR)$(folder)') 2>/dev/null || :
