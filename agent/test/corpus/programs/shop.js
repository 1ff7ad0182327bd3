// An HTTP service for the corpus. Depends on Node alone. Requests are /ROUTE/KEY.
"use strict";

const crypto = require("node:crypto");
const http = require("node:http");

const CACHED_PAGES = 600;
const pages = new Map();
const uploads = [];

function render(key, lines) {
  return Buffer.from(JSON.stringify({ id: key, text: `product ${key} `.repeat(lines) }));
}

const routes = {
  // A Map keeps its order, so the first key is the least recently used.
  page(key) {
    const page = pages.get(key) ?? render(key, 800);
    pages.delete(key);
    pages.set(key, page);
    if (pages.size > CACHED_PAGES) pages.delete(pages.keys().next().value);
    return page;
  },

  // Its Buffer is freed whenever the collector next runs.
  digest(key) {
    return crypto.createHash("md5").update(render(key, 3000)).digest("hex");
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
