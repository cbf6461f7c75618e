// Waits in every way at once, and fails unless each takes its time by every clock.
import assert from "node:assert";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

// Its parser makes V8 keep a timer on a thread of its own.
await (await fetch(process.env.PAY_URL, { method: "POST" })).text();

const server = net.createServer().listen(0, "127.0.0.1").unref();
await once(server, "listening");

const waits = [
  sleep,
  (ms) => new Promise((done) => setTimeout(done, ms)),
  (ms) => once(AbortSignal.timeout(ms), "abort"),
  (ms) => once(net.connect(server.address().port, "127.0.0.1").setTimeout(ms).unref(), "timeout"),
  async (ms) => {
    let left = 10;
    await new Promise((done) => {
      const ticks = setInterval(() => --left || done(clearInterval(ticks)), ms / 10);
    });
  },
  async (ms) => {
    const timer = setTimeout(() => timer.emit(), ms * 0.75);
    await sleep(ms * 0.25);
    await new Promise((done) => (timer.refresh().emit = done));
  },
];
const read = () => [Date.now(), +new Date(), performance.now(), Number(process.hrtime.bigint()) / 1e6];
const order = [];
const lengths = waits.map((_, n) => 1e6 + 1e5 * n);
await Promise.all(
  waits.map(async (wait, n) => {
    const before = read();
    await wait(lengths[n]);
    const late = read().map((now, clock) => now - before[clock] - lengths[n]);
    assert(late.every((ms) => ms > -50 && ms < 20_000), `${wait}: ${late}`);
    order.push(lengths[n]);
  }),
);
assert.deepEqual(order, lengths);

fs.writeFileSync("stamp", "");
await sleep(600_000);
assert(Math.abs(Date.now() - fs.statSync("stamp").mtimeMs - 610_000) < 11_000);
await fetch(`${process.env.PAY_URL}/v1/charges`, { method: "POST" });
process.exit(0);
