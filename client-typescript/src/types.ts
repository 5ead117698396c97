// The API's own shapes, under the API's own names.

export type Name = string | number | bigint;
/** Seconds, or text such as "15m". */
export type Duration = number | string;
/** There is no number here, since the API counts seconds where JavaScript counts milliseconds. */
export type Instant = Date | string;

interface Kinds {
  at: Instant;
  after: Duration;
  every: Duration;
  cron: string;
  rrule: string;
  fixed_delay: Duration;
  manual: true;
}

type OneOf<K extends keyof Kinds> = K extends unknown
  ? Pick<Kinds, K> & { [Other in Exclude<keyof Kinds, K>]?: never }
  : never;

export type Recurring = OneOf<"every" | "cron" | "rrule" | "fixed_delay" | "manual"> & {
  timezone?: string;
  dialect?: "unix" | "quartz" | "seconds" | "aws";
  days?: "both" | "either";
  start?: Instant;
  end?: Instant;
  max_runs?: number;
  jitter?: Duration;
  calendar?: string;
  on_day_off?: "skip" | "previous" | "next";
  working_day?: number;
};

export type Schedule = Recurring | (OneOf<"at" | "after"> & { timezone?: string; jitter?: Duration });

/** Open, because an operator can install target types with fields of their own. */
export type Target = Record<string, unknown>;

export interface TimerOptions {
  paused?: boolean;
  retry?: { max_attempts?: number; backoff?: Duration; max_backoff?: Duration; stop_on?: number[] };
  expires_after?: Duration | null;
  succeed_within?: Duration | null;
  catch_up?: "all" | "latest";
  overlap?: "allow" | "skip" | "queue";
  throttle?: string | null;
  parts?: number | string[] | null;
  labels?: Record<string, string>;
  on_success?: string | null;
  on_failure?: string | null;
  source?: string | null;
  keep_finished?: boolean;
}

export interface Definition extends TimerOptions {
  schedule: Schedule;
  target: Target;
}

export interface Timer extends Required<Definition> {
  name: string;
  state: "active" | "paused" | "finished";
  next_run_at: string | null;
  created_at: string;
  updated_at: string;
}

export interface Execution {
  id: string;
  timer: string;
  scheduled_for: string;
  state: "pending" | "running" | "waiting" | "succeeded" | "failed" | "skipped" | "cancelled";
  reason: string | null;
}

/** "unknown": the timer is deleted, but the reply that said how was lost on its way. */
export type DeleteOutcome = "cancelled" | "in_flight" | "already_fired" | "unknown";
