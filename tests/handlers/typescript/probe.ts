// What the suite asks of each language's service, beside the manual's shop.

import { ApiError, Client, GiveUp, type Schedule, sign, Unreachable, XtimerError } from "xtimer-client";
import { z } from "zod";
import { app } from "./app.js";
import { pay, place, setReminder, timers } from "./shop.js";

const AT = new Date("2030-01-02T03:04:05.678Z");
const values = { id: z.guid(), amount: z.string(), at: z.coerce.date(), count: z.bigint(), text: z.string() };

const echo = timers.handler("echo", values, ({ id, amount, at, count, text }, call) => {
  const { timer, attempt, part } = call;
  const seen = [id, amount, at.getTime(), count, text, timer, attempt, part?.index, part?.count, part?.name];
  console.log(call.id, String(Math.floor(call.scheduledFor.getTime() / 1000)), seen.join("|"));
});

timers.handler("fail", { for_good: z.boolean() }, async ({ for_good }) => {
  throw for_good ? new GiveUp("没有用") : new Error("password");
});

const exporter = timers.handler(
  "export",
  {},
  (_, call) => {
    const half = timers.client.heartbeat(call, "half");
    half.then(() => timers.client.complete(call, { message: "exported" })).catch(console.error);
  },
  { complete_within: "1m" },
);

export function mistakesThatDoNotCompile(): Schedule[] {
  // @ts-expect-error
  echo.key(1).after(1, { id: "arguments are missing" });
  // @ts-expect-error
  timers.handler("once", {}, () => {}, { schedule: { after: 1 } });
  const built = { every: 60, cron: "* * * * *" };
  // @ts-expect-error
  const twoKinds: Schedule = built;
  // @ts-expect-error
  return [twoKinds, { after: 1, at: AT }];
}

async function act({ action, key = "", at = "" }: Record<string, string>): Promise<unknown> {
  const other = () => new Client({ url: at, apiKey: "key", deadlineMs: 3000, retries: 2 });
  const id = "00000000-0000-0000-0000-000000000001";
  const args = { id, amount: "0.10", at: AT, count: 2n ** 53n + 1n, text: "订单" };
  switch (action) {
    case "place":
      return place(key);
    case "pay":
      return pay(key);
    case "remind":
      return setReminder(Number(key), at);
    case "echo":
      return timers.remote(at, "echo", { parts: ["东 +"] }).key(key).after(0, args);
    case "export":
      return exporter.key(key).after(0, {});
    case "misfit":
      return place("no UUID");
    case "rounded":
      return timers.remote(at, "echo").key(key).after(0, { count: 2 ** 53 + 1 });
    case "sign":
      return JSON.stringify(sign("{}", key, { timer: "订单 +", attempt: 2, scheduledFor: AT }));
    case "get":
      return other().get(key);
    case "set":
      return other().set(key, { schedule: { after: 1 }, target: {} });
    case "delete":
      return other().delete(key);
  }
}

function named(error: unknown): string {
  if (error instanceof Unreachable) return "unreachable";
  if (error instanceof ApiError) return error.isNotFound ? "not_found" : `refused ${error.status}`;
  return error instanceof XtimerError ? "mistake" : String(error);
}

app.get("/probe", async (request, response) => {
  const result = await act(request.query as Record<string, string>).catch(named);
  response.send(typeof result === "string" ? result : "done");
});
app.post("/too-late", timers.express);
app.post("/fetch", async (request, response) => {
  const options = { method: "POST", headers: request.headers, body: request, duplex: "half" };
  const answer = await timers.fetch(new Request("http://shop/", options as unknown as RequestInit));
  response.status(answer.status).send(await answer.text());
});
app.listen(Number(process.env.PORT), "127.0.0.1");
