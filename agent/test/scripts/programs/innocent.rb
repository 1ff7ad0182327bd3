# Makes garbage so slowly that no collection comes, and says so when it is half way through.
$stdout.sync = true
START = String.new(capacity: 8 << 20) # oakum starts once the heap has grown
GC.start
GC.disable
300.times do |turn|
  ('g' * 100_000).size
  sleep 0.1
  puts 'half way' if turn == 160
end
