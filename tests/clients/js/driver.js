// Lets tests work the clients: it reads commands from stdin, and prints a client's state whenever that changes.
import { createInterface } from "node:readline";
import * as agUi from "./ag-ui.js";
import * as aiSdk from "./ai-sdk.js";

// Photos would make each report megabytes long.
function abridge(key, value) {
  return typeof value === "string" && value.length > 1000 ? `${value.slice(0, 200)}… (${value.length})` : value;
}

async function open({ kind, library, ...options }) {
  const progress = { conversation: options.conversation, finished: 0, errors: [], warnings: [] };
  const report = () => process.stdout.write(`${JSON.stringify({ ...client.state(), ...progress }, abridge)}\n`);
  const complain = (error) => progress.errors.push(error.message);
  const client = { "ag-ui": agUi, "ai-sdk": aiSdk }[kind].connect(await import(library), options, report, complain);
  console.warn = (...words) => progress.warnings.push(words.join(" "));

  return async (name, ...values) => {
    try {
      await client[name](...values);
    } catch (error) {
      complain(error);
    }
    progress.finished += 1;
    report();
  };
}

let obey;
for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...values] = JSON.parse(line);
  if (name === "open") obey = await open(...values);
  else obey(name, ...values);
}
process.exit();
