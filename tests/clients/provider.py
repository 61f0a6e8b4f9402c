#!/usr/bin/env python3
"""A mock model provider on loopback, for Claude Code, Codex and Gemini CLI.

    provider.py DIR

It writes the clients' settings into DIR, which is to be their HOME, and prints the variables that
point them at it as one JSON object. It reads DIR/provider.json (a `Script`) for each request, and
adds a line to DIR/requests.jsonl.

It shows what a client does with an answer, not what a vendor's server sends.
"""

import dataclasses
import json
import math
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

INPUT_TOKENS = 1000
OUTPUT_TOKENS = 100
WEEK = 7 * 86400


@dataclasses.dataclass
class Script:
    """What the provider does. A task is a conversation whose prompt has a word like `task-3`."""

    # limit, overload, throttle, bad_login, no_credit, bad_request, empty or silence.
    # With a `tool`, it begins when the tool's result arrives.
    fault: str | None = None
    # read (the file notes.txt), write (made.txt, which needs a permission) or mcp:NAME.
    # The model calls it once before it answers.
    tool: str | None = None
    # The model's answer, in place of "Finished task-N."
    answer: str | None = None
    # The allowance runs out when the tool's result arrives for this many tasks.
    runs_out_in_task: int | None = None
    # Seconds from the first refusal to the reset.
    resets_after: int = 3600
    # Whether a refusal says when the reset is. Only Gemini has a form that does not.
    names_reset: bool = True
    # The share of the allowance that successful answers report as used.
    share: float = 0.25


@dataclasses.dataclass
class Reply:
    status: int
    body: Json | list[Json]
    headers: dict[str, object] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Turn:
    """What the model says: text, a tool call, or neither."""

    number: int
    text: str | None = None
    tool: str | None = None


class Anthropic:
    history = "messages"
    tool_result = '"tool_result"'

    @staticmethod
    def windows(status: str, share: float, reset: int) -> dict[str, object]:
        fields = {
            "status": status,
            "reset": reset,
            "representative-claim": "five_hour",
            "5h-utilization": share,
            "5h-reset": reset,
            "7d-utilization": 0.1,
            "7d-reset": reset + WEEK,
        }
        return {f"anthropic-ratelimit-unified-{name}": value for name, value in fields.items()}

    def refuse(self, fault: str, reset: int | None) -> Reply:
        status, kind, message = {
            "limit": (429, "rate_limit_error", "This request would exceed your account's rate limit."),
            "throttle": (429, "rate_limit_error", "Too many requests in this minute."),
            "overload": (529, "overloaded_error", "Overloaded"),
            "bad_login": (401, "authentication_error", "Invalid bearer token"),
            "no_credit": (400, "invalid_request_error", "Your credit balance is too low to access the API."),
            "bad_request": (400, "invalid_request_error", "The request is malformed."),
        }[fault]
        headers = self.windows("rejected", 1.0, reset) if reset else {}
        return Reply(status, {"type": "error", "error": {"type": kind, "message": message}}, headers)

    def answer(self, turn: Turn, request: Json, share: float, reset: int) -> Reply:
        message = {
            "id": f"msg_{turn.number}",
            "type": "message",
            "role": "assistant",
            "model": request.get("model"),
            "content": [],
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 0},
        }
        events: list[Json] = [{"type": "message_start", "message": message}]
        if turn.tool:
            name, arguments = {
                "read": ("Bash", {"command": "cat notes.txt"}),
                "write": ("Bash", {"command": "touch made.txt"}),
            }.get(turn.tool, (turn.tool.replace("mcp:", "mcp__offpeak__"), {}))
            block = {"type": "tool_use", "id": f"toolu_{turn.number}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": turn.text or ""}
        if turn.tool or turn.text:
            events.append({"type": "content_block_start", "index": 0, "content_block": block})
            events.append({"type": "content_block_delta", "index": 0, "delta": delta})
            events.append({"type": "content_block_stop", "index": 0})
        stop = {"stop_reason": "tool_use" if turn.tool else "end_turn"}
        events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}})
        events.append({"type": "message_stop"})
        return Reply(200, events, self.windows("allowed", share, reset))


class OpenAi:
    history = "input"
    tool_result = '"function_call_output"'

    @staticmethod
    def windows(share: float, reset: int) -> dict[str, object]:
        return {
            "x-codex-primary-used-percent": round(share * 100),
            "x-codex-primary-window-minutes": 300,
            "x-codex-primary-reset-at": reset,
            "x-codex-secondary-used-percent": 10,
            "x-codex-secondary-window-minutes": WEEK // 60,
            "x-codex-secondary-reset-at": reset + WEEK,
        }

    def refuse(self, fault: str, reset: int | None) -> Reply:
        status, code, message = {
            "limit": (429, "usage_limit_reached", "The usage limit has been reached"),
            "throttle": (429, "rate_limit_exceeded", "Too many requests in this minute."),
            "overload": (503, "server_is_overloaded", "The server is overloaded."),
            "bad_login": (401, "invalid_api_key", "Incorrect API key provided."),
            "no_credit": (429, "insufficient_quota", "You exceeded your current quota."),
            "bad_request": (400, "invalid_request_error", "The request is malformed."),
        }[fault]
        error: Json = {"type": code, "code": code, "message": message}
        if reset:
            return Reply(status, {"error": error | {"plan_type": "plus", "resets_at": reset}}, self.windows(1.0, reset))
        return Reply(status, {"error": error})

    def answer(self, turn: Turn, request: Json, share: float, reset: int) -> Reply:
        items: list[Json] = []
        if turn.tool:
            call: Json = {"type": "function_call", "call_id": f"call_{turn.number}"}
            if command := {"read": "cat notes.txt", "write": "touch made.txt"}.get(turn.tool):
                call |= {"name": "exec_command", "arguments": json.dumps({"cmd": command, "login": False})}
            else:
                call |= {"namespace": "mcp__offpeak", "name": turn.tool.removeprefix("mcp:"), "arguments": "{}"}
            items.append(call)
        elif turn.text:
            content = [{"type": "output_text", "text": turn.text}]
            items.append({"type": "message", "id": f"msg_{turn.number}", "role": "assistant", "content": content})
        usage = {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        response = {"id": f"resp_{turn.number}"}
        events = [
            {"type": "response.created", "response": response},
            *({"type": "response.output_item.done", "item": item} for item in items),
            {"type": "response.completed", "response": response | {"usage": usage}},
        ]
        return Reply(200, events, self.windows(share, reset))


class Google:
    history = "contents"
    tool_result = '"functionResponse"'

    def refuse(self, fault: str, reset: int | None) -> Reply:
        def detail(kind: str, **fields: object) -> Json:
            return {"@type": f"type.googleapis.com/google.rpc.{kind}", **fields}

        def exceeded(period: str) -> list[Json]:
            return [detail("QuotaFailure", violations=[{"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel"}])]

        status, name, message, details = {
            "limit": (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota.", exceeded("Day")),
            "throttle": (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota.", exceeded("Minute")),
            "overload": (503, "UNAVAILABLE", "The model is overloaded. Please try again later.", []),
            "bad_login": (400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key.", []),
            "no_credit": (403, "PERMISSION_DENIED", "This API method requires billing to be enabled.", []),
            "bad_request": (400, "INVALID_ARGUMENT", "The request is malformed.", []),
        }[fault]
        if reset:
            seconds = max(1, math.ceil(reset - time.time()))
            message = f"You have exhausted your capacity on this model. Your quota will reset after {seconds}s."
            details = [detail("ErrorInfo", reason="QUOTA_EXHAUSTED", domain="cloudcode-pa.googleapis.com")]
        return Reply(status, {"error": {"code": status, "status": name, "message": message, "details": details}})

    def answer(self, turn: Turn, request: Json, share: float, reset: int) -> Reply:
        parts: list[Json] = []
        if turn.tool:
            name, arguments = {
                "read": ("read_file", {"file_path": "notes.txt"}),
                "write": ("write_file", {"file_path": "made.txt", "content": "made"}),
            }.get(turn.tool, (turn.tool.replace("mcp:", "mcp_offpeak_"), {}))
            parts.append({"functionCall": {"name": name, "args": arguments}})
        elif turn.text:
            parts.append({"text": turn.text})
        usage = {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        return Reply(200, [{"candidates": [candidate], "usageMetadata": usage}])


Api = Anthropic | OpenAi | Google
APIS: dict[str, Api] = {"/messages": Anthropic(), "/responses": OpenAi(), ":streamGenerateContent": Google()}


class Provider(ThreadingHTTPServer):
    def __init__(self, home: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.home = home
        self.lock = threading.Lock()
        self.requests = 0
        self.tasks_under_way: set[str | None] = set()
        self.reset: int | None = None

    def script(self) -> Script:
        path = self.home / "provider.json"
        return Script(**json.loads(path.read_text())) if path.exists() else Script()

    def reply(self, api: Api, request: Json) -> Reply | None:
        """Decides and logs. `None` is silence."""
        script, now = self.script(), time.time()
        history = json.dumps(request.get(api.history), ensure_ascii=False)
        task = next(iter(re.findall(r"task-\d+", history)), None)
        has_tool_result = api.tool_result in history
        next_reset = math.ceil(now + script.resets_after)
        self.requests += 1

        if has_tool_result:
            self.tasks_under_way.add(task)
        if self.reset is None and len(self.tasks_under_way) == script.runs_out_in_task:
            self.reset = next_reset
        calls_tool = script.tool and not has_tool_result
        fault = "limit" if self.reset and now < self.reset else None if calls_tool else script.fault
        reset = (self.reset or next_reset) if fault == "limit" else None

        turn = Turn(self.requests)
        if fault is None and calls_tool:
            turn.tool = script.tool
        elif fault is None:
            turn.text = script.answer or f"Finished {task}."
        entry = {
            "at": now,
            "task": task,
            "reply": fault or ("tool" if turn.tool else "answer"),
            "reset": reset,
            "has_tool_result": has_tool_result,
            "history": history,
        }
        with (self.home / "requests.jsonl").open("a") as log:
            log.write(json.dumps(entry) + "\n")

        if fault == "silence":
            return None
        if fault in (None, "empty"):
            return api.answer(turn, request, script.share, next_reset)
        return api.refuse(fault, reset if script.names_reset else None)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Provider

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def send(self, reply: Reply) -> None:
        if isinstance(reply.body, list):
            kind = "text/event-stream"
            text = "".join(
                (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
                for event in reply.body
            )
        else:
            kind, text = "application/json", json.dumps(reply.body)
        self.send_response(reply.status)
        for name, value in {"content-type": kind, "content-length": len(text), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(text.encode())

    def do_GET(self) -> None:
        # 426 makes Codex give up on WebSockets at once.
        self.send(Reply(426 if "upgrade" in self.headers else 404, {}))

    def do_HEAD(self) -> None:
        self.do_GET()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = self.path.partition("?")[0]
        api = next((api for ending, api in APIS.items() if path.endswith(ending)), None)
        if api is None:
            return self.send(Reply(404, {}))
        with self.server.lock:
            reply = self.server.reply(api, json.loads(body))
        if reply:
            return self.send(reply)
        self.rfile.read()
        self.close_connection = True


def point_clients_at(url: str, home: Path) -> dict[str, str]:
    """Writes the clients' settings, and returns their variables. Retries are cut short to save minutes."""
    gemini = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "model": {"name": "gemini-2.5-flash"},
        "general": {"maxAttempts": 1},
        "privacy": {"usageStatisticsEnabled": False},
    }
    codex = f"""
        openai_base_url = "{url}/v1"
        check_for_update_on_startup = false
        analytics.enabled = false
        features.plugins = false
    """
    settings = {
        ".codex/config.toml": codex,
        ".gemini/settings.json": json.dumps(gemini),
    }
    for name, text in settings.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)
    (home / "tmp").mkdir(exist_ok=True)
    return {
        "TMPDIR": str(home / "tmp"),
        "ANTHROPIC_BASE_URL": url,
        "CLAUDE_CODE_OAUTH_TOKEN": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "1",
        # Only offpeak reads this one, to know which host to wait for.
        "OPENAI_BASE_URL": f"{url}/v1",
        "CODEX_API_KEY": "dummy",
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": "dummy",
        # Gemini CLI otherwise starts twice, the second time with a larger heap.
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }


if __name__ == "__main__":
    provider = Provider(Path(sys.argv[1]))
    print(json.dumps(point_clients_at(f"http://127.0.0.1:{provider.server_port}", provider.home)), flush=True)
    provider.serve_forever()
