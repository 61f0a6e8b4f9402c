"""Cuts the guest's power while cards are booked and posted."""

import random
import time
from collections import Counter

from guest import Guest, require, wait_for

CUTS = 30
OPTIONS = "export OFFPEAK_CONFIG=/cuts/jobs.toml OFFPEAK_STATE_DIR=/cuts/state"
JOBS = """\
[quotas.blog]
per_day = 100000

[jobs.publish]
cards = "blog"
command = "echo post $OFFPEAK_CARD_ID > /dev/ttyS1"
"""
BOOK = """\
n=0
while n=$((n + 1)); do
    offpeak card add blog --id "card-$1-$n" > /dev/null && echo "booked card-$1-$n"
    [ $((n % 3)) = 1 ] && offpeak queue add publish > /dev/null
done
"""


def start_daemon(guest: Guest) -> None:
    guest.boot(with_systemd=False)
    guest.run(f"{OPTIONS}; {{ offpeak daemon 2>> /cuts/journal & }}")


def power_cuts(guest: Guest) -> str:
    guest.cut_power()
    guest.boot(with_systemd=False)
    guest.run("tar -xf /dev/vdb --no-same-owner -C /usr/local/bin && mkdir /cuts")
    guest.write("/cuts/jobs.toml", JOBS)
    guest.write("/cuts/book", BOOK)
    guest.run("sync")
    guest.cut_power()

    rng = random.Random(0)
    for cut in range(CUTS):
        start_daemon(guest)
        began = time.time()
        guest.shell.send(f"sh /cuts/book {cut}")
        guest.shell.expect(f"booked card-{cut}-.*")
        guest.events.expect("post .*", began)
        time.sleep(rng.uniform(0, 2))
        # A third of the cuts follow a booking at once, and a third follow a post.
        if cut % 3 == 1:
            guest.shell.expect("booked .*", time.time())
        elif cut % 3 == 2:
            guest.events.expect("post .*", time.time())
        guest.cut_power()

    start_daemon(guest)
    guest.run("offpeak queue add publish")
    wait_for("every card has had its turn", lambda: not guest.json("offpeak card list --state queued,started"))
    states = {card["id"]: card["state"] for card in guest.json("offpeak card list")}
    booked = {line.text.split()[1] for line in guest.shell.matching("booked .*")}
    posts = Counter(line.text.split()[1] for line in guest.events.matching("post .*"))
    unknown = {card for card, state in states.items() if state == "unknown"}
    done = {card for card, state in states.items() if state == "done"}
    for problem, cards in (
        ("acknowledged and lost", booked - states.keys()),
        ("posted twice", {card for card, count in posts.items() if count > 1}),
        ("done and never posted", done - posts.keys()),
        ("neither done nor unknown", (booked | posts.keys()) - done - unknown),
    ):
        require(not cards, f"{problem}: {sorted(cards)}")
    require(unknown, "no cut fell in a post, so the trial has shown little")
    return (
        f"{CUTS} cuts: {len(booked)} bookings acknowledged and none lost; {len(posts)} posts and none twice; "
        f"{len(unknown)} cards left unknown, of which {len(unknown & posts.keys())} had been posted"
    )
