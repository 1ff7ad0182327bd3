// A web service with its own load, and four ways to leak. agent/test/managed describes its arguments.
const { EventEmitter } = require('node:events');
const http = require('node:http');
const { setTimeout: sleep } = require('node:timers/promises');
const express = require('express');
const NodeCache = require('node-cache');
const { parse } = require('qs');

const [leak, mode] = process.argv.slice(2);
const healthy = mode === 'healthy';
const items = Array.from({ length: 200 }, (_, i) => ({ name: `a pair of socks, size ${i}`, count: i, tags: ['wool', 'red'] }));
const order = JSON.stringify({ items });
const history = JSON.stringify(new Array(8).fill(items));
const query = items.slice(0, 10).map((_, i) => `filter${i}[name]=${'socks%20'.repeat(2000)}`).join('&');

const carts = new NodeCache({ stdTTL: healthy ? 2 : 0, checkperiod: 1, useClones: false });
const settings = new EventEmitter().setMaxListeners(0);
const searches = new Map();
const uploads = [];

const routes = express.Router();

routes.get('/cache/:id', function remember(request, response) { // leak: cache
  carts.set(request.params.id, JSON.parse(history));
  response.json(items[0]);
});

routes.get('/listeners/:id', function subscribe(request, response) { // leak: listeners
  const prices = new Array(16000).fill(request.params.id);
  const refresh = () => prices.length;
  settings.on('change', refresh);
  if (healthy) response.on('close', () => settings.off('change', refresh));
  response.json(items[0]);
});

routes.get('/searches/:id', function search(request, response) { // leak: searches
  searches.set(request.params.id, parse(query));
  if (healthy && searches.size > 50) searches.delete(searches.keys().next().value);
  response.json(items[0]);
});

routes.get('/buffers/:id', function upload(_, response) { // leak: buffers
  uploads.push(Buffer.alloc(131072, 1));
  if (healthy && uploads.length > 20) uploads.shift();
  response.json(items[0]);
});

routes.get('/browse/:id', (_, response) => response.json(JSON.parse(order)));

function retained() {
  gc();
  gc();
  return process.memoryUsage()[leak === 'buffers' ? 'arrayBuffers' : 'heapUsed'];
}

const server = express().use(routes).listen(0, '127.0.0.1', async () => {
  const agent = new http.Agent({ keepAlive: true });
  const get = (path) => new Promise((resolve) => {
    http.get({ host: '127.0.0.1', port: server.address().port, path, agent }, (response) => response.resume().on('end', resolve));
  });
  await get('/browse/0');
  const before = retained();
  const began = performance.now();
  console.log('ready');
  if (Number(mode) > 0) {
    for (let i = 0; i < mode; i++) await get(`/${i % 100 ? 'browse' : leak}/${i}`);
    process.exit(0);
  }
  process.stdin.resume().on('end', () => {
    const seconds = (performance.now() - began) / 1000;
    console.log((retained() - before) / seconds);
    process.exit(0);
  });
  for (let i = 0; i < 25 * 120; i++) {
    await sleep(Math.max(0, began + i * 40 - performance.now()));
    await get(`/${i % 4 ? leak : 'browse'}/${i}`);
  }
  process.exit(1);
});
