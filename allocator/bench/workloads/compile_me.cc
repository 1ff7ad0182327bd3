// Only ever compiled: templates from the standard library give the compiler a typical day's work.
#include <functional>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

using Value = std::variant<long, double, std::string, std::vector<std::string>>;

template <typename Key>
std::string tabulate(const std::vector<std::pair<Key, Value>>& rows) {
  std::map<Key, std::vector<std::shared_ptr<Value>>> sorted;
  std::unordered_map<Key, std::function<size_t()>> counters;
  for (const auto& row : rows) {
    auto& values = sorted[row.first];
    values.push_back(std::make_shared<Value>(row.second));
    counters[row.first] = [&values] { return values.size(); };
  }
  std::ostringstream text;
  for (const auto& entry : sorted) text << entry.first << counters.at(entry.first)() << '\n';
  return text.str();
}

template std::string tabulate(const std::vector<std::pair<long, Value>>&);
template std::string tabulate(const std::vector<std::pair<std::string, Value>>&);
