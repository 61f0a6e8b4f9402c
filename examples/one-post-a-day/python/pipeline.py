#!/usr/bin/env python3
"""The pipeline as one program. The content travels in each card's data."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from datetime import datetime

NO_ROOM = 3
TRY_LATER = 75


def offpeak(*args: str) -> None:
    code = subprocess.run(["offpeak", *args], check=False).returncode
    if code not in (0, NO_ROOM):
        sys.exit(code)


def card(field: str) -> str:
    return os.environ[f"OFFPEAK_CARD_{field}"]


def post_url() -> str:
    return f"{os.environ['SITE']}/posts/{card('ID')}"


def draft(topic: str) -> None:
    name = f"{topic}-{os.environ['OFFPEAK_DATE']}"
    data = json.dumps({"topic": topic})
    offpeak("card", "add", "blog", "--id", name, "--draft", "--within", "7d", "--data", data)


def write() -> None:
    text = f"# {json.loads(card('DATA'))['topic']} for {card('DATE')}"
    offpeak("card", "ready", "blog", "--id", card("ID"), "--data", json.dumps({"text": text}))


def publish() -> None:
    urllib.request.urlopen(post_url(), data=json.loads(card("DATA"))["text"].encode(), timeout=60)
    # A row with the card's id is that card's post.
    row = {"published_at": datetime.now().astimezone().isoformat(), "id": card("ID")}
    with open("published.jsonl", "a", encoding="utf-8") as ledger:
        ledger.write(json.dumps(row) + "\n")


def verify() -> None:
    try:
        urllib.request.urlopen(post_url(), timeout=30)
    except urllib.error.HTTPError as error:
        sys.exit(TRY_LATER if error.code == 404 else 1)


if sys.argv[1] == "draft":
    draft(sys.argv[2])
else:
    {"write": write, "publish": publish, "verify": verify}[sys.argv[1]]()
