// An order service on nlohmann's JSON library: it loads a catalogue, prices batches of orders, and
// keeps the recent ones with their replies.
#include <deque>
#include <nlohmann/json.hpp>
#include <string>

#include "../../../../allocator/exact/bench/orders.h"
#include "pace.h"

namespace {

using nlohmann::json;

constexpr size_t kProducts = 10000;
constexpr size_t kOrdersPerBatch = 40;
constexpr size_t kBatchesKept = 100;

json make_catalogue() {
  json products;
  for (size_t id = 0; id < kProducts; ++id) {
    products.push_back({{"name", "the product with number " + std::to_string(id)},
                        {"discount", next_random() % 30},
                        {"sizes", {next_random() % 9, next_random() % 9, next_random() % 9}}});
  }
  return products;
}

std::vector<std::string> make_requests() {
  std::vector<std::string> requests;
  json batch;
  for (json& order : json::parse(make_orders())) {
    batch.push_back(std::move(order));
    if (batch.size() == kOrdersPerBatch) requests.push_back(std::exchange(batch, {}).dump());
  }
  return requests;
}

void price(json& order, const json& catalogue) {
  double total = 0;
  for (const json& line : order["lines"]) {
    const json& product = catalogue[next_random() % (1 + next_random() % kProducts)];
    total += line["price"].get<double>() * (100 - product["discount"].get<int>()) / 100;
  }
  order["total"] = total;
}

}  // namespace

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape)
  const std::vector<std::string> requests = make_requests();
  const json catalogue = make_catalogue();
  std::deque<std::pair<json, std::string>> recent;
  for (long request = 0; request < requests_of(count, arguments); ++request) {
    await_request();
    json batch = json::parse(requests[request % requests.size()]);
    for (json& order : batch) price(order, catalogue);
    std::string reply = batch.dump();
    recent.emplace_back(std::move(batch), std::move(reply));
    if (recent.size() > kBatchesKept) recent.pop_front();
  }
  exit(0);  // as a service is stopped, with its data in place
}
