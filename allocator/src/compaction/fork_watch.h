#pragma once

#include "spill/relatives.h"

namespace oakum::os {

// Tells which of a numbered series of things a living descendant may have inherited. One token is
// mapped at all times, so even a fork that skips every handler is seen. For the keeper thread only.
class ForkWatch {
 public:
  // Call it before making thing number `newest` + 1, and whenever a fresh answer is needed. No
  // descendant has any thing with a number above the one returned.
  uint64_t newest_inherited(uint64_t newest) {
    uint64_t inherited = 0;
    Token* spare = nullptr;
    for (Token& token : tokens_) {
      if (&token == mapped_) continue;
      if (token.relatives.any_alive()) {
        inherited = max(inherited, token.newest);
      } else {
        spare = &token;
      }
    }
    if (spare == nullptr) return newest;
    spare->relatives.before_fork();
    if (mapped_ != nullptr) {
      mapped_->relatives.after_fork();
      mapped_->newest = newest;
      if (mapped_->relatives.any_alive()) inherited = newest;
    }
    mapped_ = spare;
    return inherited;
  }

 private:
  struct Token {
    Relatives relatives;
    uint64_t newest = 0;  // when it was unmapped
  };

  Token tokens_[32];
  Token* mapped_ = nullptr;
};

}  // namespace oakum::os
