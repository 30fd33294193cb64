"""With many labels, a new one is counted without a refit, unless it might change what is served."""

from tests.end_to_end.test_certificates import counted
from tests.end_to_end.test_labels import ALL_CHECKED, label_traffic, status_when


def review(service, text, label):
    service.classify(text)
    item = service.http.post("/review/next").json()["item"]
    service.label(item["id"], label).raise_for_status()
    return item["id"]


def test_a_new_label_is_counted_alone_and_drift_still_revokes_at_once(serve):
    settings = {"policy": {"max_error": 0.05}, "audits": {"completions": 0}, **ALL_CHECKED}
    service = serve(**settings)
    label_traffic(service, 1010)
    service.stop()
    service = serve("--jobs", **settings)
    before = status_when(service, lambda status: status["threshold"])
    assert before["labels_since_refit"] == 0

    labelled = [review(service, f"refund {n}", "refund") for n in "abc"]
    after = counted(service)
    assert (after["labels_since_refit"], after["quality"]) == (3, before["quality"])
    assert after["labels"]["spot_checks"] == before["labels"]["spot_checks"] + 3

    # A correction can undo anything, so it takes a refit. That must agree with the count.
    service.label(labelled[0], "invoice")
    refitted = counted(service)
    assert (refitted["labels_since_refit"], refitted["labels"]) == (0, after["labels"])

    for n in range(8):
        review(service, f"refund wrong {n}", "late")
    assert "contradicted" in counted(service)["certificate"]["reason"]
