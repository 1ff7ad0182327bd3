// A paced service, and its client, that keep what they make for different times. Depends on Node alone.
"use strict";

const crypto = require("node:crypto");
const fs = require("node:fs");
const http = require("node:http");
const v8 = require("node:v8");
const vm = require("node:vm");
const zlib = require("node:zlib");

let seed = Number(process.argv[2]);
const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
const keep = (value, milliseconds) => setTimeout(() => value, milliseconds);
const order = () => ({
  id: below(1e9),
  lines: Array.from({ length: 50 + below(200) }, () => ({ sku: `sku-${below(1e6)}`, price: below(1e4) })),
});

const catalogue = Array.from({ length: 400 }, () => crypto.randomBytes(20_000));

const routes = [
  (body) => crypto.createHash("sha256").update(body).update(catalogue[below(400)]).digest("hex"),
  (body) => zlib.gzipSync(body),
  (body) => String(keep(v8.serialize(JSON.parse(body)), 4_000).hasRef()),
  () => String(keep(Buffer.from(fs.readFileSync(__filename, "hex").repeat(9)), 25_000).hasRef()),
  () => String(vm.runInThisContext(`(${order})\n, ${below(1e9)} + [1, 2, 3].map((x) => x * ${below(99)}).length`)),
  (body) => String(body).replace(new RegExp(`sku-${below(99)}\\d+`, "g"), (sku) => new URL(`/item/${sku}`, "file:///").href),
];

const server = http.createServer((request, response) => {
  const parts = [];
  request.on("data", (part) => parts.push(part));
  request.on("end", () => response.end(routes[below(routes.length)](Buffer.concat(parts))));
});

server.listen("shop.sock", () =>
  setInterval(() => {
    http.request({ socketPath: "shop.sock", method: "POST" }, (response) => response.resume()).end(JSON.stringify(order()));
  }, 25),
);
