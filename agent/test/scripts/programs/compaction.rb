# Compacts the heap under a thread that allocates without the global lock.
require 'fiddle'

CHURN = Fiddle::Function.new(Fiddle.dlopen(ARGV[0])['churn'], [Fiddle::TYPE_INT], Fiddle::TYPE_VOID)
HELD = Array.new(8000) { 'x' * 1000 } # oakum starts once the heap has grown

100.times do
  # New code lies in the last pages, which are the ones that are emptied.
  filler = Array.new(20_000) { Object.new }
  call = eval("proc { #{'proc { ' * 8}CHURN.call(4000)#{' }.call' * 8} }")
  filler.clear
  thread = Thread.new(&call)
  Thread.pass
  GC.compact
  thread.join
end
puts "faults: #{GC.stat(:read_barrier_faults)}"
