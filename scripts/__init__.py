# SPDX-License-Identifier: GPL-2.0-only
"""The test rig, the linters and the benchmark."""
