"""`touchstone.toml`, version 2, after its layers are merged."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from touchstone.config.logins import CLAUDE_LOGIN_VARIABLE
from touchstone.config.values import (
    AbsolutePath,
    Argv,
    BranchName,
    Digest,
    EndpointUrl,
    InsidePath,
    Label,
    LoopName,
    MergeWindow,
    PoolName,
    ScheduleText,
    SecretReference,
    ServerUrl,
    Slug,
    Text,
    TimeZoneName,
    VariableName,
    VersionNumber,
)

Positive = Annotated[int, Field(gt=0)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
PackageManager = Literal["npm", "pnpm", "yarn", "bun", "uv", "poetry", "pdm", "pip", "cargo", "go", "dotnet"]
VENDOR_KEY_VARIABLES = {"claude": "ANTHROPIC_API_KEY", "codex": "OPENAI_API_KEY"}


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, use_attribute_docstrings=True)


class ProjectSettings(Table):
    path: Text = "."
    """The repository's checkout, relative to this file."""


class ForgeSettings(Table):
    provider: Literal["github", "gitea", "local"] = "github"
    """Where pull requests open. With `local`, `origin` is a bare repository that records them."""
    slug: Slug | None = None
    """The repository, as `owner/name`. Required unless the provider is `local`."""
    url: ServerUrl | None = None
    """The server, for GitHub Enterprise and Gitea."""
    default_branch: BranchName | None = None
    """The branch to audit and open pull requests against. Unset, it is the forge's default branch."""
    escalation_label: Label = "touchstone:needs-review"
    """The label on drafts."""
    required_workflows: list[Text] = []
    """Workflows or status checks whose latest run on the default branch must have succeeded."""
    reap_after_hours: Positive = 6
    """Reserved: accepted, and not yet used."""


class Prices(Table):
    input: Dollars
    """US dollars for a million input tokens."""
    cached: Dollars | None = None
    """US dollars for a million input tokens read from the cache. Unset, it is `input`."""
    output: Dollars
    """US dollars for a million output tokens."""


class Budget(Table):
    audit: Dollars = 20.0
    """The most that one audit may cost, in US dollars, where the price is known."""
    review: Dollars = 4.0
    """The most that one review may cost, in US dollars, where the price is known."""
    audit_tokens: Positive = 20_000_000
    """The most tokens that one audit may use, cached ones included."""
    review_tokens: Positive = 4_000_000
    """The most tokens that one review may use, cached ones included."""
    prices: Prices | None = None


class EngineSettings(Table):
    name: Literal["codex", "claude", "command"] = "codex"
    """The agent CLI, or `command` for any program."""
    model: Text | None = None
    """The model. Unset, the CLI chooses."""
    audit_effort: Text = "high"
    """The reasoning effort of an audit."""
    review_effort: Text = "high"
    """The reasoning effort of a review."""
    timeout_seconds: Positive = 2700
    """The longest that one audit or review may take."""
    extra_args: list[Text] = []
    """More arguments for the agent CLI."""
    sandbox: Text = "workspace-write"
    """Codex's own sandbox. It is used only when Touchstone's is off."""
    budget: Budget = Budget()
    auth: Literal["api-key", "subscription"] = "api-key"
    """`subscription` uses the CLI's own login. Only the repository's own file may say so, on a host."""
    base_url: EndpointUrl | None = None
    """A self-hosted or third-party endpoint: https, or http on loopback."""
    wire_api: Literal["responses", "chat"] = "responses"
    """Codex supports only `responses`."""
    api_key_env: VariableName | None = None
    """The variable that holds the key. Unset, it is the vendor's."""
    api_key_ref: SecretReference | None = None
    """Where your secret store keeps the key, as `op://...`. Touchstone never resolves it."""
    argv: Argv | None = None
    """For `command`: the program that makes the change. It gets the prompt on standard input."""
    review_argv: Argv | None = None
    """For `command`: the program that reviews it. Without one, every pull request is a draft."""

    @property
    def key_variable(self) -> str | None:
        if self.auth == "subscription":
            return CLAUDE_LOGIN_VARIABLE if self.name == "claude" else None
        return None if self.name == "command" else self.api_key_env or VENDOR_KEY_VARIABLES[self.name]


class EnginePool(EngineSettings):
    """The default engine. Any subtable but `budget` is a named engine, which inherits nothing."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[PoolName, EngineSettings] = Field(init=False)

    @property
    def members(self) -> dict[str, EngineSettings]:
        return {"default": self, **self.__pydantic_extra__}


class SandboxSettings(Table):
    mode: Literal["auto", "none"] = "auto"
    """`none` runs agents and gates unconfined. Only the repository's own file may say so."""
    readable_paths: list[Text] = []
    """More folders that agents and gates may read on a host, such as a toolchain's."""


class SshSettings(Table):
    host: Text
    workdir: AbsolutePath
    state_dir: AbsolutePath
    identity_file: Text | None = None
    connect_timeout: Positive = 15
    env: dict[str, str] = {}


class ExecutionSettings(Table):
    target: Literal["local", "ssh"] = "local"
    """Reserved: a run refuses `ssh`."""
    ssh: SshSettings | None = None


class GitSettings(Table):
    author: Literal["bot", "operator"] = "bot"
    """Whom commits name as their author. The other becomes a co-author."""
    author_name: Text | None = None
    """The bot's name. Set it together with `author_email`."""
    author_email: Text | None = None
    """The bot's address."""
    operator_name: Text | None = None
    """The operator's name. Set it together with `operator_email`."""
    operator_email: Text | None = None
    """The operator's address."""


class HarnessSettings(Table):
    mode: Literal["embedded", "external"] | None = None
    """Whether the agents' rules are in this repository or another."""
    entrypoint: InsidePath | None = None
    """The file that the rules start from."""
    source: Slug | None = None
    """For `external`: the repository that holds them."""
    ref: Text | None = None
    """For `external`: the git ref to read."""


class ActionsSettings(Table):
    """Reserved: accepted, and not yet used."""

    visibility: Literal["public", "private"] = "public"
    wake_minutes: Literal[5, 10, 15, 20, 30, 60, 120, 180, 240, 360] | None = None
    artifact_retention_days: Annotated[int, Field(ge=1, le=90)] = 90
    node_version: VersionNumber = "24"
    action_sha: Text | None = None
    approval_environment: Text | None = None
    auto_merge: bool = False


class Attachment(Table):
    heading: Text
    """The heading of its output in the prompt."""
    command: Argv
    """Run without a shell, confined like a gate."""


class LoopSettings(Table):
    brief: Text
    """`builtin:<name>`, or the path of a Markdown file."""
    label: Label | None = None
    """The label on its pull requests. Unset, it is `touchstone:<loop>`."""
    schedule: ScheduleText | None = None
    """`hourly`, `hourly@MM`, `daily@HH:MM` or `weekly@DAY,HH:MM`. Unset, it runs only by hand."""
    priority: Positive = 100
    """Among due loops, the lowest goes first."""
    engine: Text = "default"
    """A named engine."""
    model: Text | None = None
    """Replaces that engine's model."""
    targets: list[Text] = []
    """The targets that it works on. Empty means all."""
    protected_paths: list[Text] = []
    """Touching one makes the change high risk: a glob, `folder/` or a file."""
    confine_to: list[Text] = []
    """Writing outside these makes the change high risk."""
    require_change_under: list[Text] = []
    """A change with no file under these is dropped."""
    context: dict[str, str] = {}
    """Values for the brief's `$placeholders`."""
    attachment: list[Attachment] = []
    drafts_hold_slot: bool = False
    """Whether one open draft stops the loop, as one ready pull request does."""
    max_open_drafts: Positive = 3
    """The loop stops while this many of its drafts are open."""
    auto_merge: bool = False
    """Reserved, with the four keys below: a run refuses `true`."""
    auto_merge_strategy: Literal["squash", "merge", "rebase"] = "squash"
    auto_merge_delete_branch: bool = True
    auto_merge_window: list[MergeWindow] = []
    auto_merge_max_files: Annotated[int, Field(ge=0)] = 0


class Gate(Table):
    argv: Argv
    """The command. An entry with the same `argv` in a stronger layer changes this one."""
    enabled: bool = False
    """Whether it runs."""
    timeout_seconds: Positive = 300
    """The longest that it may take."""
    capability: Text = "source-read"
    """What it does, such as `application-test`."""
    cwd: InsidePath = "."
    """Its folder, relative to the target."""
    network: bool = False
    """Whether it may reach the network."""
    preparation: Literal["none", "locked-install"] = "none"
    """`locked-install` installs the target's locked dependencies first, without their hooks."""
    shell: bool = False
    """Declares that `argv` starts a shell. It needs `risk_acknowledged`."""
    risk_acknowledged: bool = False
    """Accepts the risk of a shell gate."""
    allow_scripts: bool = False
    """Lets a JavaScript install run its packages' scripts."""
    allow_build_hooks: bool = False
    """Lets a Python install build packages from source."""


class Evidence(Table):
    model_config = ConfigDict(extra="allow")


class Target(Table):
    path: InsidePath
    """Its folder in the repository."""
    profiles: list[Text] = []
    """Its stack profiles."""
    dependencies: list[Text] = []
    """The ids of the targets that it depends on."""
    package_managers: list[PackageManager] = []
    """Its package managers, one for each ecosystem."""
    audit_context: list[str] | str = []
    """What an audit should know about its stack."""
    protected_paths: list[str] = []
    """Protected paths, relative to the target."""
    source_paths: list[str] = []
    """Where its source is, relative to the target."""
    naming: str = ""
    """Its naming conventions."""
    evidence: list[Evidence] = []
    """Why detection chose its profiles."""
    validation: list[Gate] = []


class Metadata(Table):
    """Written by detection."""

    package_version: Text
    source_digest: Digest
    profile_versions: dict[str, str] = {}
    package_managers: list[Text] = []


class Settings(Table):
    version: Literal[2]
    """The format's version."""
    generated: InsidePath | None = None
    """The generated layer."""
    extends: InsidePath | None = None
    """The fleet's fragment."""
    timezone: TimeZoneName = "UTC"
    """The IANA time zone of the schedules."""
    state_dir: Text | None = None
    """The state folder. Unset, it is under `$XDG_STATE_HOME/touchstone`."""
    project: ProjectSettings = ProjectSettings()
    forge: ForgeSettings = ForgeSettings()
    engine: EnginePool = EnginePool()
    sandbox: SandboxSettings = SandboxSettings()
    execution: ExecutionSettings = ExecutionSettings()
    git: GitSettings = GitSettings()
    harness: HarnessSettings = HarnessSettings()
    actions: ActionsSettings = ActionsSettings()
    loop: dict[LoopName, LoopSettings] = {}
    target: dict[Text, Target] = {}
    metadata: Metadata | None = None

    def label_of(self, loop: str) -> str:
        return self.loop[loop].label or f"touchstone:{loop}"

    def engine_of(self, loop: str) -> EngineSettings:
        settings = self.loop[loop]
        engine = self.engine.members[settings.engine]
        return engine.model_copy(update={"model": settings.model}) if settings.model else engine
