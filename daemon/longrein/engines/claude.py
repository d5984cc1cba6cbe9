"""Claude Code, on its persistent stream-json protocol."""

from typing import Any

from longrein.api.engine import Codec, Engine, Launch, Setup, read_json
from longrein.api.events import Action, Completed, Event, Gate, Started, Text, Usage, Withdrawn
from longrein.api.inputs import Answer, Input, Interrupt, Prompt
from longrein.api.state import State
from longrein.engines.claude_tools import finished, started

Json = dict[str, Any]
_IN_PLAIN_TEXT = "This tool is not available here. Ask in plain text, and end your turn."
_INPUT_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Claude(Engine):
    id = "claude"
    title = "Claude Code"
    command = "claude"
    install = "npm install -g @anthropic-ai/claude-code"
    resume_forms = ("claude --resume", "claude -r")
    abilities = frozenset({"model"})
    state = State(
        key_variable="ANTHROPIC_API_KEY",
        token_variable="CLAUDE_CODE_OAUTH_TOKEN",
        login_args=("setup-token",),
        url_variable="ANTHROPIC_BASE_URL",
    )

    def launch(self, setup: Setup) -> Launch:
        args = ["-p", "--input-format", "stream-json", "--output-format", "stream-json"]
        args += ["--verbose", "--include-partial-messages"]
        args += ["--permission-prompt-tool", "stdio", "--permission-mode", "default"]
        args += [f"--resume={setup.resume}"] if setup.resume else []
        args += [f"--model={setup.model}"] if setup.model else []
        return Launch(
            args=tuple(args),
            env={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
            hosts=("api.anthropic.com",),
        )

    def codec(self, setup: Setup) -> Codec:
        return ClaudeCodec()


class ClaudeCodec(Codec):
    def __init__(self) -> None:
        super().__init__()
        self._requests = 0
        self._asked: dict[str, Json] = {}
        self._tools: dict[str, Action] = {}
        self._streamed: set[str] = set()
        self._message = self._model = self._mark = self._failure = ""
        self._context_tokens = 0
        self._control({"subtype": "initialize"})

    def encode(self, given: Input) -> None:
        match given:
            case Prompt():
                message = {"role": "user", "content": given.text}
                self.write({"type": "user", "uuid": given.id, "message": message})
            case Answer() if given.id in self._asked:
                allow = {"behavior": "allow", "updatedInput": self._asked.pop(given.id)}
                self._respond(given.id, allow)
            case Interrupt():
                self._control({"subtype": "interrupt"})

    def decode(self, line: bytes) -> list[Event]:
        match read_json(line):
            case {"parent_tool_use_id": str()}:
                return []  # A subagent's own text and tools.
            case {"type": "stream_event", "event": dict(event)}:
                return self._stream(event)
            case {"type": "system", "subtype": "init", "session_id": str(token)} as init:
                self._model = init.get("model", "")
                return [Started(token)]
            case {"type": "system", "subtype": "api_retry"} as retry:
                return self._retry(retry)
            case {"type": "assistant", "error": str(failure)}:
                self._failure = failure  # Its text comes again in the result.
            case {"type": "assistant", "message": dict(message)} as whole:
                self._mark = whole.get("uuid", "")
                return self._assistant(message)
            case {"type": "user", "message": {"content": list(blocks)}}:
                return [
                    finished(self._tools.pop(block["tool_use_id"]), block)
                    for block in blocks
                    if block.get("tool_use_id") in self._tools
                ]
            case {"type": "control_request", "request_id": str(number), "request": dict(request)}:
                return self._request(number, request)
            case {"type": "control_cancel_request", "request_id": str(number)}:
                self._asked.pop(number, None)
                return [Withdrawn(number)]
            case {"type": "result"} as result:
                return [self._result(result)]
        return []

    def _stream(self, event: Json) -> list[Event]:
        match event:
            case {"delta": {"type": "text_delta", "text": str(text)}}:
                self._streamed.add(self._message)
                return [Text(text, f"{self._message}:{event.get('index')}")]
            case {"type": "message_start", "message": {"id": str(message)}}:
                self._message = message
            case {"type": "message_delta", "usage": dict(usage)} if usage.get("input_tokens"):
                self._context_tokens = _input_tokens(usage) + (usage.get("output_tokens") or 0)
        return []

    def _assistant(self, message: Json) -> list[Event]:
        if tokens := _input_tokens(usage := message.get("usage") or {}):
            self._context_tokens = tokens + (usage.get("output_tokens") or 0)
        events: list[Event] = []
        for block in message.get("content", ()):
            match block:
                case {"type": "text", "text": str(text)} if message.get("id") not in self._streamed:
                    events.append(Text(text, self._mark))
                case {"type": "tool_use", "id": str(number), "name": str(name)}:
                    self._tools[number] = started(number, name, block.get("input") or {})
                    events.append(self._tools[number])
        return events

    def _request(self, number: str, request: Json) -> list[Event]:
        match request:
            case {"tool_name": "AskUserQuestion" | "ExitPlanMode"}:
                self._respond(number, {"behavior": "deny", "message": _IN_PLAIN_TEXT})
            case {"subtype": "can_use_tool", "input": dict(arguments)}:
                self._asked[number] = arguments
                return [Gate(number)]
            case _:
                refusal = {"subtype": "error", "request_id": number, "error": "not supported"}
                self.write({"type": "control_response", "response": refusal})
        return []

    def _retry(self, retry: Json) -> list[Event]:
        if retry.get("error") == "authentication_failed":  # It would try ten times.
            self._failure = "authentication_failed"
            self.encode(Interrupt())
        title = f"model API: {retry.get('error')}, attempt {retry.get('attempt')}"
        return [Action("retry", "warning", title, "updated")]

    def _result(self, result: Json) -> Completed:
        usage = result.get("usage") or {}
        window = (result.get("modelUsage") or {}).get(self._model, {}).get("contextWindow")
        used = Usage(
            input_tokens=_input_tokens(usage),
            output_tokens=usage.get("output_tokens") or 0,
            context=self._context_tokens / window if window and self._context_tokens else None,
        )
        text = result.get("result") or "\n".join(result.get("errors") or ())
        failure, self._failure = self._failure, ""
        self._streamed.clear()
        self._tools.clear()
        if not result.get("is_error"):
            return Completed(ok=True, answer=text, usage=used, mark=self._mark)
        if failure == "authentication_failed":
            return Completed(ok=False, cause="login", usage=used)
        if "No conversation found" in text:
            return Completed(ok=False, error=text, cause="session")
        return Completed(ok=False, error=text, usage=used, mark=self._mark)

    def _control(self, request: Json) -> None:
        self._requests += 1
        number = str(self._requests)
        self.write({"type": "control_request", "request_id": number, "request": request})

    def _respond(self, number: str, response: Json) -> None:
        success = {"subtype": "success", "request_id": number, "response": response}
        self.write({"type": "control_response", "response": success})


def _input_tokens(usage: Json) -> int:
    return sum(usage.get(field) or 0 for field in _INPUT_FIELDS)
