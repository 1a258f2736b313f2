// The data that labelmill puts in the page. Metrics keep the names that they have in a metrics file.

export type Interval = [number, number];
export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };
export type Config = Record<string, Json>;

export interface Data {
  version: string;
  generated: string;
  /** Null under --no_rows. */
  caps: { cell: number; run: number; characters: number } | null;
  runs: Run[];
  boards: Board[];
  agreement: { summary: Groups<Alpha>; clusters: Groups<Tree> };
  flags: Flag[];
  prices: { provider: string; model: string; input: number; output: number }[];
}

export interface Run {
  id: string;
  stem: string;
  task: string;
  /** The question of a codebook that it shows. */
  question: string | null;
  /** Equal for the questions of one run. */
  whole: number;
  /** For a question that is no choice. The score by which runs are listed comes first. */
  answers: { scores: Shown[]; lower_is_better: boolean; labels: Part[]; groups: Part[] } | null;
  /** Equal for runs with the same IDs and gold. */
  gold: string | null;
  /** The rows whose answer is exactly right. */
  right: number;
  provider: string;
  model: string;
  tags: string[];
  /** The first day and time, in UTC. */
  started: string | null;
  finished: boolean;
  /** How many different settings answered its rows: more than one if it was resumed with changes. */
  configurations: number;
  /** Its CSV has been deleted. */
  gone: boolean;
  /** Where it was started, which `output` and the paths in `config` are relative to. Empty under --no_rows. */
  folder: string;
  output: string;
  files: { name: string; href: string }[];
  config: Config;
  metrics: Metrics;
  rows: Row[];
  /** A letter for each trial: r right, w wrong, e a failed request, u no gold label, - not asked yet. */
  trials: { tasks: [id: string, letters: string][]; total: number } | null;
}

export interface Shown {
  name: string;
  value: number | null;
  interval: Interval | null;
}

/** A label or a group. */
export interface Part {
  name: string;
  rows: number;
  scores: Shown[];
}

export interface Row {
  id: string;
  /** Left context, span or text, right context, info. */
  text: [string, string, string, string];
  truth: string;
  prediction: string;
  explanation: string;
  confidence: number | null;
  status: string | null;
  right: boolean | null;
}

/** Finished runs of one task on the same rows. */
export interface Board {
  task: string;
  runs: string[];
  test: string;
  pairs: { winner: string; loser: string; p: number }[];
}

export type Score = "accuracy" | "macro_f1" | "macro_precision" | "macro_recall" | "cohen_kappa" | "mcc";
export type Scores = { [key in Score]?: number | null } & {
  total_examples?: number;
  intervals?: { [key in Score]?: Interval | null };
};

export interface Sampled {
  avg_at_k?: number | null;
  mean_score?: number | null;
  pass_at_k?: Record<string, number | null>;
  pass_hat_k?: Record<string, number | null>;
  intervals?: {
    avg_at_k?: Interval | null;
    pass_at_k?: Record<string, Interval | null>;
    pass_hat_k?: Record<string, Interval | null>;
  };
}

export type Metrics = Scores &
  Sampled & {
    scored_by?: "label" | "scorer";
    prediction_count?: number;
    rows_total?: number;
    labels?: string[];
    per_label?: Record<string, { precision: number; recall: number; f1: number; support: number }>;
    confusion_matrix?: Record<string, Record<string, number>>;
    confusion_matrix_sparse?: [number, number, number][];
    calibration_metrics?: { ece: number | null; brier_score: number | null };
    calibration_bins?: Bin[];
    risk_coverage?: { auroc: number | null; aurc: number; curve: Cut[] } | null;
    group_by?: string;
    by_group?: Record<string, Scores>;
    by_category?: Record<string, Sampled & { tasks: number }>;
    outcomes?: { errors: Record<string, number>; unusable: Record<string, number> };
    answered_only?: Scores | null;
    warnings?: string[];
    token_usage_totals?: Record<string, number | undefined>;
    elapsed_seconds?: number | null;
    latency_seconds?: Config | null;
    cost?: Config | null;
    cascade?: Cascade | null;
    served_models?: Json;
  };

export interface Cascade {
  threshold: number | null;
  bound: { agreement: number; probability: number } | null;
  learned_from: number | null;
  tiers: { name: string; rows: number; rows_asked: number; cost_usd: number | null }[];
  saving: { rows: number; share: number; usd: number | null };
}

export interface Bin {
  low: number;
  high: number;
  count: number;
  confidence: number | null;
  accuracy: number | null;
  interval: Interval | null;
}

export interface Cut {
  threshold: number;
  coverage: number;
  accuracy: number;
  count: number;
}

export interface Groups<T> {
  repeat_groups: T[];
  cross_model: { latest: T[]; best_accuracy: T[] };
}

export interface Alpha {
  group_id: string;
  task_name_display: string;
  tags_display: string;
  model?: string;
  alpha_nominal: number;
  pairable_item_count: number;
  category_count: number;
  run_stems?: string[];
  representative_run_stems?: string[];
}

export interface Tree {
  group_id: string;
  representatives: { model: string; run_stem: string }[];
  pairwise: { a: number; b: number; distance: number | null; overlap_count: number }[];
  linkage: [left: number, right: number, distance: number, size: number][];
}

export interface Flag {
  name: string;
  heading: string;
  help: string;
  kind: "switch" | "integer" | "number" | "text" | "list";
  value_name: string;
  default: string | null;
  choices: string[];
  /** The flag that turns a switch off, where there is one. */
  opposite: string | null;
  conflicts: string[];
}
