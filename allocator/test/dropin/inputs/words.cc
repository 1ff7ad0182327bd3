// Something for the compiler to work on.
#include <algorithm>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <unordered_set>
#include <vector>

#ifdef PAUSE
#include "pause.h"
#endif

int main() {
  std::map<std::string, std::vector<size_t>> places;
  std::unordered_set<std::string> pairs;
  std::string previous;
  for (size_t index = 0; index < 20'000; ++index) {
    std::ostringstream word;
    word << std::hex << index * index % 9973;
    places[word.str()].push_back(index);
    pairs.insert(previous + word.str());
    previous = word.str();
  }
  std::vector<std::string> sorted(pairs.begin(), pairs.end());
  std::stable_sort(sorted.begin(), sorted.end());
  std::cout << places.size() << ' ' << sorted.size() << ' ' << sorted[sorted.size() / 2] << '\n';
}
