// Sites that give away their types in different ways, and one that must not be given any.
#include <stdlib.h>

#include <vector>

#define SITE extern "C" __attribute__((noinline))

namespace shop {

struct Order {
  long id;
  long cents;
};

struct Customer {
  long id;
};

struct Receipt {
  long number;
};

struct Payment {
  virtual ~Payment() = default;
  long cents = 1;
};

struct Card : Payment {
  long number = 2;
};

}  // namespace shop

namespace {

void* volatile escaped;

void escape(void* chunk) { escaped = chunk; }

}  // namespace

SITE void* checked_malloc(size_t bytes) {
  void* chunk = malloc(bytes);
  if (chunk == nullptr) abort();
  return chunk;
}

SITE void declared() {
  auto* order = static_cast<shop::Order*>(malloc(sizeof(shop::Order)));
  escape(order);
  free(order);
}

SITE void wrapped() {
  auto* order = static_cast<shop::Order*>(checked_malloc(sizeof(shop::Order)));
  escape(order);
  free(order);
}

SITE void assigned_later() {
  shop::Customer** customers;
  escape(nullptr);
  customers = static_cast<shop::Customer**>(calloc(4, sizeof(shop::Customer*)));
  escape(static_cast<void*>(customers));
  free(static_cast<void*>(customers));
}

SITE void contained() {
  std::vector<shop::Receipt> receipts(100);
  escape(receipts.data());
}

SITE void polymorphic() {
  shop::Payment* payment = new shop::Card;
  escape(payment);
}

SITE shop::Order* untyped() {
  static shop::Order order;
  escape(malloc(100));
  return &order;
}

int main() {
  declared();
  wrapped();
  assigned_later();
  contained();
  polymorphic();
  shop::Order* order = untyped();
  escape(order);
}
