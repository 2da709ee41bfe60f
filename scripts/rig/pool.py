# SPDX-License-Identifier: GPL-2.0-only
"""Keep one pair of guests alive from test to test."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

from .errors import BuildError, RigError
from .guest import Guest
from .node import Node
from .pair import Pair, boot_pair

Setup = tuple[Node, Node, str]  # the arguments of boot_pair()


class Pool:
    def __init__(self, boot: Callable[..., AbstractContextManager[Pair]] = boot_pair) -> None:
        self._boot = boot
        self.setup: Setup | None = None
        self.pair: Pair | None = None
        self.soiled = False  # a test failed, and may have left datagrams queued
        self._stack = ExitStack()
        self._unbuildable: dict[Setup, str] = {}

    def get(self, setup: Setup) -> Pair:
        if setup in self._unbuildable:
            raise BuildError(self._unbuildable[setup])
        if self.pair and self.setup == setup:
            return self.pair
        self.retire()
        try:
            self.pair = self._stack.enter_context(self._boot(*setup))
        except BuildError as error:
            self._unbuildable[setup] = str(error)
            raise
        self.setup = setup
        return self.pair

    def after_test(self) -> list[str]:
        """Pair.check(). After any trouble, the next test gets new guests."""
        if not self.pair:
            return []
        soiled, self.soiled = self.soiled, False
        try:
            theirs = self.pair.check()
            if theirs:
                self.retire()
            else:
                if soiled:
                    self.pair.each(Guest.unload_module)
                self.pair.each(Guest.load_module)
        except RigError:
            self.discard()
            raise
        return theirs

    def retire(self) -> None:
        try:
            if self.pair:
                self.pair.retire()
        finally:
            self.discard()

    def discard(self) -> None:
        self.setup = self.pair = None
        self._stack.close()
