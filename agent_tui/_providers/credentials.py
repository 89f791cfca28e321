"""Credentials that are fetched and that expire: from the user's command, or through a cloud's own library."""

import asyncio
import hashlib
import logging
import os
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ClassVar

import httpx

from agent_tui._protocol.errors import ProviderError, describe
from agent_tui._protocol.text import one_line
from agent_tui._store.redact import Redactor
from agent_tui._system.process import Collected, Process

KEY_SECONDS = 300
"""How long the key that a command printed is used."""
COMMAND_SECONDS = 60
_LONGEST_KEY = 16_384
UNKNOWN_PROJECT = "/projects/-/"
"""In a Vertex address: the project is the one that the credentials name."""


class Credentials(ABC):
    """A source of credentials for one server. `secrets` holds all that it has given, and `watchers` hear of each."""

    def __init__(self) -> None:
        self.secrets: set[str] = set()
        self.watchers: list[Callable[[Iterable[str]], None]] = []
        self._fetching = asyncio.Lock()

    @abstractmethod
    async def sign(self, request: httpx.Request, key_header: str) -> None:
        """Put the credential on a request. `key_header` is where this server takes a plain key."""

    @abstractmethod
    def expire(self) -> None:
        """Forget the credential, which the server has refused."""

    def _note(self, secrets: Iterable[str]) -> None:
        if new := set(secrets) - self.secrets:
            self.secrets |= new
            for watcher in self.watchers:
                watcher(new)


def could_be_key(text: str) -> bool:
    """Whether a text has only characters that a key can have."""
    return text.isascii() and text.isprintable() and " " not in text


def put_key(request: httpx.Request, header: str, key: str) -> None:
    """Add a key, unless the user's own headers have filled its place."""
    request.headers.setdefault(header, f"Bearer {key}" if header == "authorization" else key)


class KeyCommand(Credentials):
    """The key that `api_key_command` prints."""

    def __init__(self, command: str) -> None:
        super().__init__()
        self._command = command
        self._key = ""
        self._good_until = 0.0

    async def sign(self, request: httpx.Request, key_header: str) -> None:
        put_key(request, key_header, await self.key())

    def expire(self) -> None:
        self._good_until = 0

    async def key(self) -> str:
        async with self._fetching:
            if time.time() >= self._good_until:  # a key ages while the machine sleeps, which a monotonic clock misses
                self._key = await self._run()
                self._good_until = time.time() + KEY_SECONDS
                self._note([self._key])
            return self._key

    async def _run(self) -> str:
        errors = Collected(most=2000)
        folder = Path.home() if Path.home().is_dir() else Path("/")
        with tempfile.TemporaryFile() as output:
            process = Process(["/bin/sh", "-c", self._command], folder, os.environ, errors, stdout=output)
            status = await process.status_within(COMMAND_SECONDS)
            output.seek(0)
            key = output.read(_LONGEST_KEY).decode("utf-8-sig", errors="replace").strip().strip("\"'")
        if status is None:
            problem = f"did not finish in {COMMAND_SECONDS} s"
        elif status != 0:
            problem = f"ended with status {status}"
        elif not key:
            problem = "printed nothing"
        elif not could_be_key(key):
            problem = "printed more than a key"
        else:
            return key
        said = Redactor([*self.secrets, *key.split()]).output(errors.tail.decode(errors="replace")).strip()
        raise ProviderError(": ".join(filter(None, [f"api_key_command {problem}", one_line(said, 300)])) + ".", "auth")


class CloudCredentials(Credentials):
    """Credentials that a cloud's library finds and renews. It is loaded, and does its blocking work, in a thread."""

    EXTRA: ClassVar[str]
    LIBRARY: ClassVar[str]
    ADVICE: ClassVar[str]

    def __init__(self) -> None:
        super().__init__()
        self._source: Any = None

    @abstractmethod
    def _sign(self, request: httpx.Request) -> list[str]:
        """Sign a request, and return the secrets that were used."""

    async def sign(self, request: httpx.Request, key_header: str) -> None:
        try:
            async with self._fetching:
                self._note(await asyncio.to_thread(self._sign, request))
        except ImportError as error:
            fix = f"In the clone: pip install '.[{self.EXTRA}]'. Or give a key, or api_key_command."
            raise ProviderError(f"Signing in takes {self.LIBRARY}, which is not installed. {fix}", "auth") from error
        except Exception as error:  # each library fails in its own ways
            said = one_line(describe(error), 300).rstrip(".")
            raise ProviderError(f"{self.LIBRARY} could not sign in ({said}). {self.ADVICE}", "auth") from error

    def expire(self) -> None:
        self._source = None


class AzureCredentials(CloudCredentials):
    """An Entra token."""

    EXTRA = "azure"
    LIBRARY = "azure-identity"
    ADVICE = "Run `az login`, or set AZURE_OPENAI_API_KEY."

    def _sign(self, request: httpx.Request) -> list[str]:
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        if self._source is None:
            # With no handler, its warnings would be printed over the screen.
            logging.getLogger("azure").addHandler(logging.NullHandler())
            service = "ai" if request.url.host.endswith(".ai.azure.com") else "cognitiveservices"
            self._source = get_bearer_token_provider(DefaultAzureCredential(), f"https://{service}.azure.com/.default")
        token = self._source()
        put_key(request, "authorization", token)
        return [token]


class AwsCredentials(CloudCredentials):
    """A signature made with the keys of an AWS profile or role."""

    EXTRA = "bedrock"
    LIBRARY = "botocore"
    ADVICE = "Run `aws sso login`, or set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK."

    def __init__(self, region: str) -> None:
        super().__init__()
        self._region = region

    def _sign(self, request: httpx.Request) -> list[str]:
        from botocore.auth import SigV4Auth  # type: ignore[import-untyped]
        from botocore.awsrequest import AWSRequest  # type: ignore[import-untyped]
        from botocore.session import Session  # type: ignore[import-untyped]

        self._source = self._source or Session().get_credentials()
        if self._source is None:
            raise LookupError("no credentials were found")
        keys = self._source.get_frozen_credentials()
        digest = {"x-amz-content-sha256": hashlib.sha256(request.content).hexdigest()}
        signed = AWSRequest(method=request.method, url=str(request.url), data=request.content, headers=digest)
        SigV4Auth(keys, "bedrock-mantle", self._region).add_auth(signed)
        request.headers.update(dict(signed.headers.items()))
        return list(filter(None, [keys.secret_key, keys.token]))


class GoogleCredentials(CloudCredentials):
    """A token from Google's application default credentials."""

    EXTRA = "vertex"
    LIBRARY = "google-auth"
    ADVICE = "Run `gcloud auth application-default login`, and set GOOGLE_CLOUD_PROJECT."

    def _sign(self, request: httpx.Request) -> list[str]:
        import google.auth
        from google.auth.transport.requests import Request

        self._source = self._source or google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
        credentials, project = self._source
        if UNKNOWN_PROJECT in request.url.path:
            project = project or credentials.quota_project_id
            if not project:
                raise LookupError("the credentials name no project")
            request.url = httpx.URL(str(request.url).replace(UNKNOWN_PROJECT, f"/projects/{project}/"))
        if not credentials.valid:
            credentials.refresh(Request())
        credentials.apply(request.headers)
        return [credentials.token]
