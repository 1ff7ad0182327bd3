// Everyday Node: encodes, compresses, hashes and parses messages, whose buffers come from malloc.
const { createHash } = require("node:crypto");
const { gunzipSync, gzipSync } = require("node:zlib");

const kept = new Map();
for (let number = 0; number < 3000 * Number(process.argv[2]); number++) {
  const rows = Array.from({ length: 20 + (number % 200) }, (_, n) => ({ id: n, text: `row ${n * number}` }));
  const body = gunzipSync(gzipSync(JSON.stringify(rows), { level: 1 }));
  kept.set(createHash("sha1").update(body).digest("hex"), [body, JSON.parse(body).length]);
}
console.log(kept.size);
