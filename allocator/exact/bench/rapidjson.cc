// RapidJSON parses orders, adds a total to each, and prints them.
#include <rapidjson/document.h>
#include <rapidjson/prettywriter.h>

#include "orders.h"

int main(int count, char** arguments) {
  const std::string text = make_orders();
  uint64_t checksum = 0;
  for (int round = rounds_of(count, arguments); round > 0; --round) {
    rapidjson::Document orders;
    orders.Parse(text.c_str());
    for (rapidjson::Value& order : orders.GetArray()) {
      double total = 0;
      for (const rapidjson::Value& line : order["lines"].GetArray()) {
        total += line["price"].GetDouble() * line["count"].GetInt();
      }
      order.AddMember("total", total, orders.GetAllocator());
    }
    rapidjson::StringBuffer printed;
    rapidjson::PrettyWriter<rapidjson::StringBuffer> writer(printed);
    orders.Accept(writer);
    checksum += printed.GetSize();
  }
  return report(checksum);
}
