#pragma once

#include <algorithm>

#include "spill/relatives.h"

namespace oakum::os {

// Tells which of a numbered series of things a living descendant may have inherited. One token is
// mapped at all times, so even a fork that skips every handler is seen. For the keeper thread only.
class ForkWatch {
 public:
  // Call it before making thing number `newest` + 1, and whenever a fresh answer is needed. No
  // descendant has any thing with a number above the one returned.
  uint64_t newest_inherited(uint64_t newest) {
    Token* spare = nullptr;
    for (Token& token : tokens_) {
      token.is_held = &token == mapped_ || token.relatives.any_alive();
      if (!token.is_held) spare = &token;
    }
    if (mapped_ != nullptr) mapped_->newest = newest;
    if (spare != nullptr) {
      spare->relatives.before_fork();
      spare->mapped_after = newest;
      if (mapped_ != nullptr) {
        mapped_->relatives.after_fork();
        mapped_->is_held = mapped_->relatives.any_alive();
      }
      mapped_ = spare;
    }
    uint64_t inherited = 0;
    for (const Token& token : tokens_) inherited = max(inherited, token.is_held ? token.newest : 0);
    return inherited;
  }

  // As of that call: whether a descendant may have thing number `made`, which this process gave up
  // while the next number was `ended`.
  bool may_be_inherited(uint64_t made, uint64_t ended) const {
    return std::any_of(std::begin(tokens_), std::end(tokens_), [=](const Token& token) {
      return token.is_held && made <= token.newest && ended > token.mapped_after;
    });
  }

 private:
  struct Token {
    Relatives relatives;
    uint64_t mapped_after = 0;
    uint64_t newest = 0;  // when it was unmapped
    bool is_held = false;
  };

  Token tokens_[32];
  Token* mapped_ = nullptr;
};

}  // namespace oakum::os
