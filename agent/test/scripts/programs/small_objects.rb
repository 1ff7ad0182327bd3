# Leaks objects that malloc never sees, among many more that are garbage.
START = String.new(capacity: 8 << 20) # oakum starts once the heap has grown
chain = nil
1_500_000.times do
  chain = [chain]
  [Object.new, Object.new] # healthy
end
puts 'done'
$stdout.flush
$stdin.read
