#pragma once

namespace oakum {

// A lambda as the argument of a function that is no template. It refers to the lambda, which must
// outlive it.
template <typename... Arguments>
class Callback {
 public:
  template <typename Function>
  // NOLINTNEXTLINE(google-explicit-constructor): lambdas should pass as callbacks.
  Callback(const Function& function) : function_(&function), call_(call<Function>) {}

  void operator()(Arguments... arguments) const { call_(function_, arguments...); }

 private:
  template <typename Function>
  static void call(const void* function, Arguments... arguments) {
    (*static_cast<const Function*>(function))(arguments...);
  }

  const void* function_;
  void (*call_)(const void*, Arguments...);
};

}  // namespace oakum
