"""Queued writes, applied in order at the commit, all or nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field

from .auth import User
from .errors import ApiError, bad_method, no_such_uri, syntax
from .fields import FLAG, number
from .quirks import Quirks
from .wire import Json, Request, link

Apply = Callable[[User, list[Request], bool], None]


@dataclass
class Transaction:
    id: int
    user: User
    touched: float
    timeout: int = 120
    state: str = "STARTED"
    validate_only: bool = False
    failure: str = ""
    queued: int = 0
    commands: dict[int, Request] = field(default_factory=dict)

    def render(self) -> Json:
        return {
            "transId": self.id,
            "state": self.state,
            "timeoutSeconds": self.timeout,
            "asyncExecution": False,
            "validateOnly": self.validate_only,
            "executionTimeout": 300,
            "executionTime": 0,
            "failureReason": self.failure,
            "kind": "tm:transactionstate",
            "selfLink": link(f"transaction/{self.id}"),
        }

    def render_command(self, command: int, order: int) -> Json:
        request = self.commands[command]
        return {
            "method": request.method,
            "uri": f"https://localhost{request.path}",
            "body": request.body or {},
            "evalOrder": order,
            "commandId": command,
            "kind": "tm:transaction:commandsstate",
            "selfLink": link(f"transaction/{self.id}/commands/{command}"),
        }

    def require_open(self) -> None:
        if self.state != "STARTED":
            raise ApiError(400, f"Transaction {self.id} is {self.state} and cannot be changed.", 2)


class Transactions:
    def __init__(self, clock: Callable[[], float], quirks: Quirks, apply: Apply) -> None:
        self.known: dict[str, Transaction] = {}
        self._clock = clock
        self._quirks = quirks
        self._apply = apply
        self._last_id = 10**15

    def queue(self, user: User, request: Request) -> Json:
        transaction = self._find(user, request.transaction or "")
        transaction.require_open()
        transaction.touched = self._clock()
        transaction.queued += 1
        transaction.commands[transaction.queued] = request
        return transaction.render_command(transaction.queued, len(transaction.commands))

    def serve(self, user: User, request: Request) -> Json | None:
        match request.method, request.path.split("/")[4:]:
            case "POST", []:
                return self._begin(user, request.body or {}).render()
            case "GET", []:
                items = [t.render() for t in self.known.values() if self._is_visible(t, user)]
                return {
                    "kind": "tm:transactioncollectionstate",
                    "selfLink": link("transaction"),
                    "items": items,
                }
            case "GET", [name]:
                return self._poll(self._find(user, name))
            case "PATCH" | "PUT", [name]:
                return self._change(self._find(user, name), request.body or {})
            case "DELETE", [name]:
                del self.known[str(self._find(user, name).id)]
                return None
            case _, [name, "commands", *rest]:
                return _serve_commands(self._find(user, name), request, "/".join(rest))
        raise no_such_uri(request.path)

    def _begin(self, user: User, body: Json) -> Transaction:
        while self.known and self._has_expired(oldest := next(iter(self.known.values()))):
            del self.known[str(oldest.id)]
        timeout = number(0, 1).check("timeoutSeconds", body.get("timeoutSeconds", 120))
        self._last_id = max(self._last_id + 1, int(self._clock() * 1e6))
        transaction = self.known[str(self._last_id)] = Transaction(
            self._last_id, user, self._clock(), timeout
        )
        return transaction

    def _has_expired(self, transaction: Transaction) -> bool:
        return self._clock() >= transaction.touched + transaction.timeout

    def _is_visible(self, transaction: Transaction, user: User) -> bool:
        return transaction.user.name == user.name and not self._has_expired(transaction)

    def _find(self, user: User, name: str) -> Transaction:
        transaction = self.known.get(name)
        if transaction is None or not self._is_visible(transaction, user):
            raise ApiError(404, f"Transaction {name} not found.", 2)
        return transaction

    def _change(self, transaction: Transaction, body: Json) -> Json:
        transaction.require_open()
        if body.get("state") != "VALIDATING":
            raise syntax('a transaction is committed with "state": "VALIDATING"')
        if not transaction.commands:
            raise ApiError(400, "there is no command to commit in the transaction", 2)
        transaction.validate_only = FLAG.check("validateOnly", body.get("validateOnly", False))
        transaction.state, transaction.touched = "VALIDATING", self._clock()
        if not self._quirks.async_commit:
            error = self._run(transaction)
            if error and not self._quirks.failed_commit_answers_200:
                raise ApiError(error.status, f"transaction failed:{error.message}", 2)
        return transaction.render()

    def _poll(self, transaction: Transaction) -> Json:
        if transaction.state == "VALIDATING":
            self._run(transaction)
        return transaction.render()

    def _run(self, transaction: Transaction) -> ApiError | None:
        try:
            self._apply(transaction.user, list(transaction.commands.values()), transaction.validate_only)
        except ApiError as error:
            transaction.state, transaction.failure = "FAILED", error.message
            return error
        transaction.state = "COMPLETED"
        return None


def _serve_commands(transaction: Transaction, request: Request, name: str) -> Json | None:
    order = list(transaction.commands)
    if not name and request.method == "GET":
        return {
            "kind": "tm:transaction:commandscollectionstate",
            "selfLink": link(f"transaction/{transaction.id}/commands"),
            "items": [transaction.render_command(command, n) for n, command in enumerate(order, 1)],
        }
    if name not in map(str, order):
        raise ApiError(400, f"Found invalid command id {name}", 2)
    command = int(name)
    if request.method == "DELETE":
        transaction.require_open()
        del transaction.commands[command]
        return None
    if request.method == "PATCH":
        transaction.require_open()
        place = number(1, 1, len(order)).check("evalOrder", (request.body or {}).get("evalOrder"))
        order.remove(command)
        order.insert(place - 1, command)
        transaction.commands = {each: transaction.commands[each] for each in order}
    elif request.method != "GET":
        raise bad_method(request.method)
    return transaction.render_command(command, order.index(command) + 1)
