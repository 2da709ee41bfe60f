# SPDX-License-Identifier: GPL-2.0-only
# Entry points. The module's own rules are in Kbuild.

KDIR ?= /lib/modules/$(shell uname -r)/build
PYTHON ?= /usr/bin/python3
KERNEL ?= debug
MODULE ?= rdsx
FUZZ_SECONDS ?= 60
# How many sets of guests run at once. One keeps about one core busy.
JOBS ?= 2
# The adapter that rxe or siw imitates in the tests.
ifdef PROFILE
export RDSX_PROFILE := $(PROFILE)
endif
SSH ?= ssh
# make has a default of its own for this name.
LINT :=

include packaging/paths.mk
DEB_DIR ?= dist
RPM_DIR ?= dist
version := $(shell sed -n '1s/.*(\(.*\)).*/\1/p' debian/changelog)
dkms-source := /usr/src/rdsx-$(version)
dkms-files = Kbuild packaging/version.c \
	$(shell find net include -name '*.[ch]' ! -name '*.mod.c' -o -name '*.mk')
# Runs a command unless the files are only being staged.
live = $(if $(DESTDIR),@:,@)

# T is a pytest node id if it holds a path, else a -k expression.
quoted_t = '$(subst ','\'',$(T))'
# The folder is always named, or with several workers pytest itself would not load conftest.py.
select = $(if $(findstring /,$(T)),,tests/system $(if $(T),-k)) $(if $(T),$(quoted_t))

on_kernel = $(if $(filter-out debug,$(KERNEL)),and follows_kernel)
# Without a FABRIC, the tests choose among all of them and the rest take rxe.
fabric = $(or $(FABRIC),rxe)
ib_deps = $(filter ib,$(FABRIC))
pytest = RDSX_KERNEL=$(KERNEL) RDSX_FABRIC=$(FABRIC) $(PYTHON) -m pytest $(select) $(PYTEST_ARGS)
side_by_side = $(if $(filter-out 1,$(JOBS)),-n $(JOBS) --dist loadgroup)

# The module works without BTF, so a missing pahole need not fail its build.
btf = $(if $(shell command -v $(or $(PAHOLE),pahole)),,CONFIG_DEBUG_INFO_BTF_MODULES=)

.PHONY: module tools install uninstall deb demo check test soak coverage fuzz shell bench lint clean help
.PHONY: netlink-header rpm test-cross test-hardware

module:
	@test -f '$(KDIR)/Makefile' || { \
		echo "No kernel build folder at $(KDIR)." >&2; \
		echo "Install the kernel's headers (Debian: linux-headers-$$(uname -r)) or set KDIR." >&2; \
		echo "'make demo' and 'make test' need neither; see 'make help'." >&2; \
		exit 1; }
	$(MAKE) -C '$(KDIR)' M='$(CURDIR)' $(btf) modules

tools:
	$(MAKE) -C tools

install:
	$(live) packaging/dkms-setup check
	$(MAKE) -C tools install
	$(live) ldconfig
	packaging/make-man '$(DESTDIR)$(MANDIR)/man7'
	install -D -t '$(DESTDIR)$(LIBEXECDIR)/rdsx' packaging/load
	sed 's|@LIBEXECDIR@|$(LIBEXECDIR)|' packaging/modprobe.conf.in | \
		install -D -m 644 /dev/stdin '$(DESTDIR)$(MODPROBEDIR)/rdsx.conf'
	install -D -t '$(DESTDIR)$(LIBEXECDIR)/rdsx' packaging/monitoring/write-metrics
	sed 's|@LIBEXECDIR@|$(LIBEXECDIR)|; s|@BINDIR@|$(BINDIR)|' \
		packaging/monitoring/rdsx-metrics.service.in | \
		install -D -m 644 /dev/stdin '$(DESTDIR)$(UNITDIR)/rdsx-metrics.service'
	install -m 644 -t '$(DESTDIR)$(UNITDIR)' packaging/monitoring/rdsx-metrics.timer
	install -D -m 644 -t '$(DESTDIR)$(DATADIR)/rdsx' packaging/monitoring/alerts.yml \
		tools/wireshark/rdsx.lua
	$(live) packaging/dkms-setup remove
	sed 's/#MODULE_VERSION#/$(version)/' dkms.conf | \
		install -D -m 644 /dev/stdin '$(DESTDIR)$(dkms-source)/dkms.conf'
	@for file in $(dkms-files); do \
		install -D -m 644 $$file '$(DESTDIR)$(dkms-source)'/$$file || exit; done
	$(live) packaging/dkms-setup add $(version)

uninstall:
	$(live) packaging/dkms-setup remove
	$(live) systemctl disable --now rdsx-metrics.timer 2>/dev/null || :
	$(RM) '$(DESTDIR)$(UNITDIR)/rdsx-metrics.service' '$(DESTDIR)$(UNITDIR)/rdsx-metrics.timer'
	$(RM) '$(DESTDIR)$(DATADIR)/rdsx/alerts.yml' '$(DESTDIR)$(DATADIR)/rdsx/rdsx.lua'
	$(RM) -r '$(DESTDIR)$(dkms-source)' '$(DESTDIR)$(LIBEXECDIR)/rdsx'
	$(RM) '$(DESTDIR)$(MODPROBEDIR)/rdsx.conf'
	$(RM) '$(DESTDIR)$(MANDIR)/man7/rdsx.7' '$(DESTDIR)$(MANDIR)/man7/'rdsx-*.7
	$(MAKE) -C tools uninstall
	@$(call prune,$(LIBEXECDIR) $(MANDIR)/man7 $(DATADIR)/rdsx $(UNITDIR) $(dir $(UNITDIR)))
	$(live) ldconfig

deb:
	@scripts/install-deps deb
	@packaging/build-deb '$(DEB_DIR)'

rpm:
	@scripts/install-deps rpm
	@packaging/build-rpm '$(RPM_DIR)' $(version)

demo:
	@scripts/install-deps demo $(ib_deps)
	@$(PYTHON) -m scripts.demo $(fabric)

check:
	@scripts/install-deps test
	@$(pytest) $(side_by_side) -m 'check and not extra and not soak'

test:
	@scripts/install-deps test
	@$(pytest) $(side_by_side) \
		-m 'not soak and not cross $(if $(FABRIC),,and not extra) $(on_kernel)'

soak:
	@scripts/install-deps test $(if $(FABRIC),,deb rpm install-test ssh-test) wireshark
	@RDSX_PARALLEL=$${RDSX_PARALLEL-1} RDSX_KMEMLEAK=$${RDSX_KMEMLEAK-1} $(pytest) \
		-m '(soak or extra) $(on_kernel)'

test-cross:
	@scripts/install-deps test cross
	@$(PYTHON) -m pytest -m cross $(select) $(PYTEST_ARGS)

test-hardware:
	@test -n '$(A)' -a -n '$(B)' || { echo 'usage: make test-hardware A=HOST B=HOST' >&2; exit 2; }
	@scripts/install-deps hardware
	@RDSX_SSH='$(SSH)' RDSX_HOSTS='$(A) $(B)' $(PYTHON) -m pytest -m 'not extra' \
		$(select) $(PYTEST_ARGS); \
		tests=$$?; \
		RDSX_SSH='$(SSH)' $(PYTHON) -m scripts.bench --hosts '$(A)' '$(B)' $(BENCH_ARGS) && \
		exit $$tests

coverage:
	@scripts/install-deps test
	@$(PYTHON) -m scripts.coverage $(PYTEST_ARGS)

fuzz:
	@scripts/install-deps fuzz
	@$(PYTHON) -m scripts.fuzz $(FUZZ_SECONDS)

shell:
	@scripts/install-deps shell $(ib_deps) $(if $(filter 5.10 6.1 6.12,$(KERNEL)),,kernel)
	@scripts/rig-run --kernel $(KERNEL) --fabric $(fabric) --module $(MODULE) --shell

bench:
	@scripts/install-deps bench
	@$(PYTHON) -m scripts.bench $(if $(FABRIC),--fabric $(FABRIC)) $(BENCH_ARGS)

lint:
	@scripts/install-deps lint
	@$(PYTHON) -m scripts.lint $(LINT)

netlink-header:
	@scripts/install-deps lint
	@$(PYTHON) -m scripts.netlink_header

clean:
	$(MAKE) -C tools clean
	$(RM) -r dist
	find . -name .git -prune -o \( -name '*.o' -o -name '*.o.d' -o -name '.*.cmd' \
		-o -name '*.ko' -o -name '*.mod' -o -name '*.mod.c' -o -name '*.symvers' \
		-o -name modules.order -o -name __pycache__ -o -name .mypy_cache \
		-o -name .pytest_cache \) -prune -exec rm -rf {} +

help:
	@echo 'make [KDIR=...]  build rdsx.ko, by default for the running kernel'
	@echo 'make tools       build tools/rdsx/rdsx, and librdsx in tools/lib'
	@echo 'make install     install the module through DKMS, the command and the library;'
	@echo '                 PREFIX=/usr/local DESTDIR='
	@echo 'make uninstall   remove them'
	@echo 'make deb         build Debian packages of the same, in dist/'
	@echo 'make rpm         or RPM packages'
	@echo 'make demo        ping and stress between two QEMU guests'
	@echo 'make check       a verdict in about two minutes: KUnit and the main cases'
	@echo 'make test        run the unit and system tests; T=<words or node id> chooses some;'
	@echo '                 KERNEL=debug|5.10|6.1|6.12|7.3 PROFILE=mlx5|mlx4|bnxt_re|irdma|cxgb4|erdma'
	@echo 'make soak        run the long tests; KERNEL=kcsan looks for data races'
	@echo 'make test-cross  build for ppc64le, and test an arm64 guest with 64 KiB pages'
	@echo 'make test-hardware A=HOST B=HOST  tests and a benchmark on two real nodes'
	@echo 'make coverage    report the lines of the module that the system tests reach'
	@echo 'make fuzz        fuzz the wire codec for FUZZ_SECONDS'
	@echo 'make shell       a shell on two guests; KERNEL=... MODULE=rdsx|intree|none'
	@echo 'make bench       count instructions per operation; BENCH_ARGS=--help'
	@echo 'make lint        run the linters; LINT=<names> chooses some'
	@echo 'make netlink-header  write the uapi header anew from the netlink spec'
	@echo 'make clean       remove what was built inside the checkout'
	@echo
	@echo 'FABRIC=rxe|siw|ib chooses the fabric of demo, test, soak, shell and bench.'
	@echo 'Guest kernels and their builds are cached in $$RDSX_CACHE, or ~/.cache/rdsx.'
