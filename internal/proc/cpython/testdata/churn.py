"""Changes a dict so that each state follows from the number of the step. churnState is its twin."""

import itertools
import random
import time

SIZE, CYCLE = 6, 16

subject: dict[str, float] = {f"request-{i}": 0.0 for i in range(SIZE)}


def step(number: int) -> None:
    cycle, phase = divmod(number, CYCLE)
    if phase == 0:
        subject[f"request-{cycle + SIZE}"] = float(number)
    elif phase == CYCLE - 1:
        del subject[f"request-{cycle}"]
    else:
        subject[f"request-{cycle + phase * 5 % SIZE}"] = float(number)


def churn() -> None:
    """Never rests for long, but at times for long enough that a read can succeed."""
    for number in itertools.count():
        step(number)
        # These take over the memory that the step has freed.
        decoys = float(-number), f"decoy-{number}"
        if random.random() < 0.2:
            time.sleep(1e-6)
        del decoys
