"""The keywords of `label`, for editors and type checkers. Made by scripts/python-options; do not edit."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, TypedDict

from ._codebook import Codebook

Path = str | os.PathLike[str]


# fmt: off
class Options(TypedDict, total=False):
    labels: Collection[Any] | Mapping[Any, str] | Path | None
    """The labels to choose from, or a dict of their definitions"""
    gold: Any
    """People's labels by ID, as a table or a path"""
    codebook: Codebook | Mapping[str, Any] | Path | None
    """Several questions about each row"""
    validator: Callable[[dict[str, Any]], Any] | Path | None
    """A function or a program that checks each answer"""
    scorer: Callable[[dict[str, Any]], Any] | str | None
    """A function that grades each answer, or the name of a scorer"""
    progress: bool | None
    """Show a progress bar [default: in a notebook or on a terminal]"""
    output: Path | None
    """The table to write (.csv, .xlsx, .jsonl, .parquet), a folder, or - for standard output [default:
    data/output]"""
    data_root: Path | None
    """The folder that holds output/, logs/ and metrics/ [default: $LABELMILL_DATA_ROOT, else data]"""
    id_column: str | None
    """The column of row IDs, where its name is not a usual one; none numbers the rows"""
    text_column: str | None
    """The column that the model reads"""
    truth_column: str | None
    """The column of gold labels, or none"""
    template: str | None
    """Build the text from several columns, as in '{title}: {body}'"""
    file_column: str | Sequence[str] | None
    """A column that names a picture or a PDF to send; may be repeated"""
    file_root: Path | None
    """A folder that such files may be in, beside the table's own"""
    split: str | None
    """Label the parts of each text: paragraph, sentence, or every N words"""
    encoding: str | None
    """The input's encoding, such as windows-1250 [default: detected]"""
    sheet: str | None
    """The sheet of a workbook, by name or number"""
    header_line: int | None
    """The line, or a workbook's row, that holds the column names [default: detected]"""
    delimiter: str | None
    """The output's separator, and the input's where that is in doubt: comma, semicolon, tab or pipe"""
    raw_cells: bool | None
    """Put no ' before cells that a spreadsheet would run as formulas (for R and pandas)"""
    limit: int | None
    """Label only the first N rows"""
    sample: int | None
    """Label N rows drawn at random; better than limit for a trial, as many files are sorted"""
    shard: str | None
    """Label share I of N, for `labelmill merge`; auto or auto/N takes I from Slurm, PBS or Kubernetes"""
    num_samples: int | None
    """Ask each row N times"""
    random_seed: int | None
    """The seed of everything that labelmill draws at random"""
    model: str | None
    """The model to ask [default: the offline baseline classifier]"""
    provider: str | None
    """openai, anthropic, google, openrouter, local, baseline, or any other name [default: openai]"""
    base_url: str | None
    """The provider's address [default: <PROVIDER>_BASE_URL, else the preset's]"""
    dialect: Literal["chat", "responses", "anthropic", "gemini"] | None
    """The API to speak [default: the provider's own]"""
    api_key_var: str | None
    """The variable that holds the key [default: <PROVIDER>_API_KEY]"""
    api_base_var: str | None
    """The variable that holds the address [default: <PROVIDER>_BASE_URL]"""
    api_key_file: Path | None
    """A file that holds the key"""
    no_auth: bool | None
    """Send no key"""
    allow_insecure_http: bool | None
    """Allow plain HTTP to other machines; keys and rows then travel unencrypted"""
    providers: Path | None
    """A TOML file of provider profiles, added to the presets"""
    vertex_auto_adc_login: bool | None
    """On a terminal, log in to Google Cloud when Vertex finds no credentials"""
    vertex_access_token_refresh_seconds: int | None
    """How long a Vertex token from the token command lasts"""
    system_prompt: str | None
    """Your instructions to the model; \\n is a line break"""
    system_prompt_b64: str | None
    """The instructions in base64"""
    system_prompt_file: Path | None
    """The instructions in a text file"""
    codebook_text: str | None
    """The codebook itself, as YAML or JSON"""
    few_shot_examples: int | None
    """Show the model N labelled rows as examples"""
    few_shot_similar: int | None
    """Show each row the N labelled rows that are most like it"""
    few_shot_file: Any | None
    """Take the examples from this table; all of its labelled rows, unless few_shot_examples or
    few_shot_similar says how many"""
    few_shot_balanced: bool | None
    """Spread the examples evenly over the labels"""
    prompt_layout: Literal["standard", "compact"] | None
    """compact costs fewer tokens"""
    enable_cot: bool | None
    """Ask the model to think step by step"""
    no_explanation: bool | None
    """Ask for no explanation"""
    temperature: float | None
    """How freely the model samples; 0 is the most repeatable"""
    top_p: float | None
    """Sample from the likeliest tokens that together have this probability"""
    top_k: int | None
    """Sample from the N likeliest tokens"""
    seed: int | None
    """The provider's seed; the sample index is added to it"""
    max_output_tokens: int | None
    """The most tokens in an answer, reasoning included"""
    max_output_field: Literal["max_tokens", "max_completion_tokens"] | None
    """The name of that limit in a chat request [default: the provider's]"""
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None
    """How hard the model reasons, in OpenAI's terms"""
    thinking_level: Literal["minimal", "low", "medium", "high", "xhigh"] | None
    """How hard the model reasons, in Gemini's terms"""
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None
    """How hard the model reasons, in Anthropic's terms"""
    enable_thinking: bool | None
    """Let an open-weight model think, through vLLM's chat template"""
    verbosity: Literal["low", "medium", "high"] | None
    """How much the model writes"""
    service_tier: Literal["standard", "flex", "priority"] | None
    """flex is cheaper and slower, priority faster and more expensive"""
    logprobs: bool | None
    """Record the probability of the label's own tokens"""
    extra_body_json: str | None
    """A JSON object of further fields for each request"""
    strict_control_acceptance: bool | None
    """Stop when the provider refuses a control, instead of going on without it"""
    threads: int | None
    """The most requests in flight [default: as many as the provider bears]"""
    rpm: float | None
    """The most requests a minute"""
    tpm: float | None
    """The most tokens a minute"""
    request_interval_ms: int | None
    """The least time between the starts of two requests"""
    max_retries: int | None
    """A row's attempts in all; waiting for a rate limit costs none"""
    retry_delay: float | None
    """The first pause after a transport fault; later ones grow"""
    request_timeout_seconds: float | None
    """The time allowed for a whole exchange (900 by default with service_tier flex); 0 is no limit"""
    outage_patience_seconds: float | None
    """How long to wait for a provider that is down before stopping"""
    max_cost: float | None
    """The most dollars that the command may spend, earlier parts of its runs included"""
    price: str | Sequence[float] | None
    """The dollars that you pay for a million tokens"""
    prices: Path | None
    """A table of prices: our TOML, LiteLLM's JSON or dhAIBench's config_prices.js"""
    yes: bool | None
    """With no max_cost, accept any cost without a question"""
    batch_api: bool | None
    """Send the rows as OpenAI's or Anthropic's batch jobs: half the price, answered within a day"""
    response_cache: Path | None
    """Keep replies in this file, and answer identical requests from it"""
    prompt_batch_size: int | None
    """Put N rows in each request"""
    prompt_cache_key: str | None
    """A key that steers requests to the same prompt cache"""
    openai_cache_breakpoint: bool | None
    """Mark the shared prefix for OpenAI's explicit cache"""
    openrouter_cache_control: bool | None
    """Mark the shared prefix for caching by OpenRouter's Gemini models"""
    requesty_auto_cache: bool | None
    """Ask Requesty to cache by itself"""
    cache_pad_target_tokens: int | None
    """Pad the shared prefix to N tokens, the least that the provider caches"""
    cache_warmup_delay_seconds: float | None
    """The pause after a first request that wrote a cache"""
    gemini_cached_content: str | None
    """Use this Gemini cached content in place of the system prompt"""
    create_gemini_cache: bool | None
    """Put the system prompt in a Gemini cache for this run"""
    gemini_cache_ttl: int | None
    """How long that cache lives"""
    gemini_cache_ttl_autoupdate: bool | None
    """Renew that cache while the run lasts (the default)"""
    keep_gemini_cache: bool | None
    """Leave that cache in place at the end"""
    escalate_model: str | None
    """Send the doubtful rows on to this stronger model"""
    escalate_below: float | None
    """Escalate the rows whose confidence is below this"""
    target_agreement: float | None
    """Escalate just enough that, with 95% probability, this share of the labels is the stronger model's"""
    escalate_provider: str | None
    """The stronger model's provider [default: provider; after the baseline, openai]"""
    escalate_base_url: str | None
    """The stronger model's address [default: its provider's]"""
    escalate_price: str | Sequence[float] | None
    """The dollars that you pay for a million of the stronger model's tokens"""
    escalate_option: str | Sequence[str] | None
    """A control, key or limit of the stronger model's own, such as reasoning_effort=high; NAME= unsets one"""
    embedder: str | None
    """Give the baseline and few_shot_similar embeddings: local, local:multilingual, local:FOLDER or
    PROVIDER:MODEL"""
    embedder_base_url: str | None
    """The address of the embedder's provider [default: the run's, if it is the same provider]"""
    embedder_price: str | Sequence[float] | None
    """The dollars that you pay for a million embedded tokens"""
    validator_cmd: Path | None
    """A program that checks each answer, or builtin:lemma, builtin:old-english, builtin:modern-english"""
    validator_args: str | None
    """Its arguments, as one quoted string"""
    validator_processes: int | None
    """How many copies of it to run"""
    validator_timeout: float | None
    """The time it has for one answer"""
    validator_prompt_max_candidates: int | None
    """The most suggestions passed on to the model; 0 is no limit"""
    validator_prompt_max_chars: int | None
    """The most characters of that message; 0 is no limit"""
    validator_exhausted_policy: Literal["accept_blank_confidence", "unclassified", "error"] | None
    """What becomes of a row whose last attempt it rejects"""
    validator_debug: bool | None
    """Show every line that is exchanged with it"""
    task_name: str | None
    """A name under which runs of one task are listed [default: the input's name]"""
    task_description: str | None
    """A description, kept with the results"""
    tags: str | Sequence[str] | None
    """Tags separated by ;"""
    group_by: str | None
    """Also score each value of this column apart"""
    cluster_by: str | None
    """For intervals, treat rows that share this column's value as one document"""
    unknown_gold: Literal["skip", "wrong"] | None
    """What a gold label that the label set lacks means [default: stop]"""
    confidence_from: Literal["stated", "logprobs"] | None
    """Which confidence the metrics use"""
    calibration: bool | None
    """Draw the reliability diagram"""
    confusion_heatmap: bool | None
    """Draw the confusion heatmap (the default)"""
    no_metrics: bool | None
    """Write no metrics, charts or agreement files"""
    problems: bool | None
    """The rows are problems, answered in free text [default: with a scorer, by the columns' names]"""
    tolerance: float | None
    """How far a number may be off, absolutely or relatively [default: 1e-6]"""
    abs_tolerance: float | None
    """numeric: the absolute bound alone"""
    rel_tolerance: float | None
    """numeric: the relative bound alone"""
    case_sensitive: bool | None
    """exact_match: tell capitals from small letters"""
    scorer_command: str | Sequence[str] | None
    """command: the program and its arguments, as one quoted string or a word at a time"""
    scorer_timeout: float | None
    """command: the time it has for one answer"""
    judge_model: str | None
    """llm_judge: the model that judges"""
    judge_provider: str | None
    """llm_judge: its provider [default: that of the model under test, with its address and key]"""
    judge_base_url: str | None
    """llm_judge: its address"""
    judge_api_key_var: str | None
    """llm_judge: the variable that holds its key"""
    judge_no_auth: bool | None
    """llm_judge: send it no key"""
    judge_prompt: str | None
    """llm_judge: its instructions"""
    judge_temperature: float | None
    """llm_judge: its temperature"""
    judge_max_output_tokens: int | None
    """llm_judge: the most tokens in its reply"""
    judge_price: str | Sequence[float] | None
    """llm_judge: the dollars that you pay for a million of its tokens"""
    task_retries: int | None
    """Go over the rows that failed, through no fault of the model's, up to N more times"""
    task_retry_on_recoverable_only: bool | None
    """Leave out of those the rows that were rejected, filtered or truncated"""
    strict_report: bool | None
    """Exit with 1 unless every row is scored, under one configuration"""
    metadata: Any | None
    """Notes of your own in JSON, kept with the results"""
    agent_command: str | Sequence[str] | None
    """A program that answers each row; {problem}, {model}, {base_url} and {system_prompt} are filled in"""
    agent: Literal["opencode", "openclaw", "zeroclaw", "oracle", "nop"] | None
    """A harness by name, in place of a command"""
    max_steps: int | None
    """The most replies that a model has for one task in a container"""
    agent_env: str | Sequence[str] | None
    """A variable that it is given, such as a key"""
    sandbox: str | None
    """Confine it: bubblewrap, podman, docker or rock"""
    sandbox_network: bool | None
    """Let it use this machine's network"""
    sandbox_mount: Path | Sequence[Path] | None
    """A file or folder that it may read"""
    sandbox_url: str | None
    """rock: the address of its admin service [default: ROCK_BASE_URL]"""
    sandbox_image: str | None
    """podman, docker, rock: the image"""
    sandbox_memory_mb: int | None
    """The most memory for one task"""
    sandbox_processes: int | None
    """The most processes and threads for one task"""
    sandbox_retries: int | None
    """How often a sandbox that fails to start is tried again"""
    strict_isolation: bool | None
    """Refuse to run a harness or a scorer program if no sandbox is named"""
    scorer_executes_code: bool | None
    """The command scorer runs code that the model wrote, and so goes in the sandbox"""
    scorer_mount: Path | Sequence[Path] | None
    """A file or folder that only that scorer may read"""
    acknowledge_code_execution: bool | None
    """Agree to that scorer being run"""
    prompt_log_detail: Literal["standard", "full", "compact"] | None
    """standard logs what all prompts share once, full repeats it for each row, and compact leaves prompts
    out"""
    flush_rows: int | None
    """Write the CSV at least every N rows; the log never waits"""
    flush_seconds: float | None
    """Write the CSV at least this often"""
    log_level: str | None
    """DEBUG, INFO, WARNING or ERROR"""
    quiet: bool | None
    """Show no progress and no notices but warnings and errors"""
    resume: bool | None
    """Go on with the run that wrote output, under its own settings"""
    overwrite: bool | None
    """Replace an existing output and its log; also --redo-all"""
    if_exists: Literal["stop", "resume", "overwrite"] | None
    """What to do if the output exists; resume lets a script repeat its command"""
    unclassified: bool | None
    """With resume=True: ask again the rows that are unclassified"""
    repeat_unclassified: bool | None
    """Go on asking unclassified rows until none is left or nothing changes"""
    retry_errors: bool | None
    """With resume=True: ask again the rows that failed through no fault of the model's"""
    redo_changed: bool | None
    """With resume=True: ask again the rows whose text has changed in the input"""
    replace_slot: str | Sequence[str] | None
    """With resume=True: ask this row, or this sample of it, again"""
    only: str | Sequence[str] | None
    """Ask only these rows; gold stands for all that have a gold label"""
    max_new: int | None
    """Stop after N new answers"""
    load_params: Path | None
    """Start a new run with the settings stored in a metrics file"""
# fmt: on
