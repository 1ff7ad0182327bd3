// A shop in JavaScript, on the Duktape engine: a catalogue, sessions that expire, and a page cache.
#include <duktape.h>

#include "pace.h"

static const char kShop[] =
    "var seed = 1, products = [], sessions = [], pages = {}, pageOrder = [];"
    "function random(n) { seed = seed * 16807 % 2147483647; return seed % n; }"
    "function words(n) { var w = []; while (n--) w.push('w' + random(9999)); return w.join(' '); }"
    "for (var i = 0; i < 12000; i++) {"
    "  products.push({id: i, name: 'product ' + i, cents: random(9999), about: words(12),"
    "                 sizes: [random(9), random(9), random(9)]});"
    "}"
    "function popular() { return products[random(1 + random(1 + random(products.length)))]; }"
    "function visit(number) {"
    "  var cart = [];"
    "  for (var n = 1 + random(6); n--;) cart.push({product: popular().id, count: 1 + random(3)});"
    "  var session = JSON.parse(JSON.stringify({user: 'user-' + number, cart: cart}));"
    "  session.token = new Uint8Array(256);"
    "  session.total = function () {"
    "    return cart.reduce(function (sum, line) {"
    "      return sum + line.count * products[line.product].cents; }, 0);"
    "  };"
    "  sessions.push(session);"
    "}"
    "function page(number) {"
    "  var rows = [];"
    "  for (var n = 40; n--;) { var p = popular(); rows.push('<li>' + p.name + ': ' + p.about); }"
    "  pages[number] = rows.join('');"
    "  pageOrder.push(number);"
    "  if (pageOrder.length > 100) delete pages[pageOrder.shift()];"
    "}"
    "function serve(number) {"
    "  for (var n = 0; n < 20; n++) visit(20 * number + n);"
    "  for (n = 0; n < 5; n++) sessions[sessions.length - 1 - random(20)].total();"
    "  page(number);"
    "  if (sessions.length > 2000) sessions.splice(0, 20);"
    "}";

int main(int count, char** arguments) {
  duk_context* engine = duk_create_heap_default();
  duk_eval_string_noresult(engine, kShop);
  for (int request = 0; request < requests_of(count, arguments); ++request) {
    await_request();
    duk_get_global_string(engine, "serve");
    duk_push_int(engine, request);
    duk_call(engine, 1);
    duk_pop(engine);
  }
  return 0;
}
