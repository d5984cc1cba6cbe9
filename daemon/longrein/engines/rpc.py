"""JSON-RPC over lines, as Codex and the Agent Client Protocol speak it."""

from abc import abstractmethod
from collections.abc import Callable

from longrein.api.engine import Setup
from longrein.engines.turns import TurnCodec
from longrein.engines.wire import Json, table

Then = Callable[[Json], None]
_NO_SUCH_METHOD = {"code": -32601, "message": "not supported"}


def _ignore(_: Json) -> None:
    pass


class RpcCodec(TurnCodec):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.calls: dict[str, tuple[Then, Then]] = {}

    @abstractmethod
    def notified(self, method: str, params: Json) -> None: ...

    @abstractmethod
    def requested(self, number: str, method: str, params: Json, reply: Then) -> bool:
        """Whether the request is a known one, which `reply` answers now or later."""

    def call(self, method: str, params: Json, then: Then = _ignore, failed: Then = _ignore) -> None:
        number = self.serial()
        self.calls[number] = (then, failed)
        self._send(id=int(number), method=method, params=params)

    def notify(self, method: str, params: Json) -> None:
        self._send(method=method, params=params)

    def read(self, message: Json) -> None:
        params = table(message, "params")
        match message:
            case {"method": str(method), "id": int() | str() as number}:
                reply: Then = lambda result: self._send(id=number, result=result)  # noqa: E731
                if not self.requested(str(number), method, params, reply):
                    self._send(id=number, error=_NO_SUCH_METHOD)
            case {"method": str(method)}:
                self.notified(method, params)
            case {"id": int(number)} if str(number) in self.calls:
                then, failed = self.calls.pop(str(number))
                if message.get("error") is None:
                    then(table(message, "result"))
                else:
                    failed(table(message, "error"))

    def _send(self, **message: object) -> None:
        self.write({"jsonrpc": "2.0", **message})
