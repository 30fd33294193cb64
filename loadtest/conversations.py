"""What is read of real requests and closings, amid a conversation's other turns.

python -m loadtest.conversations FILE...
"""

import sys
from collections import Counter
from itertools import cycle
from pathlib import Path

from service.domain.inputs import text_of
from service.files.datasets import read_examples

# The turns around each request are model-written.
BEFORE = ["I forgot my password", "I have sent a reset link."]
AFTER = ["What is your order number?", "48213", "Done. Anything else?", "No, thanks"]
# These labels of CLINC150 are no requests. All but the greetings can close a conversation.
CLOSINGS = {"goodbye", "thank_you", "yes", "no", "maybe"}
SMALL_TALK = {*CLOSINGS, "greeting"}


def outcome(*texts: str) -> str:
    """Say what becomes of the user's second turn, in a conversation that begins with `BEFORE`."""
    turns = zip(cycle(["user", "assistant"]), [*BEFORE, *texts])
    read = text_of([{"role": role, "content": text} for role, text in turns])
    if read == BEFORE[0]:
        return "skipped"
    return "with the earlier one" if read.startswith(f"{BEFORE[0]}\n") else "alone"


if __name__ == "__main__":
    for name in sys.argv[1:]:
        rows = read_examples(Path(name), labelled=True)
        requests = [
            outcome(text_of(row.input), *AFTER) for row in rows if row.label not in SMALL_TALK
        ]
        closings = [outcome(text_of(row.input)) for row in rows if row.label in CLOSINGS]
        print(name, len(requests), "requests:", dict(Counter(requests)))
        print(name, len(closings), "closings:", dict(Counter(closings)))
