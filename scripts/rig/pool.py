# SPDX-License-Identifier: GPL-2.0-only
"""Keep one cluster alive from test to test."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass

from .cluster import Cluster, boot_cluster
from .errors import BuildError, RigError
from .guest import Guest
from .node import Node


@dataclass(frozen=True)
class Setup:
    nodes: tuple[Node, ...]
    fabric: str

    def boot(self) -> AbstractContextManager[Cluster]:
        return boot_cluster(self.nodes, [self.fabric], spares=True)


class Pool:
    def __init__(self,
                 boot: Callable[[Setup], AbstractContextManager[Cluster]] = Setup.boot) -> None:
        self._boot = boot
        self.setup: Setup | None = None
        self.cluster: Cluster | None = None
        self.soiled = False  # a test failed, and may have left datagrams queued
        self._stack = ExitStack()
        self._unbuildable: dict[Setup, str] = {}

    def get(self, setup: Setup) -> Cluster:
        if setup in self._unbuildable:
            raise BuildError(self._unbuildable[setup])
        if self.cluster and self.setup == setup:
            return self.cluster
        self.retire()
        try:
            self.cluster = self._stack.enter_context(self._boot(setup))
        except BuildError as error:
            self._unbuildable[setup] = str(error)
            raise
        self.setup = setup
        return self.cluster

    def after_test(self, used: Cluster) -> list[str]:
        """Judge the guests that a test `used`. After any trouble, the next test gets new ones."""
        soiled, self.soiled = self.soiled, False
        try:
            used.mend()
            theirs = used.check()
            if theirs:
                self.retire()
            else:
                if soiled:
                    used.each(Guest.unload_module)
                used.each(Guest.load_module)
        except RigError:
            self.discard()
            raise
        return theirs

    def retire(self) -> None:
        try:
            if self.cluster:
                self.cluster.retire()
        finally:
            self.discard()

    def discard(self) -> None:
        self.setup = self.cluster = None
        self._stack.close()
