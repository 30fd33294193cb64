"""A comparison of two groups that stays valid however often it is repeated as they grow."""

import numpy as np
from scipy.special import betaln, entr

# Beta priors, which affect power and never validity. The second favours the low rates that most
# traffic has, so that less evidence is spent on learning the rest's own rate.
_REST_PRIORS = ((0.5, 0.5), (1.0, 20.0))


def anytime_p_value(own: float, size: int, rest: float, rest_size: int) -> float:
    """Against the hypothesis that a group's mean is no higher than the rest's.

    `own` and `rest` are sums of independent values from 0 to 1. The e-value is a mixture of
    Bernoulli likelihoods with a rate for each group, over the best likelihood with one rate. Under
    the hypothesis it is at most a supermartingale (for values between 0 and 1, by convexity), so
    by Ville's inequality its inverse ever falls to p with a chance of at most p.
    """
    if own * rest_size <= rest * size:
        return 1.0
    of_rest = [betaln(a + rest, b + rest_size - rest) - betaln(a, b) for a, b in _REST_PRIORS]
    apart = betaln(1 + own, 1 + size - own) + np.logaddexp.reduce(of_rest) - np.log(len(of_rest))
    total = size + rest_size
    rate = (own + rest) / total
    together = -total * (entr(rate) + entr(1 - rate))
    return float(np.exp(min(together - apart, 0)))
