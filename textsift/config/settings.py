"""The settings' schema. docs/configuration.md describes each."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, StringConstraints, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

STARTERS = {name: f"starter:{name}" for name in ("spam", "labels", "topic")}

Topic = Annotated[str, StringConstraints(pattern=r"^[a-zA-Z0-9._-]{1,249}$")]
ModelName = Annotated[str, StringConstraints(pattern=r"^[\w.-]{1,64}$")]
Action = Literal["allow", "review", "block"]
Share = Annotated[float, Field(ge=0, le=1)]
When = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
Value = bool | int | float | str
RULE_FILES = ("terms_file", "domains_file", "values_file", "except_file")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class KafkaSettings(Section):
    bootstrap: str | None = None
    group: Annotated[str, StringConstraints(min_length=1)] = "textsift"
    dead_letters: Topic = "textsift.dead-letters"
    feedback: Topic = "textsift.feedback"
    state: Topic = "textsift.state"
    delivery: Literal["at_least_once", "exactly_once"] = "at_least_once"
    instance_id: Topic | None = None
    create_topics: bool = True
    properties: Path | None = None
    options: dict[str, Any] = Field(default={}, repr=False)
    secret_files: dict[str, Path] = {}

    @field_validator("bootstrap")
    @classmethod
    def _addresses(cls, value: str | None) -> str | None:
        for address in value.split(",") if value is not None else []:
            host, _, port = address.strip().rpartition(":")
            if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 65536:
                raise ValueError(f"{address!r} is not HOST:PORT")
        return value


class RegistrySettings(Section):
    """The Schema Registry of the routes that read Avro or Protobuf."""

    url: str = Field(pattern=r"^https?://[^\s/,?#]+(/[^\s,?#]*)?$", repr=False)
    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.password or self.password_file) and not self.username:
            raise ValueError("a password needs a `username`")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs a `cert_file`")
        return self


class HttpSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(9464, ge=0, le=65535)


class ApiSettings(Section):
    host: str = "127.0.0.1"
    port: int | None = Field(None, ge=0, le=65535)  # off
    keys_file: Path | None = None
    feedback_keys_file: Path | None = None
    allow_without_keys: bool = False
    route: Topic | None = None  # the only one, if there is just one
    max_body_bytes: int = Field(1_000_000, ge=1)
    max_posts: int = Field(256, ge=1)
    max_connections: int = Field(1000, ge=1)
    request_seconds: float = Field(10, gt=0)
    queue_characters: int | None = Field(None, ge=1)  # by the device
    languages: list[str] = ["en", "zh", "es", "fr", "de", "pt", "ru"]
    categories: dict[str, list[str]] = {}
    attributes: dict[str, list[str]] = {}


FastPath = Literal["half_precision", "packed_attention", "encoder_graphs", "search_graphs"]


class WorkerSettings(Section):
    device: str = "auto"
    encoder: str | None = None
    processes: Annotated[int, Field(ge=1, le=256)] | Literal["auto"] = 1
    runtime: Literal["int8", "onnx", "torch"] = "int8"
    without: list[FastPath] = []
    gpu_memory_mb: int | None = Field(None, ge=256)
    cached_results: int = Field(30_000, ge=0)
    window_tokens: int | None = Field(None, ge=1)
    buffer_bytes: int = Field(8_000_000, ge=1)
    stall_seconds: float = Field(120, gt=0)


class LearningSettings(Section):
    enabled: bool = True
    corrections: bool | None = None  # of spam and label models; by default, on where a topic model learns
    max_corrections: int = Field(2000, ge=1, le=10_000)
    guard: bool = True
    guard_margin: float = Field(0.05, gt=0, le=1)
    memory: int = Field(50_000, ge=500)
    max_units: int | None = Field(None, ge=2)  # the bundle's own
    max_classes: int = Field(100, ge=2)
    snapshot_seconds: float = Field(1.0, ge=0)


class RetentionSettings(Section):
    text_days: float = Field(180, ge=0, le=36_500)  # 0 keeps texts for ever
    erase_days: float = Field(14, gt=0, le=36_500)  # until an erased text has left the brokers' files


class ContextSettings(Section):
    enabled: bool = True
    url: str = Field("", pattern=r"^$|^((redis|valkey)s?://[^/]|unix://).*$", repr=False)  # the process's own memory
    password_file: Path | None = None
    timeout_seconds: float = Field(0.5, gt=0, le=60)
    window_seconds: float = Field(3600, ge=1, le=1e9)
    max_posts: int = Field(1_000_000, ge=1000)
    waves: Topic = "textsift.waves"
    author_flags: int = Field(3, ge=0)  # 0 raises no post for its author
    borderline: float = Field(0.5, gt=0, le=1)  # the share of a threshold from which a score is near it
    wave_share: Share = 0.3  # 1 raises no post for its wave
    decision_hours: float = Field(24, gt=0, le=100_000)


class ConsoleSettings(Section):
    database: str = Field("sqlite:///textsift-console.db", repr=False)
    host: str = "127.0.0.1"
    port: int = Field(8090, ge=0, le=65535)
    decisions: Topic = "decisions"
    appeals: Topic = "appeals"
    reasons: Topic = "textsift.reasons"  # on which it asks the workers for a post's deciding words
    audit_share: Share = 0.002
    claim_seconds: float = Field(600, gt=0)


class LogSettings(Section):
    format: Literal["text", "json"] = "text"


class Shadow(Section):
    bundle: str
    share: float = Field(0.1, gt=0, le=1)
    output: Topic | None = None  # for the posts on which it disagrees with the served model
    copy_text: bool = False


class Output(Section):
    """A topic that gets some of a route's verdicts, or some of each."""

    output: Topic
    actions: list[Action] = []  # all of them
    models: list[str] = []  # all of them
    copy_text: bool = False
    copy_fields: list[str] = []


class Route(Section):
    input: Topic = "posts"
    format: Literal["json", "text", "registry-json", "avro", "protobuf"] = "json"
    text_field: str | Annotated[list[str], Field(min_length=1)] = "text"
    markup: Literal["none", "html"] = "none"
    markup_fields: list[str] = []  # all the text fields
    only: dict[str, Annotated[list[Value], Field(min_length=1)]] = {}
    missing_text: Literal["dead_letter", "skip"] = "dead_letter"
    placeholder: str = Field("__debezium_unavailable_value", min_length=1)  # stands for a text that was not sent
    id_field: str | Annotated[list[str], Field(min_length=1)] = "id"
    author_field: str = "author"
    channel_field: str = "channel"
    time_field: str = ""  # the record's timestamp
    models_field: str = ""  # a post cannot choose
    models: list[str] = []  # all of them
    output: Topic = "verdicts"
    copy_text: bool = False
    copy_fields: list[str] = []
    also: list[Output] = []
    explain: bool = False
    halt_above: Share | None = None

    @cached_property
    def outputs(self) -> list[Output]:
        return [Output(output=self.output, copy_text=self.copy_text, copy_fields=self.copy_fields), *self.also]

    @cached_property
    def text_fields(self) -> list[str]:
        return [self.text_field] if isinstance(self.text_field, str) else self.text_field

    @cached_property
    def id_fields(self) -> list[str]:
        return [self.id_field] if isinstance(self.id_field, str) else self.id_field

    @field_validator("only", mode="before", json_schema_input_type=dict[str, Value | list[Value] | dict[str, Any]])
    @classmethod
    def _by_path(cls, given: Any) -> Any:
        """TOML makes nested tables of a dotted key without quotes. Both spellings mean the same path."""
        if not isinstance(given, dict):
            return given
        flat: dict[str, Any] = {}
        for key, value in given.items():
            if isinstance(value, dict) and value:
                flat |= {f"{key}.{path}": values for path, values in cls._by_path(value).items()}
            else:
                flat[key] = value if isinstance(value, list) else [value]
        return flat

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if self.only and self.format == "text":
            raise ValueError('`only` tests fields, and a record of format = "text" has none')
        if others := [path for path in self.markup_fields if path not in self.text_fields]:
            raise ValueError(f"`markup_fields` has {others[0]!r}, which is not in `text_field`")
        if self.markup_fields and self.markup == "none":
            raise ValueError('`markup_fields` needs markup = "html"')
        if len({self.output, *(output.output for output in self.also)}) <= len(self.also):
            raise ValueError("two of its outputs are the same topic")
        for name in (name for output in self.also for name in output.models if self.models):
            if name not in self.models:
                raise ValueError(f"an output wants the model {name!r}, which the route does not run")
        return self


NO_ROUTE = Route().model_copy(update={"input": ""})  # for a post that no route read


class PolicySettings(Section):
    model: str
    label: str = "*"
    excepted: tuple[str, ...] = Field((), alias="except")
    review: Share | None = None
    block: Share | None = None
    never_block: bool = False
    when: When | None = None
    off: bool = False  # the model's scores decide nothing

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.off and self.model_dump(exclude_defaults=True).keys() != {"model", "off"}:
            raise ValueError("`off` is for a whole model, and so goes with `model` alone")
        if not self.off and self.review is None and self.block is None:
            raise ValueError("give `review`, `block` or both, or else `off = true`")
        if self.excepted and self.label != "*":
            raise ValueError('`except` goes with label = "*"')
        if self.never_block and self.block is not None:
            raise ValueError("`never_block` takes a `review` threshold, and no `block`")
        if self.review is not None and self.block is not None and self.review > self.block:
            raise ValueError(f"review ({self.review}) is above block ({self.block})")
        return self


class RuleSettings(Section):
    name: Annotated[str, StringConstraints(min_length=1, max_length=100)]
    action: Action
    terms: list[str | int] | None = None
    terms_file: Path | None = None
    domains: list[str] | None = None
    domains_file: Path | None = None
    pattern: Annotated[str, StringConstraints(min_length=1)] | None = None
    field: Annotated[str, StringConstraints(min_length=1)] | None = None
    values: list[Value] | None = None
    values_file: Path | None = None
    excepted: list[Value] = Field([], alias="except")
    except_file: Path | None = None
    when: When | None = None

    @property
    def tests(self) -> list[str]:
        """Which of `terms`, `domains`, `pattern` and `values` it gives, in the file or in a list file."""
        kinds = ("domains", "pattern", "terms", "values")
        return [kind for kind in kinds if getattr(self, kind) is not None or getattr(self, f"{kind}_file", None)]

    @model_validator(mode="after")
    def _one_test(self) -> Self:
        if ("values" in self.tests) != (self.field is not None):
            raise ValueError("`field` and `values` (or `values_file`) go together")
        if len(self.tests) > 1 or not (self.tests or self.when):
            found = " and ".join(self.tests) or "none, and no `when`"
            raise ValueError(f"a rule has one test of terms, domains, a pattern or a field's values; this has {found}")
        if not self.tests and (self.excepted or self.except_file):
            raise ValueError("`except` needs terms, domains, a pattern or a field's values")
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(extra="forbid", frozen=True, env_prefix="TEXTSIFT_", env_nested_delimiter="__")

    kafka: KafkaSettings = KafkaSettings()
    registry: RegistrySettings | None = None
    http: HttpSettings = HttpSettings()
    api: ApiSettings = ApiSettings()
    console: ConsoleSettings = ConsoleSettings()
    worker: WorkerSettings = WorkerSettings()
    log: LogSettings = LogSettings()
    learning: LearningSettings = LearningSettings()
    retention: RetentionSettings = RetentionSettings()
    context: ContextSettings = ContextSettings()
    models: dict[ModelName, str] = Field(STARTERS, min_length=1)
    shadow: dict[ModelName, Shadow] = {}
    routes: list[Route] = Field([Route()], min_length=1)
    policy: list[PolicySettings] | None = None  # each bundle's own thresholds, or else the default ones
    rules: list[RuleSettings] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        named = [(f"routes[{i}].models", name) for i, route in enumerate(self.routes) for name in route.models]
        named += [(f"policy[{i}].model", entry.model) for i, entry in enumerate(self.policy or [])]
        named += [(f"routes[{i}].also", n) for i, r in enumerate(self.routes) for o in r.also for n in o.models]
        named += [("shadow", name) for name in self.shadow]
        for place, name in named:
            if name not in self.models:
                raise ValueError(f"{place}: {name!r} is not in [models], which has {', '.join(self.models)}")
        for i, route in enumerate(self.routes):
            if route.format in ("avro", "protobuf") and self.registry is None:
                raise ValueError(f'routes[{i}].format: "{route.format}" needs the `url` of a [registry]')
        names = [rule.name for rule in self.rules]
        for i, name in enumerate(names):
            if name in names[:i]:
                raise ValueError(f"rules[{i}].name: another rule is named {name!r} too")
        trials = {shadow.output for shadow in self.shadow.values()}
        if mixed := trials & {output.output for route in self.routes for output in route.outputs}:
            raise ValueError(f"shadow: {mixed.pop()!r} gets verdicts, so disagreements need another topic")
        own = [self.kafka.dead_letters, self.kafka.feedback, self.kafka.state]
        if len(set(own)) < len(own) or set(own) & set(self.outputs):
            raise ValueError("kafka.dead_letters, kafka.feedback and kafka.state each need a topic of their own")
        inputs = [route.input for route in self.routes]
        if self.context.enabled and self.context.waves in [*own, *self.outputs, *inputs]:
            raise ValueError("context.waves needs a topic of its own")
        if self.console.reasons in [*own, *self.outputs, *inputs, self.context.waves]:
            raise ValueError("console.reasons needs a topic of its own")
        if self.api.route not in (None, *inputs):
            raise ValueError(f"api.route: no route has the input {self.api.route!r}; there are {', '.join(inputs)}")
        for i, topic in enumerate(inputs):
            if topic in inputs[:i]:
                raise ValueError(f"routes[{i}].input: {topic!r} has a route already")
            if topic in own or topic in self.outputs:
                raise ValueError(f"routes[{i}].input: the worker also writes to {topic!r}, and would read itself")
        return self

    @property
    def thresholds(self) -> list[dict[str, Any]] | None:
        return None if self.policy is None else [entry.model_dump(exclude_defaults=True) for entry in self.policy]

    @property
    def reads_html(self) -> bool:
        return any(route.markup == "html" for route in self.routes)

    @property
    def api_route(self) -> Route:
        """How a post that comes over HTTP is judged: as on `api.route`, but with its text at `text`."""
        named = [route for route in self.routes if self.api.route in (None, route.input)]
        judging = {"input", "models", "models_field", "markup", "author_field", "channel_field", "time_field"}
        return Route(**named[0].model_dump(include=judging)) if len(named) == 1 else NO_ROUTE

    @property
    def outputs(self) -> list[str]:
        topics = [output.output for route in self.routes for output in route.outputs]
        return list(dict.fromkeys(topics + [shadow.output for shadow in self.shadow.values() if shadow.output]))
