// A JavaScript engine: objects, strings, regular expressions, sorting, JSON and recursion.
#include <duktape.h>

#include "driver.h"

static const char kScript[] =
    "function tree(depth) { return depth ? {left: tree(depth - 1), right: tree(depth - 1)} : {}; }"
    "function size(node) { return node.left ? 1 + size(node.left) + size(node.right) : 1; }"
    "var orders = [], totals = {}, sum = size(tree(13));"
    "for (var i = 0; i < 6000; i++) {"
    "  orders.push({id: i, customer: 'customer-' + i * 7919 % 500, cents: i * 104729 % 9973});"
    "}"
    "orders = JSON.parse(JSON.stringify(orders));"
    "orders.sort(function (a, b) { return a.cents - b.cents || a.id - b.id; });"
    "orders.forEach(function (order) {"
    "  var key = order.customer.replace(/[a-z]+-(\\d+)/, '$1');"
    "  totals[key] = (totals[key] || 0) + order.cents;"
    "});"
    "for (var key in totals) sum += totals[key] % 1000;"
    "for (var n = 0; n < 200000; n++) sum = (sum * 31 + n) % 1000003;"
    "sum;";

int main(int count, char** arguments) {
  duk_context* engine = duk_create_heap_default();
  uint64_t checksum = 0;
  for (int round = rounds_of(count, arguments); round > 0; --round) {
    duk_eval_string(engine, kScript);
    checksum += duk_get_uint(engine, -1);
    duk_pop(engine);
  }
  duk_destroy_heap(engine);
  return report(checksum);
}
