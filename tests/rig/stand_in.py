#!/usr/bin/python3 -IS
"""Speaks Claude Code's protocol, for what the real CLI will not do on demand, and for load.

Each line of a prompt is carried out in turn; any other line is echoed:

    STREAM <words> <seconds>   RAW <line>   BIG <bytes>   SLEEP <seconds>   MARK <file> <word>
    HANG (ignoring interrupts and SIGTERM)   EXIT <status> <stderr>
"""

import json
import os
import queue
import signal
import sys
import threading
import time
import uuid

SESSION = next((a[9:] for a in sys.argv if a.startswith("--resume=")), str(uuid.uuid4()))
prompts, interrupted = queue.SimpleQueue(), threading.Event()


def emit(**message):
    print(json.dumps(message), flush=True)


def say(text):
    emit(type="stream_event", event={"delta": {"type": "text_delta", "text": text}})


def obey(line):
    verb, _, rest = line.partition(" ")
    first, _, second = rest.partition(" ")
    if verb == "STREAM":
        began = time.monotonic()
        for number in range(int(first)):
            due = began + float(second) * number / int(first)
            if interrupted.wait(max(0, due - time.monotonic())):
                break
            say(f"w{number + 1} ")
    elif verb == "RAW":
        print(rest, flush=True)
    elif verb == "BIG":
        emit(type="user", message={"content": [{"type": "text", "text": "x" * int(first)}]})
    elif verb == "SLEEP":
        interrupted.wait(float(first))
    elif verb == "MARK":
        with open(first, "a") as file:
            print(second, file=file)
    elif verb == "HANG":
        time.sleep(1e6)
    elif verb == "EXIT":
        print(second, file=sys.stderr, flush=True)
        os._exit(int(first))
    else:
        say(line + "\n")


def work():
    while True:
        text = prompts.get()
        emit(type="system", subtype="init", session_id=SESSION)
        for line in text.split("\n"):
            if not interrupted.is_set():
                obey(line)
        emit(type="result", is_error=interrupted.is_set(), result="")


threading.Thread(target=work, daemon=True).start()
for raw in sys.stdin:
    message = json.loads(raw)
    if message["type"] == "user":
        content = message["message"]["content"]
        text = content if isinstance(content, str) else content[-1]["text"]
        if "HANG" in text:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        interrupted.clear()
        prompts.put(text)
    elif message.get("request", {}).get("subtype") == "interrupt":
        interrupted.set()
