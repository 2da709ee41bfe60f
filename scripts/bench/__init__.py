# SPDX-License-Identifier: GPL-2.0-only
"""Guest instructions per operation. See Documentation/performance.md."""
