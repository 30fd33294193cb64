"""`rule: auto` together with `max_error`."""

from tests.end_to_end.test_evaluate import bad_at_coarse
from tests.end_to_end.test_labels import ALL_CHECKED, label_traffic, status_when
from tests.rig.upstream import answering


def test_the_certificate_is_for_the_rule_that_auto_chose_and_outlives_a_restart(serve, upstream):
    upstream.respond = answering(bad_at_coarse)
    settings = {"policy": {"rule": "auto", "max_error": 0.25}, **ALL_CHECKED}
    service = serve("--jobs", **settings)

    def decide(text, **fields):
        reply = service.classify(text, **fields)
        return reply["rule"], reply["label"], reply["action"]

    # The coarse answer leads to shipping, whose leaves tie.
    assert decide("tricky refund") == ("marginal", "damaged", "review")
    # Some of the labels choose the rule, which takes 200, and only the others certify it.
    label_traffic(service, 600, "tricky {leaf} {n}")
    status_when(service, lambda status: status["rule"] == "flat" and status["threshold"])
    assert decide("tricky refund") == ("flat", "refund", "accept")
    assert decide("hm")[2] == "review"
    assert decide("refund", rule="marginal") == ("marginal", "refund", "review")

    service.stop()
    service = serve(**settings)
    assert decide("tricky refund") == ("flat", "refund", "accept")
