#pragma once

#include <string>

#include "driver.h"

// About a megabyte of JSON.
inline std::string make_orders() {
  std::string text = "[";
  for (int id = 0; id < 4000; ++id) {
    text += R"({"id":)" + std::to_string(id) + R"(,"customer":"customer number )" +
            std::to_string(next_random() % 500) + R"(","paid":true,"lines":[)";
    for (uint32_t line = next_random() % 6; line != ~0U; --line) {
      text += R"({"article":"article-)" + std::to_string(next_random()) + R"(","price":)" +
              std::to_string(next_random() % 10000) + R"(.25,"count":)" +
              std::to_string(next_random() % 9) + (line != 0 ? "}," : "}]},");
    }
  }
  text.back() = ']';
  return text;
}
