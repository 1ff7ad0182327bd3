#pragma once

#include "base/basics.h"

namespace oakum {

// An intrusive queue of nodes that have `next` and `previous` pointers. Zeroed memory is empty.
template <typename Node>
class List {
 public:
  bool empty() const { return front_ == nullptr; }
  Node* front() const { return front_; }
  Node* back() const { return back_; }

  void push_back(Node* node) {
    node->next = nullptr;
    node->previous = back_;
    (back_ != nullptr ? back_->next : front_) = node;
    back_ = node;
  }

  void remove(Node* node) {
    (node->previous != nullptr ? node->previous->next : front_) = node->next;
    (node->next != nullptr ? node->next->previous : back_) = node->previous;
    node->next = node->previous = nullptr;
  }

  Node* pop_front() {
    Node* node = front_;
    if (node != nullptr) remove(node);
    return node;
  }

 private:
  Node* front_ = nullptr;
  Node* back_ = nullptr;
};

// For a loop over nodes that are linked by `next`.
template <typename Node>
struct Chain {
  Chain begin() const { return *this; }
  static Chain end() { return {}; }
  bool operator==(const Chain&) const = default;
  Node* operator*() const { return node; }
  void operator++() { node = node->next; }

  Node* node;
};

}  // namespace oakum
