# SPDX-License-Identifier: GPL-2.0-only
"""Each way to install, on a clean Debian 12.

Compiling the module in an emulated guest would take very long. So the installing, and with it the
build by DKMS, runs natively in a chroot of a clean root, and guests then boot from the result.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from debian_root import FIRST, NEXT_KERNEL, SECOND, Root, kernel_packages

from scripts.rig import Guest, Node, boot_pair, host, kernels, wait_until

pytestmark = pytest.mark.soak

# The records of apt, dpkg, rpm, systemd-analyze, depmod and the kernel's packages, and the key that
# DKMS signs with.
NOT_OURS = re.compile(r"/var/(log|cache|lib/apt|lib/dpkg)/|/root/\.rpmdb|/var/lib/dkms/mok\.|/srv/"
                      r"|/run/systemd"
                      r"|/usr/lib/modules/[^/]+/(modules\.|\.fresh-install)|/(vmlinuz|initrd\.img)")
USES_LIBRARY = """#include <librdsx.h>
int main(void) { struct rdsx_ring_params params = {}; struct rdsx_ring *ring;
                 return rdsx_ring_open(-1, &params, &ring) >= 0; }"""
TEXTFILES = "/var/lib/prometheus/node-exporter"
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
RPMS = "rdsx-dkms rdsx-tools rdsx-libs rdsx-devel rdsx-docs"
EXAMPLES = {path.name for path in (host.CHECKOUT / "Documentation/examples").glob("*.*")}
# What an RPM distribution would provide.
RPM_BASE = re.compile(r"dkms|gcc|make|glibc-devel|/bin/sh|/sbin/ldconfig|/usr/bin/pkg-config"
                      r"|(libc\.so\.6|libmnl\.so\.0|rtld)\(.*")


@pytest.fixture
def root() -> Iterator[Root]:
    if os.geteuid():
        pytest.skip("a chroot needs root")
    with tempfile.TemporaryDirectory(prefix="rdsx-root-") as folder:
        yield Root(Path(folder))


def git(*words: str) -> str:
    return host.run("git", *words, cwd=host.CHECKOUT)


def examples(listing: str) -> set[str]:
    return set(re.findall(r"/examples/(\S+)", listing))


def clone(root: Root) -> None:
    """Leave in /srv/rdsx a clone of the checkout as it is now, committed or not."""
    for name in git("ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (host.CHECKOUT / name).exists():
            copy = root.path / "srv/origin" / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(host.CHECKOUT / name, copy)
    root.run("""cd /srv/origin; git init -q; git add .
                git -c user.name=test -c user.email=test@rdsx.invalid commit -qm Snapshot
                git clone -q file:///srv/origin /srv/rdsx""")


def check_timer(guest: Guest, peer: Guest) -> None:
    """A systemd that knows only our units has the metrics written in full, again and again."""
    prom = f"{TEXTFILES}/rdsx.prom"
    guest.run(f"""set -e; install -d -o nobody {TEXTFILES} /run/units
                  find /usr/lib/systemd /usr/local -name 'rdsx-metrics.*' | xargs cp -t /run/units
                  echo [Unit] >/run/units/sysinit.target""")
    # Another user's socket, whose process the service must be able to name.
    systemd = guest.spawn(f"""exec unshare --mount-proc --pid --kill-child bash -c '
        {NOBODY} rdsx ping -q {peer.ipv4} &
        container=rig SYSTEMD_UNIT_PATH=/run/units \\
            exec /lib/systemd/systemd --unit=rdsx-metrics.timer --log-target=kmsg'""")
    written = set()

    def written_twice() -> bool:
        written.update(guest.run(f"sleep 2; stat -c %Y {prom}", check=False).stdout.split())
        return len(written) > 1

    wait_until(written_twice, "the timer has run twice", 240)
    text = guest.run(f"{NOBODY} cat {prom}").stdout
    assert "\nrdsx_up 1\n" in text and "rdsx_missing_info" not in text
    assert '\nrdsx_sockets{process="rdsx"} 1\n' in text
    assert f'rdsx_connection_up{{local="{guest.ipv4}",peer="{peer.ipv4}",tos="0"}} 1' in text
    systemd.kill()
    wait_until(lambda: guest.read("/sys/module/rdsx/refcnt").strip() == "0", "no socket is left")


def check_installed(root: Root, prefix: str) -> None:
    """A new kernel gets the module too, and two nodes work, one on each kernel."""
    root.run(f"dpkg -i {NEXT_KERNEL}/*.deb")
    version = host.run("dpkg-parsechangelog", "-S", "Version", cwd=host.CHECKOUT).strip()
    root.run(f"gcc -x c - -lrdsx -o /srv/program <<<'{USES_LIBRARY}'; /srv/program")
    root.run(f"cd {prefix}/share; ls man/man3/librdsx.3* man/man7/rdsx{{,-ring}}.7* "
             "man/man8/rdsx.8* bash-completion/completions/rdsx rdsx/alerts.yml rdsx/rdsx.lua")
    # It only warns of a setting that it does not know.
    assert not root.run("systemd-analyze verify --man=no rdsx-metrics.service rdsx-metrics.timer")
    assert root.attempt("systemctl is-enabled rdsx-metrics.timer").stdout == "disabled\n"
    root.run("systemctl enable rdsx-metrics.timer")  # which removal must undo

    with boot_pair(*(Node(kernel, "none", root=root.path) for kernel in (FIRST, SECOND))) as pair:
        a, b = pair
        b.run("modprobe rds_rdma")
        assert "the in-tree rds is loaded" in b.run("modprobe rdsx", check=False).stderr
        b.run("rmmod rds_rdma rds")
        for guest in pair:
            assert not guest.loaded("rdsx")
            guest.run("modprobe rdsx")
            assert guest.read("/sys/module/rdsx/version").strip() == version
            assert guest.run("modinfo -F signer rdsx").stdout.strip() == "DKMS module signing key"
            assert guest.run("command -v rdsx").stdout.strip() == f"{prefix}/bin/rdsx"
        passive = b.spawn(f"rdsx stress -r {b.ipv4}")
        a.run(f"rdsx stress -r {a.ipv4} -s {b.ipv4} -t 2 -d 4 -q 8K -T 2 -v")
        passive.wait()
        check_timer(b, a)
        for guest in pair:
            guest.run("modprobe -r rdsx")
        pair.check()


def check_boot(root: Root) -> None:
    """With the files that install.md names, systemd loads the module and then applies settings."""
    files = {"/etc/modules-load.d/rdsx.conf": "rdsx",
             "/etc/modprobe.d/no-rds.conf": "blacklist rds",
             "/etc/sysctl.d/rdsx.conf": "net.rds.flows = 3",
             "/etc/systemd/network/99-default.link": ""}  # the rig goes by the kernel's names
    for path, text in files.items():
        (root.path / path[1:]).write_text(text and f"{text}\n")
    nodes = (Node(kernel, "none", root=root.path, systemd=True) for kernel in (FIRST, SECOND))
    with boot_pair(*nodes) as pair:
        for guest in pair:
            wait_until(lambda: not guest.run("journalctl -q -g 'Reached target multi-user'",
                                             check=False).code, "systemd has booted", 240)
            assert guest.read("/proc/1/comm") == "systemd\n"
            assert guest.read("/proc/sys/net/rds/flows") == "3\n"
        pair.a.run(f"rdsx ping -c 1 -W 30 {pair.b.ipv4}")
        pair.check()
    root.run(f"rm {' '.join(files)}")


def check_removed(root: Root, before: set[str]) -> None:
    after = root.paths()
    packages = root.run(f"for deb in {NEXT_KERNEL}/*.deb; do dpkg-deb -f $deb Package; done")
    assert set(kernel_packages(SECOND)) <= set(packages.split())
    kernel = {re.sub("^/lib/", "/usr/lib/", path)
              for path in root.run(f"dpkg -L {' '.join(packages.split())}").splitlines()}
    assert not [path for path in (after ^ before) - kernel if not NOT_OURS.match(path)]
    assert not [path for path in after if "rdsx" in path and not path.startswith("/srv/")]
    assert "rdsx" not in root.run("cat /lib/modules/*/modules.dep; ldconfig -p; dkms status")


def check_clone_refuses(root: Root) -> None:
    clone(root)
    for target in ("install", "uninstall"):
        refused = root.attempt(f"make -C /srv/rdsx {target}")
        assert refused.returncode and "installed from packages" in refused.stdout


def test_packages(root: Root) -> None:
    debs, status = root.path / "srv/debs", git("status", "--porcelain", "--ignored")
    host.run("make", "-C", host.CHECKOUT, "deb", f"DEB_DIR={debs}", doing="make deb")
    assert git("status", "--porcelain", "--ignored") == status
    host.run("lintian", "--allow-root", "--fail-on", "error,warning", *debs.glob("*.deb"))

    before = root.paths()
    root.run("apt-get install -y /srv/debs/*.deb")
    check_installed(root, "/usr")
    check_boot(root)
    assert examples(root.run("dpkg -L librdsx-dev")) == EXAMPLES
    check_clone_refuses(root)
    root.run("apt-get purge -y rdsx-dkms rdsx-tools librdsx1 librdsx-dev")
    check_removed(root, before)


def test_rpm_packages(root: Root) -> None:
    """Debian's rpm runs the scriptlets, but knows nothing of what dpkg has installed."""
    rpms, status = root.path / "srv/rpms", git("status", "--porcelain", "--ignored")
    host.run("make", "-C", host.CHECKOUT, "rpm", f"RPM_DIR={rpms}", doing="make rpm")
    assert git("status", "--porcelain", "--ignored") == status
    verdict = host.run("rpmlint", "--strict", "--config", host.CHECKOUT / "packaging/rpmlint.toml",
                       *rpms.rglob("*.rpm"))
    assert "6 packages and 0 specfiles checked; 0 errors, 0 warnings" in verdict

    def unmet(packages: str) -> set[str]:
        output = root.attempt(f"cd /srv/rpms; rpm -i --test {packages}").stdout
        return set(re.findall(r"^\t(\S+).* is needed by ", output, re.MULTILINE))

    assert examples(root.run("rpm -qlp /srv/rpms/rdsx-devel-*.rpm")) == EXAMPLES
    assert "dkms" in unmet("rdsx-dkms-*.rpm")
    assert "rdsx-libs(x86-64)" in unmet("rdsx-devel-*.rpm")
    assert not [name for name in unmet("*.rpm") if not RPM_BASE.fullmatch(name)]

    # As on an RPM distribution.
    root.run("""echo /usr/lib64 >/etc/ld.so.conf.d/lib64.conf
                mkdir /usr/lib64/pkgconfig /usr/share/licenses""")
    before = root.paths()

    # A kernel that is too old, by its name, gets the command and no module.
    release, old = kernels.get(FIRST).release, "5.4.0-1"
    root.run(f"mv /lib/modules/{release} /lib/modules/{old}")
    assert f"Not for {old}: rdsx needs" in root.attempt("rpm -i --nodeps /srv/rpms/*.rpm").stdout
    assert "installed" not in root.run("rdsx --help >/dev/null; dkms status rdsx")
    root.run(f"rpm -e {RPMS}; mv /lib/modules/{old} /lib/modules/{release}")

    root.run(f"rpm -i --nodeps /srv/rpms/*.rpm; rpm -V --nodeps {RPMS}")
    check_installed(root, "/usr")
    check_clone_refuses(root)

    # As in an update, the old packages' scriptlets run after the new files have come.
    modules = f"stat -c %Y $(modinfo -k {release} -n rdsx)"
    built = int(root.run(modules))
    root.run("rpm --reinstall --nodeps /srv/rpms/*.rpm; systemctl is-enabled rdsx-metrics.timer")
    assert int(root.run(modules)) > built
    assert root.run("dkms status rdsx").count(": installed") == 2

    root.run(f"rpm -e {RPMS}")
    check_removed(root, before)


def test_clone_and_make_install(root: Root) -> None:
    clone(root)
    before = root.paths()
    root.run("make -C /srv/rdsx install")
    assert not root.run("git -C /srv/rdsx status --porcelain")
    check_installed(root, "/usr/local")
    root.run("make -C /srv/rdsx uninstall")
    check_removed(root, before)


def test_make_install_names_what_is_missing_and_stages_without_it(root: Root) -> None:
    clone(root)
    root.run(f"dpkg --remove dkms {kernel_packages(FIRST)[1]}")
    before = root.paths()
    refused = root.attempt("make -C /srv/rdsx install")
    assert refused.returncode and "apt-get install dkms linux-headers-" in refused.stdout
    assert root.paths() == before

    staging = "DESTDIR='/srv/a stage' PREFIX=/opt/rdsx"
    root.run(f"make -C /srv/rdsx install {staging}; '/srv/a stage/opt/rdsx/bin/rdsx' --help")
    assert " /opt/rdsx/libexec/rdsx/load " in root.run("cat /srv/a*/lib/modprobe.d/rdsx.conf")
    assert re.search(r"^ExecStart=/opt/rdsx/libexec/rdsx/write-metrics .* /opt/rdsx/bin/rdsx$",
                     root.run("cat /srv/a*/opt/rdsx/lib/systemd/system/*.service"), re.MULTILINE)
    assert all(path.startswith("/srv/") for path in root.paths() ^ before)
    root.run(f"make -C /srv/rdsx uninstall {staging}")
    assert not root.run("find '/srv/a stage' ! -type d")


def test_dkms_builds_against_another_rdma_stack(root: Root) -> None:
    """The stack is made up: the kernel's own headers with a mark, and other symbol versions."""
    clone(root)
    release = kernels.get(FIRST).release
    root.run(rf"""
        vendor=/srv/vendor/{release}
        mkdir -p $vendor/include
        cp -r /lib/modules/{release}/source/include/rdma $vendor/include
        echo 'asm(".pushsection .modinfo, \"a\"; .asciz \"stack=" STACK "\"; .popsection");' \
            >>$vendor/include/rdma/ib_verbs.h
        sed -n '\,drivers/infiniband/core/,s/^0x[0-9a-f]*/0x12345678/p' \
            /lib/modules/{release}/build/Module.symvers >$vendor/Module.symvers
        echo '#define STACK "vendor"' >$vendor/include/stack.h
        echo '#error rdsx has a header of this name' >$vendor/include/compat.h
        cat >/etc/dkms/rdsx.conf <<'END'
MAKE[0]+=" RDMA_DIR=/srv/vendor/$kernelver RDMA_CFLAGS='-include stack.h'"
END
        make -C /srv/rdsx install""")
    module = root.run(f"modinfo -k {release} -n rdsx").strip()
    assert set(root.run(f"modinfo -F stack {module}").split()) == {"vendor"}
    versions = dict(line.split()[::-1] for line in
                    root.run(f"modprobe --dump-modversions {module}").splitlines())
    assert versions["rdma_listen"] == versions["ib_register_client"] == "0x12345678"
    assert versions["sock_register"] != "0x12345678"
