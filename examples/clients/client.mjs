// A client of `agent-tui serve jsonl`: one turn, with its cards put to you, and then the offer to undo it.
//     node client.mjs PROMPT [OPTION...]
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

const linesOf = (input) => createInterface({ input })[Symbol.asyncIterator]();

class Session {
  #ref = 0;

  constructor(options) {
    this.server = spawn("agent-tui", ["serve", "jsonl", ...options], { stdio: ["pipe", "pipe", "inherit"] });
    this.server.stdin.on("error", () => {}); // a server that has gone is noticed on reading
    this.closed = once(this.server, "close").catch((error) => console.error(error.message));
    this.lines = linesOf(this.server.stdout);
  }

  send(request) {
    this.server.stdin.write(JSON.stringify(request) + "\n");
  }

  /** Sends a request, and yields events until it is finished. */
  async *request(request) {
    const ref = ++this.#ref;
    this.send({ ...request, ref });
    for (let line; !(line = await this.lines.next()).done; ) {
      const event = JSON.parse(line.value);
      if (event.type === "error") throw new Error(event.message);
      if (event.type === "ok" && event.ref === ref) return;
      yield event;
    }
    throw new Error("The server has gone.");
  }

  async close() {
    this.send({ type: "cancel" });
    this.server.stdin.end();
    while (!(await this.lines.next()).done);
    await this.closed;
  }
}

const [prompt = "", ...options] = process.argv.slice(2);
const session = new Session(options);
const typed = linesOf(process.stdin);

async function confirm(question) {
  process.stdout.write(`${question} [y/N] `);
  return (await typed.next()).value?.trim() === "y";
}

async function run(request) {
  for await (const event of session.request(request)) {
    if (event.type === "text") {
      process.stdout.write(event.delta);
    } else if (event.type === "notice") {
      console.error(event.text);
    } else if (event.type === "card") {
      // Quoted, so that a control character cannot hide part of what is approved.
      const parts = [event.title, event.command, event.detail, event.diff, event.undo].filter(Boolean);
      const yes = !event.options.length && (await confirm(parts.map((part) => JSON.stringify(part)).join("\n")));
      session.send({ type: "answer", card: event.id, choice: yes ? "approve" : "decline" });
    } else if (event.type === "done") {
      console.log(`\n[${event.stop}, ${event.usage.output} tokens out] ${event.detail}`);
      if (event.stop !== "end") process.exitCode = 1;
    } else if (event.type === "reverted") {
      console.log([event.headline, ...event.lines.map((line) => line.text)].join("\n"));
      if (!event.complete) process.exitCode = 1;
    }
  }
}

try {
  await run({ type: "prompt", text: prompt });
  if (await confirm("Undo the last changes?")) await run({ type: "undo" });
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  await session.close();
  process.stdin.destroy();
}
