from datetime import time

SAILINGS = [time(7, 30), time(12), time(18, 15)]


def next_sailing(now: time) -> str:
    # The first boat leaves again tomorrow.
    for sailing in SAILINGS:
        if sailing > now:
            return f"{sailing:%H:%M}"
    return "tomorrow"
