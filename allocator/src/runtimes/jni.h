// The few functions of JNI and JVMTI that are used, by their places in the specifications' tables.
#pragma once

#include "base/basics.h"

namespace oakum::runtimes::hotspot {

using Object = void*;

// An interface pointer leads to a table of functions, which take it first.
template <typename Index>
class Interface {
 public:
  template <typename Result = int32_t, typename... Arguments>
  Result call(Index function, Arguments... arguments) {
    using Function = Result(Interface*, Arguments...);
    return reinterpret_cast<Function*>(table_[static_cast<size_t>(function)])(this, arguments...);
  }

 private:
  void* const* table_;
};

enum class VmCall : uint8_t { kDetach = 5, kGetEnv = 6, kAttachAsDaemon = 7 };

enum class JniCall : uint8_t {
  kFindClass = 6,
  kExceptionClear = 17,
  kNewGlobalRef = 21,
  kIsSameObject = 24,
  kGetMethodId = 33,
  kCallObjectMethod = 36,
  kGetFieldId = 94,
  kGetLongField = 101,
  kGetStaticMethodId = 113,
  kCallStaticObjectMethod = 116,
  kNewWeakGlobalRef = 226,
  kDeleteWeakGlobalRef = 227,
};

// One less than the numbers in jvmti.h.
enum class JvmtiCall : uint8_t {
  kSetEventNotificationMode = 1,
  kForceGarbageCollection = 107,
  kSetEventCallbacks = 121,
  kAddCapabilities = 141,
  kRelinquishCapabilities = 142,
  kSetHeapSamplingInterval = 155,
};

using Vm = Interface<VmCall>;
using Jni = Interface<JniCall>;
using Jvmti = Interface<JvmtiCall>;

constexpr int32_t kJniVersion = 0x000a'0000;
constexpr int32_t kJvmtiVersion = 0x300b'0000;

// Null if it throws, or if any of the pointers that it is given is null.
template <typename... Arguments>
Object try_call(Jni* jni, JniCall function, Arguments... arguments) {
  if ((... || (arguments == Arguments{}))) return nullptr;
  auto* result = jni->call<Object>(function, arguments...);
  jni->call<void>(JniCall::kExceptionClear);
  return result;
}

}  // namespace oakum::runtimes::hotspot
