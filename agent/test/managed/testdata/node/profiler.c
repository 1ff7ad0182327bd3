// An addon that reads V8's heap sampler, as pprof's does. Each load exports whether it is running.
void* current_isolate(void) __asm__("_ZN2v87Isolate13TryGetCurrentEv");
void* profiler_of(void* isolate) __asm__("_ZN2v87Isolate15GetHeapProfilerEv");
void* profile_of(void* profiler) __asm__("_ZN2v812HeapProfiler20GetAllocationProfileEv");
int napi_get_boolean(void* environment, _Bool value, void** result);

void* napi_register_module_v1(void* environment, void* exports) {
  napi_get_boolean(environment, profile_of(profiler_of(current_isolate())) != 0, &exports);
  return exports;
}
