# SPDX-License-Identifier: GPL-2.0-only
"""The strict adapter: that it catches each mistake, and that the module suits each profile."""

import re

import pytest
from command import passed_stress
from fabrics import on
from profiles import ADAPTERS, FILES, adapter, imitating
from regions import rise, wait_idle, watched
from test_delivery import Exchange, figures
from test_rdma import cases, run_cases

from scripts.rig import Guest, Pair, host, kernel_log

# Each rule, and the mistakes of tests/strict/mistakes.c that break it.
LOGGED = {
    "leak": "never_unmap",
    "bad_page": "map_the_stack",
    "bad_unmap": "unmap_twice unmap_another_size unmap_another_direction unmap_the_merged_count",
    "unmap_in_use": "unmap_under_a_send unmap_before_the_key_is_dead",
    "bad_sync": "sync_past_the_end sync_another_direction sync_the_merged_count",
    "early_sync": "read_before_the_completion",
    "wild_address": "send_from_the_stack send_after_unmap send_past_the_end send_an_empty_entry "
                    "send_past_the_mr register_unmapped_pages",
    "wrong_direction": "receive_into_a_send_buffer let_a_peer_write_a_send_buffer",
    "bad_inline": "inline_a_dma_address inline_on_mlx4",
    "queue_overflow": "never_signal post_too_many_receives",
    "cq_overflow": "share_a_small_cq",
    "no_handler": "post_without_a_handler",
    "over_limit": "scatter_a_receive_on_erdma scatter_a_read_on_irdma make_a_large_mr_on_cxgb4 "
                  "make_a_large_mr_on_irdma",
    "refused_opcode": "trust_the_atomics_of_mlx5 read_with_invalidate_on_roce",
    "solicited": "solicit_on_cxgb4",
    "overtakes_read": "add_behind_a_read",
    "oversized_mr": "waste_a_page_list_on_mlx5",
    "mr_busy": "invalidate_under_a_read destroy_an_mr_under_its_request",
    "mr_remapped": "remap_before_the_key_is_dead",
    "no_page_list": "reuse_a_page_list_on_cxgb4",
    "bad_key": "register_a_valid_mr invalidate_the_next_key use_a_dead_key",
    "key_not_rolled": "keep_the_key",
    "bad_iova": "show_a_peer_the_dma_address lose_the_offset_in_the_page",
    "sink_rights": "read_without_an_mr_on_iwarp read_into_a_local_mr_on_iwarp",
    "acceptor_first": "accept_and_send_on_iwarp",
    "no_receive": "send_without_credit",
}


def violations(guest: Guest) -> dict[str, int]:
    lines = guest.read(f"{FILES}/violations").splitlines()
    return {rule: int(count) for rule, count in map(str.split, lines)}


def frames_without_a_receive(pair: Pair) -> int:
    """rxe hides these by sending them again. On siw they end the link."""
    path = f"/sys/class/infiniband/{pair.a.rdma_device}/ports/1/hw_counters/rcvd_rnr_err"
    return sum(int(guest.read(path)) for guest in pair if pair.fabric == "rxe")


@pytest.fixture
def strict(pair: Pair) -> Pair:
    if not pair.a.strict:
        pytest.skip("the strict adapter is off")
    return pair


@pytest.mark.parametrize("pair", ["rxe"], indirect=True)
def test_each_mistake_is_caught(strict: Pair) -> None:
    """A mistake that breaks no rule fails the write, unless it goes wrong as on hardware."""
    guest = strict.a
    source = (host.CHECKOUT / "tests/strict/mistakes.c").read_text()
    rule_of = {name: [rule] for rule, names in LOGGED.items() for name in names.split()}
    assert sorted(rule_of) == sorted(re.findall(r"^\tRDSX_LOGGED\w*\((\w+)", source, re.M))
    rule_of |= {name: [] for name in re.findall(r"^\tRDSX_FELT\((\w+)", source, re.M)}

    guest.check_log()
    before = violations(guest)
    for name, rules in rule_of.items():
        guest.write(f"{FILES}/commit", name)
        log = guest.new_log()
        assert re.findall(r"strict adapter: (\w+)", log) == rules, name
        assert bool(kernel_log.trouble(log)) == bool(rules), name
    assert {rule: count - before[rule] for rule, count in violations(guest).items()} == {
        rule: len(names.split()) for rule, names in LOGGED.items()}


@on("rxe", "mixed")
def test_pages_that_cannot_be_mapped_are_copied(strict: Pair) -> None:
    """Sent through the ring and with MSG_ZEROCOPY, they cost no link."""
    a = strict.a
    before, checked = a.counters(), int(a.read(f"{FILES}/checked"))
    a.write(f"{FILES}/refuse_user_pages", "1")
    try:
        for way in "-R", "-Z":
            run = Exchange(strict, 200, "-s 9", a=way)
            run.jobs[0].wait(60)
            run.finish()
    finally:
        a.write(f"{FILES}/refuse_user_pages", "0")
    counters = rise(a, before)
    assert counters["send_unmapped_bytes"] >= counters["send_zerocopy_bytes"] > 0
    assert counters["conn_reset"] == 0
    assert int(a.read(f"{FILES}/checked")) - checked > counters["ib_tx_frames"]
    wait_idle(a)


@pytest.mark.parametrize("pair, profile, names", [
    ("strict", "mlx5", "part_of_a_region atomics masked_atomics regions_of_each_size"),
    ("rxe", "mlx5", "registration_races_with_resets"),
    ("strict", "bnxt_re", "interrupted_read_is_repeated write_waits_for_another_sockets_read "
     "bad_cookie_costs_others_nothing"),
    ("strict", "irdma", "regions_of_each_size failures_are_reported_on_request"),
    ("strict", "irdma3", "masked_atomics"),
    ("siw", "irdma", "part_of_a_region"),
    ("siw", "cxgb4", "stale_key_misses_the_next_region"),
], indirect=["pair"])
def test_habit(pair: Pair, profile: str, names: str) -> None:
    """The cases that meet what is particular to each driver: see tests/strict/profile.c."""
    with imitating(pair, profile):
        run_cases(pair.a, pair.b, pair.fabric, names.split())


@pytest.mark.soak
@pytest.mark.parametrize("profile, pair", [*(key for key in ADAPTERS if key[0]), ("mlx5", "ib")],
                         indirect=["pair"])
def test_profile(pair: Pair, profile: str) -> None:
    """Datagrams through broken links, both copied and lent; RDMA, also through breaks; the ring."""
    limits = adapter(profile, pair.fabric)
    with imitating(pair, profile):
        shown = figures(re.search("max_sge=.*", pair.a.read("/sys/kernel/debug/rdsx/devices"))[0])
        assert (shown["max_sge"], min(shown["region_pages"], 4096)) == (limits.sges, limits.pages)

        before = frames_without_a_receive(pair)
        Exchange(pair, 2000, "-c 6", a="-w lfb -m").finish()
        Exchange(pair, 1000, "-c 6 -s 9", a="-R -w lfb", b="-Z").finish()
        assert pair.a.counters()["conn_reset"] >= 6
        run_cases(pair.a, pair.b, pair.fabric, [
            name for file in ("transfers", "regions", "arguments", "breaks")
            for name in cases(pair.fabric.upper(), file)])
        with watched(pair):
            passed_stress(pair, "-v -d 2 -D 508k --rdma-alignment 1 --rdma-cache-mrs 1",
                          both="--ring")
        assert frames_without_a_receive(pair) == before
