# SPDX-License-Identifier: GPL-2.0-only
"""What the rig raises."""


class RigError(Exception):
    """Any failure whose message is enough for a person to act on."""


class BuildError(RigError):
    """A kernel, the module or a guest program could not be fetched or built."""


class CommandError(RigError):
    """A guest command failed."""


class Timeout(CommandError, TimeoutError):
    """A guest command did not get there in time."""


class GuestError(RigError):
    """A guest died, went silent, leaked, or logged a kernel bug."""
