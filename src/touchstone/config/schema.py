"""`touchstone.toml`, version 2, after its layers are merged."""

import re
from functools import cache
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from touchstone.config.files import LEAD_BRIEF
from touchstone.config.locks import LockSettings, LoopLock
from touchstone.config.values import (
    AbsolutePath,
    Argv,
    BranchName,
    CommitId,
    Digest,
    EndpointUrl,
    EnvironmentName,
    InsidePath,
    Keyword,
    Label,
    LoopName,
    MergeWindow,
    NpmScope,
    PoolName,
    RegistryName,
    RegistryUser,
    RemoteProgram,
    ScheduleText,
    SecretReference,
    ServerUrl,
    ShellName,
    Slug,
    SshHost,
    TimeZoneName,
    VariableName,
    VersionNumber,
)
from touchstone.core.autonomy.levels import Level, lowest
from touchstone.core.catalog import (
    APIS,
    DEFAULT_ENGINE,
    DEFAULT_FORGE,
    ENGINES,
    FORGES,
    LINTERS,
    PACKAGE_MANAGERS,
    TEST_SERVICES,
    EngineSpec,
    ForgeSpec,
)
from touchstone.core.conventions.branches import DEFAULT_PREFIX
from touchstone.core.conventions.subjects import checked_template
from touchstone.core.identity import SIGNING_KEY_VARIABLE
from touchstone.core.limits import DISK_MIB
from touchstone.core.tables import Positive, Table, Text, shaped

Count = Annotated[int, Field(ge=0)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
BranchPrefix = Annotated[
    str,
    shaped(
        r"(?a)(?=.{1,100}$)(?!refs/|.*\.\.|.*\.lock/)\w[\w.-]*(?:/\w[\w.-]*)*/?",
        'write the start of a branch\'s name in up to 100 letters, digits, "-", "_", "." and "/", such as "fix/"',
    ),
]
SubjectTemplate = Annotated[str, AfterValidator(checked_template)]
Login = Annotated[
    str, shaped(r"@?\w[\w./\[\]-]{0,254}", 'write one account, such as "octocat", or a team as "acme/core"')
]


class ProjectSettings(Table):
    path: Text = "."
    """The repository's checkout, relative to this file."""


class ForgeSettings(Table):
    provider: Literal[*FORGES] = DEFAULT_FORGE.name  # type: ignore[valid-type]
    """Where pull requests open. With `local`, `origin` is a bare repository that records them."""
    slug: Slug | None = None
    """The repository, as `owner/name`. Required unless the provider is `local`."""
    url: ServerUrl | None = None
    """The server's address, for Gitea, GitHub Enterprise and GitLab Self-Managed."""
    default_branch: BranchName | None = None
    """The branch to audit and open pull requests against. Unset, it is the forge's default branch."""
    escalation_label: Label = "touchstone:needs-review"
    """The label on drafts."""
    labels: list[Label] = []
    """More labels for every pull request."""
    reviewers: list[Login] = []
    """The accounts, or teams as `owner/team`, that are asked to review a new pull request."""
    assignees: list[Login] = []
    """The accounts that a new pull request is assigned to."""
    pull_request_template: bool = True
    """Whether the repository's [pull request template](conventions.md#the-pull-request-template) is kept."""
    required_workflows: list[Text] = []
    """Workflows or status checks whose latest run on the default branch must have succeeded."""
    reap_after_hours: Positive = 6
    """The age at which a ready pull request is closed, if its checks fail and no follow-up is left."""
    status_issue: bool = True
    """Whether faults that need a person are listed in a [status issue](issues.md#the-status-issue)."""

    @property
    def spec(self) -> ForgeSpec:
        return FORGES[self.provider]

    @property
    def server_url(self) -> str:
        return self.url or self.spec.default_url

    @property
    def site_url(self) -> str:
        """The server's web address, even if `url` names its API."""
        return re.sub(r"(?:/api/v\d)?/*$", "", self.server_url)


class Prices(Table):
    input: Dollars
    """US dollars for a million input tokens."""
    cached: Dollars | None = None
    """US dollars for a million input tokens read from the cache. Unset, it is `input`."""
    output: Dollars
    """US dollars for a million output tokens."""


class Budget(Table):
    audit: Dollars = 20.0
    """The most that one audit may cost, in US dollars."""
    review: Dollars = 4.0
    """The most that one review may cost, in US dollars."""
    audit_tokens: Positive = 20_000_000
    """The most tokens that one audit may use, cached ones included."""
    review_tokens: Positive = 4_000_000
    """The most tokens that one review may use, cached ones included."""
    prices: Prices | None = None
    """The model's prices. Unset, they come from the [price table](engines.md)."""


@cache
def _configured(name: str, wire_api: str | None, broker: bool, names_a_server: bool) -> EngineSpec:
    return ENGINES[name].configured(wire_api, broker=broker, names_a_server=names_a_server)


class EngineSettings(Table):
    name: Literal[*ENGINES] = DEFAULT_ENGINE  # type: ignore[valid-type]
    """The agent CLI; `acp` for any agent that speaks the Agent Client Protocol, or `command` for any program."""
    model: Text | None = None
    """The model. Unset, it is the agent CLI's default, or Touchstone's for `gemini` and `opencode`."""
    audit_effort: Keyword = "high"
    """The reasoning effort of an audit."""
    review_effort: Keyword = "high"
    """The reasoning effort of a review."""
    timeout_seconds: Positive = 2700
    """The longest that one audit or review may take."""
    extra_args: list[Text] = []
    """More arguments for the agent CLI."""
    sandbox: Keyword = "workspace-write"
    """Codex's own sandbox. It is used only when Touchstone's is off."""
    budget: Budget = Budget()
    """Limits for one audit or review."""
    auth: Literal["api-key", "subscription"] = "api-key"
    """`subscription` uses the CLI's own login. Only the repository's own file may say so, on a host."""
    base_url: EndpointUrl | None = None
    """A self-hosted or third-party endpoint: https, or http on loopback."""
    local_url: ServerUrl | None = None
    """A [model server of your own](local-models.md), which gets no key and costs nothing. It may be plain http."""
    wire_api: Literal[*APIS] | None = None  # type: ignore[valid-type]
    """For `acp`, `command` and `opencode`: the [model API](engines.md#apis) that the program speaks."""
    broker: bool | None = None
    """For `command`: whether the program calls `model` through the broker, which holds the key and the budget."""
    api_key_env: VariableName | None = None
    """The variable that holds the key. Unset, it is the vendor's."""
    api_key_ref: SecretReference | None = None
    """Where your secret store keeps the key, as `op://...`. Touchstone never resolves it."""
    argv: Argv | None = None
    """For `acp`: the agent. For `command`: the program that makes the change, with the prompt on standard input."""
    review_argv: Argv | None = None
    """For `command`: the program that reviews it. Without one, every pull request is a draft."""

    @property
    def spec(self) -> EngineSpec:
        return _configured(self.name, self.wire_api, bool(self.broker), bool(self.server_url))

    @property
    def server_url(self) -> str | None:
        return self.local_url or self.base_url

    @property
    def is_free(self) -> bool:
        """Whether its tokens cost nothing, so that only the limits in tokens apply."""
        return bool(self.local_url) and self.budget.prices is None

    @property
    def key_variable(self) -> str | None:
        api, login = self.spec.api, self.spec.login
        if api is None or self.local_url:
            return None
        return login.token_variable if login and self.auth == "subscription" else self.api_key_env or api.key_variable


class EnginePool(EngineSettings):
    """The default engine. Any subtable but `budget` is a named engine, which inherits nothing."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[PoolName, EngineSettings] = Field(init=False)

    @property
    def members(self) -> dict[str, EngineSettings]:
        return {"default": self, **self.__pydantic_extra__}


class RepositoryBudget(Table):
    daily_usd: Dollars = 20.0
    """The most that all loops together may spend in a day of `timezone`, in US dollars."""
    monthly_usd: Dollars = 100.0
    """The most that all loops together may spend in a calendar month, in US dollars."""
    daily_tokens: Count | None = None
    """The most tokens in a day, cached ones included."""
    monthly_tokens: Count | None = None
    """The most tokens in a calendar month, cached ones included."""
    fleet_share_usd: Dollars | None = None
    """The share of a fleet's budget that version 0.1.0 wrote in a fragment. It applies only without a [hub](hub.md)."""
    fleet_share_tokens: Count | None = None
    """Like `fleet_share_usd`, in tokens."""


class SandboxSettings(Table):
    mode: Literal["auto", "none"] = "auto"
    """`none` runs agents and gates unconfined. Only the repository's own file may say so."""
    readable_paths: list[Text] = []
    """More folders that agents and gates may read on a host, such as a toolchain's."""
    max_disk_mib: Positive = DISK_MIB
    """The most that one command of an agent, an installer or a gate may add to the disk, in MiB."""


class SshSettings(Table):
    host: SshHost
    """An alias, `user@host` or `ssh://user@host:port`."""
    workdir: AbsolutePath
    """An absolute path there, which is hidden from agents and need not exist. Runs never use a checkout in it."""
    state_dir: AbsolutePath
    """This repository's own folder there, for its mirror and dependencies, as an absolute path."""
    command: RemoteProgram = "touchstone"
    """The path of Touchstone there. It must be of the same version."""
    known_hosts_file: Text | None = None
    """The only file to trust for the host's key. Unset, `ssh` uses its usual ones."""
    timeout_seconds: Positive | None = None
    """The longest that one step may take there. Unset, it follows from the engine's and the gates' limits."""
    identity_file: Text | None = None
    """The private key's file."""
    connect_timeout: Positive = 15
    """The seconds to wait for a connection."""
    env: dict[ShellName, str] = {}
    """Variables to set there. None may be named like a credential."""


class ExecutionSettings(Table):
    target: Literal["local", "ssh"] = "local"
    """Where agents and gates run: here, or on [another machine](timers.md#ssh)."""
    ssh: SshSettings | None = None
    """The remote host."""

    @property
    def remote(self) -> SshSettings | None:
        return self.ssh if self.target == "ssh" else None


class GitSettings(Table):
    author: Literal["bot", "operator"] = "bot"
    """Whom commits name as their author. The other becomes a co-author."""
    author_name: Text | None = None
    """The bot's name. Set it together with `author_email`."""
    author_email: Text | None = None
    """The bot's address. Unset, it is one that the forge knows as its account's."""
    operator_name: Text | None = None
    """The operator's name. Set it together with `operator_email`."""
    operator_email: Text | None = None
    """The operator's address."""
    branch_prefix: BranchPrefix = DEFAULT_PREFIX
    """How the names of our [branches](conventions.md#branches) start."""
    sign_off: bool = False
    """Whether commits end with their author's `Signed-off-by` line."""
    sign: Literal["none", "ssh", "forge"] = "none"
    """[Signs commits](conventions.md#signed-commits) with the key in `TOUCHSTONE_SIGNING_KEY`, or through the forge."""
    subject_template: SubjectTemplate | None = None
    """A [subject](conventions.md#subjects-and-titles)'s form, such as `fix: {subject}`. Unset, it is detected."""
    title_template: SubjectTemplate | None = None
    """The form of a pull request's title. Unset, it is that of a subject."""

    @property
    def key_variables(self) -> list[str]:
        return [SIGNING_KEY_VARIABLE] if self.sign == "ssh" else []


class HarnessSettings(Table):
    mode: Literal["embedded", "external"] | None = None
    """Whether the agents' rules are in this repository or another."""
    entrypoint: InsidePath | None = None
    """The file that the rules start from."""
    source: Slug | None = None
    """For `external`: the repository that holds them."""
    ref: BranchName | None = None
    """For `external`: a branch such as `origin/main`, a tag, or a whole commit id."""


class ActionsSettings(Table):
    visibility: Literal["public", "private"] = "public"
    """Whether the repository is public, where runs cost nothing."""
    wake_minutes: Literal[5, 10, 15, 20, 30, 60, 120, 180, 240, 360] | None = None
    """The minutes between wakes. Unset, 15 if public and 60 if private."""
    artifact_retention_days: Annotated[int, Field(ge=1, le=90)] = 90
    """The days for which the state's artifact is kept."""
    node_version: VersionNumber = "24"
    """The version of Node.js in the jobs that run your code."""
    tools_action: InsidePath | None = None
    """The folder of a composite action of yours that installs other tools in those jobs."""
    action_repository: Slug | None = None
    """The repository that holds your copy of Touchstone, with its `action.yml`."""
    action_sha: CommitId | None = None
    """The commit of it that the workflow uses."""
    approval_environment: EnvironmentName | None = None
    """The GitHub environment whose reviewers approve publishing."""
    auto_merge: bool = False
    """Accepted, and not used: each loop's `auto_merge` decides."""

    @property
    def minutes_between_wakes(self) -> int:
        return self.wake_minutes or (15 if self.visibility == "public" else 60)


class Attachment(Table):
    heading: Text
    """The heading of its output in the prompt."""
    command: Argv
    """Run without a shell, confined like a gate."""


class SourceSettings(Table):
    kind: Literal["sarif", *LINTERS, "ci", "flaky"]  # type: ignore[valid-type]
    """`sarif` for any command, a linter by its name, `ci` for a red default branch, or `flaky` for flaky tests."""
    command: Argv | None = None
    """For `sarif`: the command that prints the report. It runs like a gate, with no shell and no network."""
    args: list[Text] = []
    """More arguments for the linter or the command, such as rules to select or folders to check."""
    report: InsidePath | None = None
    """For `sarif`: the file that the command writes the report to, relative to `cwd`. Unset, it prints it."""
    cwd: InsidePath = "."
    """The tool's folder in the repository."""
    env: dict[ShellName, str] = {}
    """Variables to set for the tool, beyond `gates.env`."""
    timeout_seconds: Positive = 600
    """The longest that the tool may take."""

    @property
    def runs_a_tool(self) -> bool:
        return self.kind not in ("ci", "flaky")


class FleetSearchSettings(Table):
    share: bool = True
    """Whether a search rule may come with this repository's fixes, and go to other members once a person merges it."""
    receive: bool = True
    """Whether this repository is searched with other members' rules."""
    loop: LoopName | None = None
    """The loop whose engine, limits and labels serve those rules and campaigns. Unset, Touchstone chooses one."""


class AutonomySettings(Table):
    start: Level = "shadow"
    """The level that it has before it has earned any."""
    ceiling: Level = "ready"
    """The highest level that it may reach."""


class LoopSettings(Table):
    brief: Text
    """`builtin:<name>`, or the path of a Markdown file. A loop with a `source` needs none."""
    pipeline: Text = "builtin:audit"
    """Its phases: `builtin:audit`, `builtin:plan`, or the path of a [pipeline file](pipelines.md)."""
    issue_label: Label | None = None
    """With this, its work is the open [issues](issues.md) that a maintainer has given this label."""
    source: SourceSettings | None = None
    """With this, its work is the [leads](leads.md) of a tool or of the tests. With no lead, no model is called."""
    label: Label | None = None
    """The label on its pull requests. Unset, it is `touchstone:<loop>`."""
    schedule: ScheduleText | None = None
    """`hourly`, `daily@HH:MM`, `weekly@MON,THU,HH:MM`, `monthly@1,15,HH:MM` or five cron fields.

    Unset, it runs only by hand.
    """
    priority: Positive = 100
    """Among due loops, the lowest goes first."""
    engine: Text = "default"
    """A named engine."""
    model: Text | None = None
    """Replaces that engine's model."""
    targets: list[Text] = []
    """The targets that it works on. Empty means all."""
    protected_paths: list[Text] = []
    """A change to one of these paths is high risk. Each is a glob, a `folder/` or a file."""
    confine_to: list[Text] = []
    """Writing outside these makes the change high risk."""
    require_change_under: list[Text] = []
    """A change with no file under these is dropped."""
    context: dict[str, str] = {}
    """Values for the brief's `$placeholders`."""
    attachment: list[Attachment] = []
    """A command whose output is added to the prompt."""
    drafts_hold_slot: bool = False
    """Whether one open draft stops the loop, as one ready pull request does."""
    max_open_drafts: Positive = 3
    """The loop stops while this many of its drafts are open."""
    expect_proof: bool | None = None
    """Whether a change to tested code is a draft without a proof. Unset, it is, with [exceptions](proof.md)."""
    require_proof: bool = False
    """Whether a change is refused unless its tests prove it."""
    proof_runs: Annotated[int, Field(ge=1, le=50)] = 5
    """How often a proof's tests must fail without the change, and pass with it."""
    max_follow_ups: Count = 2
    """How often it may repair a failing check or a conflict in one of its open pull requests."""
    max_revisions: Count | None = None
    """How often maintainers may have a pull request revised. Unset, it is `max_follow_ups` if you set that, or 10."""
    skip_when_covered: bool = True
    """Whether a scheduled run calls no engine once every file has been audited as it now stands."""
    shadow: bool = False
    """Records what it would have proposed, and writes nothing to the forge."""
    auto_merge: bool = False
    """Whether Touchstone merges its low-risk, approved pull requests once every condition holds."""
    auto_merge_strategy: Literal["squash", "merge", "rebase", "fast-forward"] = "squash"
    """How it merges. Unset, it is the first of these that the repository allows. `doctor` checks one that is set."""
    auto_merge_delete_branch: bool = True
    """Whether the branch is deleted after the merge."""
    auto_merge_window: list[MergeWindow] = []
    """When it may merge, such as `MON-FRI,09:00-17:00`, in `timezone`. Empty means always."""
    auto_merge_max_files: Count = 0
    """The most files that such a change may touch; 0 for no limit."""
    autonomy: AutonomySettings | None = None
    """With this, it [earns](autonomy.md) the right to open drafts, to open ready pull requests, and to merge."""
    lock: LoopLock | None = None
    """With this, a run first takes this [lock](locks.md) on Nostr relays, and spends nothing while another has it."""

    @property
    def highest_level(self) -> Level:
        """The most that it may ever do. `shadow = true` and `auto_merge = false` lower a ceiling."""
        if self.shadow:
            return "shadow"
        if self.autonomy is None:
            return "merge" if self.auto_merge else "ready"
        is_forbidden = "auto_merge" in self.model_fields_set and not self.auto_merge
        return lowest(self.autonomy.ceiling, "ready" if is_forbidden else "merge")

    @model_validator(mode="before")
    @classmethod
    def _with_brief_for_leads(cls, data: object) -> object:
        return {"brief": LEAD_BRIEF, **data} if isinstance(data, dict) and data.get("source") else data


class Gate(Table):
    argv: Argv
    """The command. An entry with the same `argv` in a stronger layer changes this one."""
    enabled: bool = True
    """Whether it runs. Unset, a detected gate follows `[gates]`."""
    timeout_seconds: Positive = 300
    """The longest that it may take."""
    capability: Keyword = "source-read"
    """What it does, such as `application-test`."""
    cwd: InsidePath = "."
    """Its folder, relative to the target."""
    env: dict[ShellName, str] = {}
    """Variables to set for it. The repository's code can read them, so they are no place for a credential."""
    setup: Argv | None = None
    """A command to run first, in the same sandbox and once the services are up, such as a migration."""
    services: list[Literal[*TEST_SERVICES]] = []  # type: ignore[valid-type]
    """Servers that start empty inside its sandbox, and end with it."""
    network: bool = False
    """Whether it may reach the network."""
    preparation: Literal["none", "locked-install"] = "none"
    """`locked-install` [installs](installs.md) the target's dependencies first."""
    shell: bool = False
    """Declares that `argv` starts a shell. It needs `risk_acknowledged`."""
    risk_acknowledged: bool = False
    """Accepts the risk of a shell gate."""
    allow_scripts: bool = False
    """Lets a JavaScript install run its scripts with the network. They run offline without it."""
    allow_build_hooks: bool = False
    """Lets any other install run its builds with the network. They run offline without it."""


class GatePolicy(Table):
    enabled: bool = True
    """With `false`, only the gates that say `enabled = true` run."""
    tests: bool = True
    """Whether the gates that run tests are enabled."""
    checks: bool = True
    """Whether the lint and type gates are enabled."""
    builds: bool = False
    """Whether the gates that only build are enabled."""
    timeout_seconds: Positive | None = None
    """Replaces the time limit of detected gates."""
    env: dict[ShellName, str] = {}
    """Variables for every gate. A gate's own `env` overrides them."""
    services: list[Literal[*TEST_SERVICES]] = []  # type: ignore[valid-type]
    """Servers for every gate that runs tests."""


class RegistrySettings(Table):
    url: ServerUrl
    """Its address. The token is sent only under it, and beside a Python index's `/simple`."""
    token_env: VariableName | None = None
    """The variable that holds its token or password."""
    username: RegistryUser | None = None
    """The user's name, if the registry needs one."""
    use_for: Literal["python", "python-extra", "npm", "go", "maven"] | None = None
    """Makes it the Python index, an extra one, or the source for npm, Go or Maven. Unset, the repository names it."""
    scopes: list[NpmScope] = []
    """The npm scopes that it serves, such as `@acme`."""


class Evidence(Table):
    model_config = ConfigDict(extra="allow")


class Target(Table):
    path: InsidePath
    """Its folder in the repository."""
    profiles: list[Text] = []
    """Its stack profiles."""
    dependencies: list[Text] = []
    """The ids of the targets that it depends on."""
    package_managers: list[Literal[*PACKAGE_MANAGERS]] = []  # type: ignore[valid-type]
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
    """A gate: a check that a change must pass."""


class Metadata(Table):
    package_version: Text
    """The version of Touchstone that wrote it."""
    source_digest: Digest
    """The digest of what it was written from, as `sha256:<hex>`."""
    profile_versions: dict[str, str] = {}
    """The version of each profile in use."""
    package_managers: list[Text] = []
    """The package managers of all targets."""


class Settings(Table):
    version: Literal[2]
    """The format's version, in the repository's own file only. Version 1 is converted as it loads."""
    generated: InsidePath | None = None
    """The generated layer's file, relative to this one."""
    extends: InsidePath | None = None
    """The fleet's fragment, relative to this file."""
    timezone: TimeZoneName = "UTC"
    """The IANA time zone of the schedules."""
    state_dir: Text | None = None
    """The state folder. Unset, it is under `$XDG_STATE_HOME/touchstone`."""
    project: ProjectSettings = ProjectSettings()
    """Where the repository is on this machine."""
    forge: ForgeSettings = ForgeSettings()
    """Where the repository is hosted, and how pull requests open there."""
    engine: EnginePool = EnginePool()
    """The default engine. Any subtable but `budget` is a named engine, with the same keys; it inherits nothing."""
    budget: RepositoryBudget = RepositoryBudget()
    """Limits for the whole repository."""
    sandbox: SandboxSettings = SandboxSettings()
    """How agents and gates are confined."""
    execution: ExecutionSettings = ExecutionSettings()
    """Where a run takes place."""
    git: GitSettings = GitSettings()
    """The names on commits, and the repository's [conventions](conventions.md) for them."""
    harness: HarnessSettings = HarnessSettings()
    """The project's rules for agents. It needs `mode` and `entrypoint`; an external one, all four keys."""
    actions: ActionsSettings = ActionsSettings()
    """The workflow for [GitHub Actions](actions.md). After a change, run `touchstone actions init`."""
    gates: GatePolicy = GatePolicy()
    """What applies to every [gate](gates.md) that does not say otherwise."""
    fleet_search: FleetSearchSettings = FleetSearchSettings()
    """This repository's part in [fleet search and campaigns](campaigns.md)."""
    locks: LockSettings = LockSettings()
    """The Nostr relays on which [locks](locks.md) are shared with other hosts and agents."""
    registry: dict[RegistryName, RegistrySettings] = {}
    """A [private registry](private-registries.md) of packages."""
    loop: dict[LoopName, LoopSettings] = {}
    """One concern, audited again and again."""
    target: dict[Text, Target] = {}
    """A part of the repository with its own stack and gates. With none, the whole repository is one."""
    metadata: Metadata | None = None
    """What detection records about the generated layer."""

    def label_of(self, loop: str) -> str:
        return self.loop[loop].label or f"touchstone:{loop}"

    def engines_in_use(self) -> list[EngineSettings]:
        """A pipeline file may name any engine of the pool."""
        custom = any(not loop.pipeline.startswith("builtin:") for loop in self.loop.values())
        return [*map(self.engine_of, self.loop), *(self.engine.__pydantic_extra__.values() if custom else ())]

    def engine_of(self, loop: str) -> EngineSettings:
        settings = self.loop[loop]
        engine = self.engine.members[settings.engine]
        return engine.model_copy(update={"model": settings.model}) if settings.model else engine
