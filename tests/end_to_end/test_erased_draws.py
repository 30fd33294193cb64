"""What an erasure does to a certificate, in the real service."""

import pytest

from tests.end_to_end.test_certificates import NO_SPOT_CHECKS, POLICY, counted, next_item, send
from tests.end_to_end.test_labels import status_when
from tests.rig.upstream import answering

CUSTOMERS = {"segments": {"customer": {"max_values": 5}}}


def erase(service, ids):
    for decision in ids:
        service.http.delete(f"/decisions/{decision}").raise_for_status()


def confirm_the_queue(service):
    while item := next_item(service):
        service.label(item["id"], "refund").raise_for_status()


def send_in_turns(service, count, *customers):
    """One at a time, so that the customers' decisions alternate."""
    return [
        service.classify(f"refund {n}", segments={"customer": customers[n % len(customers)]})["id"]
        for n in range(count)
    ]


def test_erasing_the_mistakes_certifies_neither_the_model_nor_the_next(serve, upstream):
    service = serve("--jobs", policy=POLICY)
    ids = send(service, 120)
    for number, decision in enumerate(ids):
        service.label(decision, "refund" if number % 3 else "late")
    assert counted(service)["threshold"] is None
    erase(service, ids[::3])
    certificate = counted(service)["certificate"]
    assert certificate["threshold"] is None
    assert "it still counts 40 earlier mistakes that an erasure took" in certificate["reason"]

    upstream.respond = answering(version="fake-2")
    service.classify("refund please", store=False)
    status = status_when(
        service, lambda status: "erasures took" in (status["certificate"] or {}).get("reason", "")
    )
    assert status["threshold"] is None
    for decision in send(service, 50, "refund again"):
        service.label(decision, "refund")
    assert status_when(service, lambda status: status["threshold"])["certificate"]["labels"] == 50


@pytest.mark.parametrize("by", [None, "customer"])
def test_nor_does_erasing_them_before_review(serve, by):
    policy = POLICY | {"max_error_by": by}
    service = serve("--jobs", policy=policy, **CUSTOMERS, **NO_SPOT_CHECKS)
    erase(service, send_in_turns(service, 120, "acme")[1::3])
    confirm_the_queue(service)
    status = counted(service)
    certificate = status["certificates"]["acme"] if by else status["certificate"]
    assert (certificate["threshold"], "erasures took" in certificate["reason"]) == (None, True)


def test_a_customer_who_leaves_costs_no_certificate(serve):
    service = serve("--jobs", policy=POLICY, **CUSTOMERS, **NO_SPOT_CHECKS)
    send_in_turns(service, 110, "acme", "globex")
    service.http.delete("/decisions?segment=customer:globex").raise_for_status()
    confirm_the_queue(service)
    assert counted(service)["certificate"]["threshold"]
