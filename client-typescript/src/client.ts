import type { Call } from "./calls.js";
import { nameOf } from "./json.js";
import { type ClientOptions, type Exchange, Transport } from "./transport.js";
import type { Definition, DeleteOutcome, Execution, Name, Timer } from "./types.js";

export type { ClientOptions };

type Attempt = Pick<Call, "id" | "attempt">;

/** A second copy of such a request would re-arm a timer that the first copy may already have fired. */
const countsFromNow = (timer: Partial<Definition>) => timer.schedule?.after !== undefined;

/** One app's timers. */
export class Client {
  readonly #transport: Transport;

  constructor(options: ClientOptions = {}) {
    this.#transport = new Transport(options);
  }

  /** Creates a timer once. The same definition again changes nothing, and another gets 409. */
  async create(name: Name, timer: Definition): Promise<Timer> {
    const body = { ...timer, name: nameOf(name) };
    return this.#transport.send({
      method: "POST",
      path: "/timers",
      body,
      repeatable: true,
      hasDeadline: true,
    });
  }

  /** Creates or replaces a timer. `after` counts anew. */
  set(name: Name, timer: Definition): Promise<Timer> {
    return this.#onTimer("PUT", name, "", { body: timer, repeatable: !countsFromNow(timer) });
  }

  /** Replaces the given top-level fields. */
  update(name: Name, changes: Partial<Definition>): Promise<Timer> {
    return this.#onTimer("PATCH", name, "", { body: changes, repeatable: !countsFromNow(changes) });
  }

  get(name: Name): Promise<Timer> {
    return this.#onTimer("GET", name, "");
  }

  /** After "in_flight", the receiver may have acted, or may still. */
  async delete(name: Name): Promise<DeleteOutcome> {
    const ifGone = { outcome: "unknown" };
    return (await this.#onTimer<{ outcome: DeleteOutcome }>("DELETE", name, "", { ifGone })).outcome;
  }

  pause(name: Name): Promise<Timer> {
    return this.#onTimer("POST", name, "/pause");
  }

  resume(name: Name): Promise<Timer> {
    return this.#onTimer("POST", name, "/resume");
  }

  /** Starts one extra execution now. */
  run(name: Name): Promise<Execution> {
    return this.#onTimer("POST", name, "/run", { repeatable: false });
  }

  /** Every timer that matches filters such as `{ prefix: "report" }`. */
  async *timers(filters: Record<string, string> = {}): AsyncGenerator<Timer> {
    let query: string | null = `?${new URLSearchParams(filters)}`;
    while (query !== null) {
      const page: { results: Timer[]; next: string | null } = await this.request("GET", `/timers${query}`);
      yield* page.results;
      // Only the link's query is used: behind a proxy its host can be wrong, and the key would go there.
      query = page.next && new URL(page.next).search;
    }
  }

  /** Sets and deletes up to 1,000 timers, all or nothing. Gives each name's outcome. */
  async batch(put: (Definition & { name: string })[], remove: Name[] = []): Promise<Map<string, string>> {
    const { results } = await this.#transport.send<{ results: { name: string; outcome: string }[] }>({
      method: "POST",
      path: "/batch",
      body: { put, delete: remove.map(nameOf) },
      repeatable: !put.some(countsFromNow),
    });
    return new Map(results.map(({ name, outcome }) => [name, outcome]));
  }

  /** Restarts a long job's `complete_within`. */
  heartbeat(call: Attempt, message = ""): Promise<void> {
    return this.#report(call, "heartbeat", { message });
  }

  /** Reports the end of a long job. One that is not `ok` is retried. */
  complete(call: Attempt, { ok = true, message = "" } = {}): Promise<void> {
    return this.#report(call, "complete", { ok, message });
  }

  /** Any other route: `request("GET", "/time")`. */
  request<T = unknown>(method: string, path: string, body?: unknown): Promise<T> {
    const verb = method.toUpperCase();
    return this.#transport.send({ method: verb, path, body, repeatable: verb === "GET" });
  }

  async #onTimer<T>(method: string, name: Name, action: string, more: Partial<Exchange> = {}): Promise<T> {
    const path = `/timers/${encodeURIComponent(nameOf(name))}${action}`;
    return this.#transport.send({ method, path, repeatable: true, hasDeadline: true, ...more });
  }

  async #report({ id, attempt }: Attempt, action: string, report: object): Promise<void> {
    const path = `/executions/${encodeURIComponent(nameOf(id))}/${action}`;
    await this.#transport.send({ method: "POST", path, body: { attempt, ...report }, repeatable: true });
  }
}
