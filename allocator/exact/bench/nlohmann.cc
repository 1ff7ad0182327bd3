// nlohmann's JSON library parses orders, adds a total to each, and prints them.
#include <nlohmann/json.hpp>

#include "orders.h"

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape)
  const std::string text = make_orders();
  uint64_t checksum = 0;
  for (int round = rounds_of(count, arguments); round > 0; --round) {
    nlohmann::json orders = nlohmann::json::parse(text);
    for (nlohmann::json& order : orders) {
      double total = 0;
      for (const nlohmann::json& line : order["lines"]) {
        total += line["price"].get<double>() * line["count"].get<int>();
      }
      order["total"] = total;
    }
    checksum += orders.dump(2).size();
  }
  return report(checksum);
}
