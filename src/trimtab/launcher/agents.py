"""How each coding agent is pointed at the proxy, by its arguments and environment alone.

Every call still ends at the provider that the user chose. Where that cannot be known, the agent is left as it is or
the start is refused, since a wrong guess would send a key to another provider.
"""

import json
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trimtab.errors import ConfigError
from trimtab.wire.base import field
from trimtab.wire.http import SESSION_HEADER

_SCRIPT = Path(__file__).with_name("reroute.mjs")
_ANTHROPIC, _OPENAI = "https://api.anthropic.com", "https://api.openai.com/v1"
_CHATGPT = "https://chatgpt.com/backend-api/codex"
_QWEN_SYSTEM_FOLDERS = ("/etc/qwen-code", "/Library/Application Support/QwenCode", "C:/ProgramData/qwen-code")


@dataclass(frozen=True, slots=True)
class Launch:
    """A set-up changes `arguments` and `environment` in place."""

    arguments: list[str]
    environment: dict[str, str]
    address: str
    token: str
    scratch: Path
    """A private folder that lasts for the run."""

    def route(self, upstream: str, *, with_token: bool = True) -> str:
        """The base URL that leads to this one through the proxy."""
        return f"{self.address}{f'/{self.token}' * with_token}/{upstream.strip().rstrip('/').replace('/', ',')}"

    def redirect(self, *variables: str, default: str) -> None:
        """Of the variables that name one base URL, each overrides those after it, so only the last is ever added."""
        for name in [name for name in variables if self.environment.get(name)] or variables[-1:]:
            self.environment[name] = self.route(self.environment.get(name) or default)

    def folder(self, variable: str, default: str) -> Path:
        return Path(self.environment.get(variable) or Path.home() / default)

    def write(self, settings: object) -> str:
        (path := self.scratch / "settings.json").write_text(json.dumps(settings))
        return str(path)


def _claude(launch: Launch) -> None:
    name, settings = "ANTHROPIC_BASE_URL", _read(launch.folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json")
    # Its settings override the environment, and its arguments override both.
    if gateway := field(settings.get("env"), name):
        launch.arguments[:0] = ["--settings", launch.write({"env": {name: launch.route(gateway)}})]
    else:
        launch.redirect(name, default=_ANTHROPIC)


def _codex(launch: Launch) -> None:
    home = launch.folder("CODEX_HOME", ".codex")
    config = _read(home / "config.toml")
    name = config.get("model_provider", "openai")
    settings: dict[str, object] = {}
    if not (upstream := field(field(config.get("model_providers"), name), "base_url")):
        if name != "openai":
            raise ConfigError(f"Give the provider {name!r} a base_url under model_providers in {home}/config.toml.")
        # The built-in provider takes no header, and other users of this machine could read a token in an argument.
        name, has_key = (
            "trimtab",
            launch.environment.get("CODEX_API_KEY") or _read(home / "auth.json").get("OPENAI_API_KEY"),
        )
        upstream = config.get("openai_base_url") or (_OPENAI if has_key else _CHATGPT)
        launch.arguments[:0] = ["-c", f'model_provider="{name}"']
        settings = {"name": "OpenAI", "requires_openai_auth": True}
    launch.environment["TRIMTAB_RUN_TOKEN"] = launch.token
    settings["base_url"] = launch.route(upstream, with_token=False)
    settings |= {"supports_websockets": False, "env_http_headers.X-Trimtab-Token": "TRIMTAB_RUN_TOKEN"}
    for key, value in settings.items():
        launch.arguments[:0] = ["-c", f"model_providers.{name}.{key}={json.dumps(value)}"]


def _opencode(launch: Launch) -> None:
    name = "OPENCODE_CONFIG_CONTENT"
    config = _parsed(launch.environment.get(name) or "{}", json.loads, name)
    launch.environment[name] = json.dumps({**config, "plugin": [*config.get("plugin", ()), _SCRIPT.as_uri()]})
    launch.environment["TRIMTAB_RUN_URL"] = f"{launch.address}/{launch.token}"


def _pi(launch: Launch) -> None:
    launch.arguments[:0] = ["--extension", str(_SCRIPT)]
    launch.environment["TRIMTAB_RUN_URL"] = f"{launch.address}/{launch.token}"


def _qwen(launch: Launch) -> None:
    if not launch.environment.get("OPENAI_BASE_URL"):
        raise ConfigError("Set OPENAI_BASE_URL to the base URL of the provider that Qwen Code should call.")
    launch.redirect("OPENAI_BASE_URL", default=_OPENAI)
    name = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
    naming_its_session = {
        "model": {"generationConfig": {"customHeaders": {SESSION_HEADER: "${session_id}"}}},
        "outboundCorrelation": {"allowDynamicHeaderValues": True},
    }
    # An administrator's own defaults are not replaced.
    if not (name in launch.environment or any(Path(folder).exists() for folder in _QWEN_SYSTEM_FOLDERS)):
        launch.environment[name] = launch.write(naming_its_session)


def _aider(launch: Launch) -> None:
    launch.redirect("OPENAI_BASE_URL", "OPENAI_API_BASE", default=_OPENAI)
    launch.redirect("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL", default=_ANTHROPIC)
    launch.redirect("DEEPSEEK_API_BASE", default="https://api.deepseek.com/beta")
    launch.redirect("OPENROUTER_API_BASE", default="https://openrouter.ai/api/v1")


AGENTS: dict[str, Callable[[Launch], None]] = {
    "claude": _claude,
    "codex": _codex,
    "opencode": _opencode,
    "pi": _pi,
    "qwen": _qwen,
    "aider": _aider,
}


def _read(path: Path) -> dict[str, Any]:
    loads = tomllib.loads if path.suffix == ".toml" else json.loads
    return _parsed(path.read_text("utf-8-sig", "replace").strip(), loads, path) if path.is_file() else {}


def _parsed(text: str, loads: Callable[[str], Any], origin: object) -> dict[str, Any]:
    try:
        return dict(loads(text)) if text else {}
    except (ValueError, TypeError) as error:
        raise ConfigError(f"Cannot read {origin}: {error}") from None
