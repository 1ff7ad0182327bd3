"""Two lines allocate through one C stack. One leaks 3 MB a second, and one replaces what it has."""

import time

SECONDS = 60
leaked: list[bytes] = []
recent = [b""] * 200


def handle(turn: int) -> None:
    recent[turn % len(recent)] = b"r" * (turn % 2 + 400)  # healthy
    leaked.append(b"l" * (turn % 2 + 400))  # leaks: small


print("ready", flush=True)
for _ in range(SECONDS * 20):
    for number in range(350):
        handle(number)
    time.sleep(0.05)
