// An HTTP service for the corpus. Depends on Node alone. Requests are /ROUTE/KEY.
"use strict";

const crypto = require("node:crypto");
const http = require("node:http");

const uploads = [];
const sessions = [];

function render(key, lines) {
  return Buffer.from(JSON.stringify({ id: key, text: `product ${key} `.repeat(lines) }));
}

// A Map keeps its order, so the first key is the least recently used. Evicted Buffers are old, and
// wait for a full collection, which V8 starts when they add up to tens of megabytes.
function cache(capacity, lines) {
  const entries = new Map();
  return (key) => {
    const entry = entries.get(key) ?? render(key, lines);
    entries.delete(key);
    entries.set(key, entry);
    if (entries.size > capacity) entries.delete(entries.keys().next().value);
    return entry;
  };
}

const routes = {
  page: cache(600, 800),
  catalogue: cache(100, 20_000),

  // Its Buffer is freed whenever the collector next runs.
  digest(key) {
    return crypto.createHash("md5").update(render(key, 3000)).digest("hex");
  },

  // Leaks in the JavaScript heap.
  session(key) {
    for (let i = 0; i < 20; i++) sessions.push(new Array(1500).fill(key));
    return "opened";
  },

  // Leaks: nothing ever trims the array.
  upload() {
    uploads.push(crypto.randomFillSync(Buffer.alloc(100_000)));
    return "stored";
  },
};

http
  .createServer({ keepAliveTimeout: 0 }, (request, response) => {
    const [, route, key] = request.url.split("/");
    response.end(routes[route](key));
  })
  .listen(Number(process.argv[2]), "127.0.0.1");
