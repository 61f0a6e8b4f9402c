#!/usr/bin/env python3
"""The pipeline as one program that keeps its queue in offpeak, through --json."""

import json
import os
import subprocess
import sys
import urllib.request


def card(*args):
    """Runs `offpeak card ...`. None means exit 3: no room, or no card that may start."""
    done = subprocess.run(["offpeak", "card", *args, "--json"], stdout=subprocess.PIPE)
    if done.returncode == 3:
        return None
    done.check_returncode()
    return json.loads(done.stdout)


def draft(topic):
    name = f"{topic}-{os.environ['OFFPEAK_DATE']}"
    data = json.dumps({"topic": topic})
    if booked := card("add", "blog", "--id", name, "--draft", "--within", "7d", "--data", data):
        print(f"{name} is for {booked['date']}")


def write():
    for waiting in card("list", "blog", "--state", "draft"):
        text = f"# {waiting['data']['topic']} for {waiting['date']}"
        card("ready", "blog", "--id", waiting["id"], "--data", json.dumps({"text": text}))


def publish():
    while started := card("start", "blog"):
        url = f"{os.environ['SITE']}/posts/{started['id']}"
        urllib.request.urlopen(url, data=started["data"]["text"].encode(), timeout=60)
        card("done", "blog", "--id", started["id"], "--source", url)


{"draft": draft, "write": write, "publish": publish}[sys.argv[1]](*sys.argv[2:])
