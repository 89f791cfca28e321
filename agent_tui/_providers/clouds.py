"""Azure, Bedrock and Vertex: where each serves a model, going by the variables that their own tools read."""

import os
import re
from contextlib import suppress
from urllib.parse import urlsplit

from agent_tui._protocol.errors import UsageError
from agent_tui._providers.credentials import AwsCredentials, AzureCredentials, Credentials, GoogleCredentials

CLOUDS = ("azure", "bedrock", "vertex")
_BELOW_THE_ROOT = re.compile(r"/(openai|anthropic)(/v1.*|/deployments/.*|/responses)?$|/v1$|/publishers/.*")


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def default_address(cloud: str) -> str:
    if cloud == "bedrock":
        return f"https://bedrock-mantle.{_aws_region()}.api.aws"
    if cloud == "vertex":
        location = _google_location()
        if location in ("us", "eu"):
            return f"https://aiplatform.{location}.rep.googleapis.com"
        return f"https://{location}-aiplatform.googleapis.com".replace("//global-", "//")
    if address := _variable("AZURE_OPENAI_ENDPOINT", "ANTHROPIC_FOUNDRY_BASE_URL"):
        return address
    if resource := _variable("ANTHROPIC_FOUNDRY_RESOURCE"):
        return f"https://{resource}.services.ai.azure.com"
    raise UsageError("Azure needs your resource's address. Set AZURE_OPENAI_ENDPOINT, or add --base-url URL.")


def root_path(cloud: str, path: str) -> str:
    """The part of a pasted address's path that all of the cloud's models share."""
    path = _BELOW_THE_ROOT.sub("", path)
    if cloud != "vertex" or "/projects/" in path:
        return path
    project = _variable("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID") or "-"
    return f"{path}/v1/projects/{project}/locations/{_google_location()}"


def route(cloud: str, wire: str) -> str:
    """The path, below the root, at which a wire format is served."""
    if cloud == "vertex":
        return "/publishers/anthropic" if wire == "anthropic" else "/publishers/google"
    return "/anthropic" if wire == "anthropic" else "/openai/v1"


def cloud_credentials(cloud: str, url: str) -> Credentials:
    if cloud == "bedrock":
        named = re.search(r"bedrock-mantle\.([a-z0-9-]+)\.", urlsplit(url).netloc)
        return AwsCredentials(named[1] if named else _aws_region())
    return AzureCredentials() if cloud == "azure" else GoogleCredentials()


def _google_location() -> str:
    return _variable("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION") or "global"


def _aws_region() -> str:
    if region := _variable("AWS_REGION", "AWS_DEFAULT_REGION"):
        return region
    with suppress(ImportError):
        from botocore.exceptions import BotoCoreError  # type: ignore[import-untyped]
        from botocore.session import Session  # type: ignore[import-untyped]

        try:
            region = str(Session().get_config_variable("region") or "")
        except BotoCoreError as error:
            raise UsageError(f"The AWS profile cannot be read: {error}") from error
    if not region:
        raise UsageError("Bedrock needs a region. Set AWS_REGION.")
    return region
