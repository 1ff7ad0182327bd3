set startup-with-shell off
set breakpoint pending on
break -probe-stap otel_memory:alloc
commands
  printf "alloc %lu %lu %lu\n", $_probe_arg0, $_probe_arg1 >> 20, $_probe_arg2 >> 20
  continue
end
break -probe-stap otel_memory:free
commands
  printf "free %lu\n", $_probe_arg0
  continue
end
run
