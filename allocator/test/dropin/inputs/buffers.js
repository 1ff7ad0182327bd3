// Holds buffers and half-used hashes outside V8's heap, then hands them to zlib, a worker and a child.
const { execFileSync } = require("node:child_process");
const { createHash } = require("node:crypto");
const { once } = require("node:events");
const { promisify } = require("node:util");
const { Worker } = require("node:worker_threads");
const zlib = require("node:zlib");

const WORKER = `
  const { parentPort, workerData } = require("node:worker_threads");
  parentPort.postMessage(workerData.map((bytes) => bytes.reverse()));`;

async function main() {
  const buffers = [];
  const hashes = [];
  for (let index = 0; index < 1500; index++) {
    const seed = createHash("sha512").update(String(index)).digest();
    buffers.push(Buffer.alloc(100 + ((index * 7919) % 30000), seed));
    hashes.push(createHash("sha256").update(buffers[index]));
  }
  console.log("filled", buffers.length);
  await once(process.stdin, "data");

  const total = createHash("sha256");
  total.update(execFileSync("cat", { input: Buffer.concat(buffers.slice(0, 40)) }));
  const zipped = await Promise.all(buffers.slice(0, 200).map((each) => promisify(zlib.gzip)(each)));
  for (const each of zipped) total.update(zlib.gunzipSync(each));
  const [reversed] = await once(new Worker(WORKER, { eval: true, workerData: buffers }), "message");
  reversed.forEach((each, index) => total.update(hashes[index].update(each).digest()));
  console.log("used", total.digest("hex"));
  await once(process.stdin, "end");
}

main();
