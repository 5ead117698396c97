#!/usr/bin/env node
// Sets a service's recurring timers, and removes those that it no longer declares.

import { pathToFileURL } from "node:url";
import { XtimerError } from "./errors.js";
import { Handlers } from "./handlers.js";

try {
  const [file, ...more] = process.argv.slice(2);
  const exported =
    file && !file.startsWith("-") && !more.length ? await import(pathToFileURL(file).href) : {};
  const [handlers, ...others] = new Set(Object.values(exported).filter((each) => each instanceof Handlers));
  if (!handlers || others.length) {
    throw new XtimerError(
      "Usage: xtimer-sync FILE, where FILE is a module that exports one Handlers object.",
    );
  }
  for (const [timer, outcome] of await handlers.sync()) console.log(`${timer}: ${outcome}`);
} catch (error) {
  console.error(error instanceof XtimerError ? error.message : error);
  process.exitCode = 1;
}
// The module may have opened connections, which would keep the process alive.
process.stdout.write("", () => process.exit());
