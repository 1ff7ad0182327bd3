// Threads that end, collections, deoptimisation, code that dies, and children. The output is always the same.
const { execFileSync } = require('node:child_process');
const { createHash } = require('node:crypto');
const { setImmediate: turn, setTimeout: sleep } = require('node:timers/promises');
const vm = require('node:vm');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');
const zlib = require('node:zlib');

const kept = [];

function pack(shape, depth) {
  return depth > 0 ? pack(shape, depth - 1) : Buffer.alloc(5000 + (shape.size % 7000), String(shape.size));
}

async function round(number) {
  const hash = createHash('sha256').update(String(number));
  const made = vm.runInNewContext(`(function größe${number}(pack, i) { return pack({ ['field' + i % 9]: i, size: i * 37 }, i % 40); })`, {}, `made${number}.js`);
  for (let i = 0; i < 600; i++) {
    if (i % 50 === 0) await turn();
    const packed = i % 3 ? pack({ size: i < 500 ? i : i + 0.5 }, 2) : made(pack, i);
    hash.update(i % 100 ? packed.subarray(0, 16) : zlib.inflateSync(zlib.deflateSync(packed)));
    kept[(number * 600 + i) % 5000] = [`${i}`.padEnd(300), new Array(100).fill(i), i % 20 ? null : packed];
  }
  return hash.digest('hex');
}

async function main() {
  for (let number = 0; number < 16; number++) {
    const fromThread = number % 4 ? '' : new Promise((resolve) => new Worker(__filename).on('message', resolve));
    console.log(await round(number), await fromThread, String(execFileSync('echo', [number])).trim());
    if (number % 5 === 0) gc();
    await sleep(400);
  }
  new Worker(__filename).on('online', () => process.exit(3));
}

if (isMainThread) main();
else round(99).then((hash) => parentPort.postMessage(hash));
