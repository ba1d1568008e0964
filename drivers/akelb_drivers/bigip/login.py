"""One unit's credentials: a single token, reused, renewed in time and revoked at the end."""

from __future__ import annotations

import base64
import contextlib
import re
import threading

import structlog

from akelb.config import BigIPConfig
from akelb.errors import AccessDenied, AkelbError, ConfigError, Unavailable
from akelb_drivers.bigip.connection import Environment, Reply, Transport

log = structlog.get_logger()

Headers = dict[str, str]

TOKEN_HEADER = "X-F5-Auth-Token"
USUAL_LIFE, TOKEN_LIVES = 1200, range(1, 36_001)  # seconds
RENEW_AT = 0.8  # of a token's life
BASIC_SPELL = 300.0  # how long to do without a token while the account has too many
WRONG_PASSWORD_PAUSE = 3600.0  # devices lock an account after a few failures


def is_stray(reply: Reply) -> bool:
    """A busy device sometimes loses good credentials on their way in."""
    return reply.status == 401 and "no user authentication header" in reply.message


class Login:
    def __init__(self, url: str, config: BigIPConfig, transport: Transport, env: Environment) -> None:
        self._url = url
        self._config = config
        self._transport = transport
        self._clock = env.clock
        self._lock = threading.Lock()
        self._headers: Headers = {}
        self._good_until = 0.0
        self._refused: tuple[str, float, str] | None = None  # the password, until when, and why

    def headers(self) -> Headers:
        with self._lock:
            if self._clock() >= self._good_until:
                old, (self._headers, life) = self._headers, self._log_in()
                self._good_until = self._clock() + life
                self._revoke(old)
            return self._headers

    def refused(self, headers: Headers) -> None:
        """The device no longer takes these. Another thread may have replaced them already."""
        with self._lock:
            if headers is self._headers:
                self._headers, self._good_until = {}, 0.0

    def log_out(self) -> None:
        with self._lock:
            old, self._headers, self._good_until = self._headers, {}, 0.0
            self._revoke(old)

    def _log_in(self) -> tuple[Headers, float]:
        config = self._config
        try:
            password = config.read_password()
        except ConfigError as error:
            raise AccessDenied(str(error)) from None
        if self._refused and self._refused[0] == password and self._clock() < self._refused[1]:
            raise AccessDenied(self._refused[2])
        body = {"username": config.username, "password": password, "loginProviderName": config.login_provider}
        reply = self._transport.send(self._url, "POST", "/mgmt/shared/authn/login", body)

        if "maximum active login tokens" in reply.message:
            # Killed processes leave their tokens behind. Basic authentication needs none.
            log.warning("token_cap_reached", url=self._url, username=config.username)
            secret = base64.b64encode(f"{config.username}:{password}".encode()).decode()
            return {"Authorization": f"Basic {secret}"}, BASIC_SPELL
        message = reply.without(password).message
        if reply.status == 401 and not is_stray(reply):
            why = (
                f"{self._url} refused the login of {config.username!r} ({message.rstrip('.')}): "
                "check bigip.username, bigip.password_file and bigip.login_provider"
            )
            self._refused = (password, self._clock() + WRONG_PASSWORD_PAUSE, why)
            raise AccessDenied(why)
        if reply.status != 200:
            raise Unavailable(f"{self._url} answered the login with {reply.status}: {message}")
        match reply.body:
            case {"token": {"token": str(token), **rest}} if re.fullmatch(r"[\w-]+", token, re.ASCII):
                told = rest.get("timeout")
                life = told if isinstance(told, int) and told in TOKEN_LIVES else USUAL_LIFE
                return {TOKEN_HEADER: token}, life * RENEW_AT
        raise Unavailable(f"{self._url} answered the login without a token: is it a BIG-IP?")

    def _revoke(self, headers: Headers) -> None:
        if token := headers.get(TOKEN_HEADER):
            with contextlib.suppress(AkelbError):  # it expires by itself
                self._transport.send(self._url, "DELETE", f"/mgmt/shared/authz/tokens/{token}", None, headers)
