export class XtimerError extends Error {
  override name = this.constructor.name;
}

/** No answer came in time. The request may have taken effect, or may still. */
export class Unreachable extends XtimerError {}

/** The request was not signed with the app's secret in the last five minutes. */
export class InvalidCall extends XtimerError {}

export interface Problem {
  /** The field at fault, such as `schedule.cron`. */
  attr: string | null;
  code: string;
  detail: string;
}

/** The service refused the request. */
export class ApiError extends XtimerError {
  constructor(
    readonly status: number,
    readonly problems: Problem[],
  ) {
    const texts = problems.map(({ attr, detail }) => (attr ? `${attr}: ${detail}` : detail));
    super(`${texts.join("; ")} (HTTP ${status})`);
  }

  /** Whether xtimer itself, and not a proxy, says that there is no such thing. */
  get isNotFound(): boolean {
    return this.status === 404 && this.problems[0]?.code !== "not_xtimer";
  }
}

/** Throw it in a handler when no retry can help. Its message is kept with the attempt. */
export class GiveUp extends Error {}

/** For `catch`: gives `value` if xtimer has no such thing, and throws any other error on. */
export function ifNotFound<const T>(value: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof ApiError && error.isNotFound) return value;
    throw error;
  };
}
