# Two lines allocate through one C stack. One leaks 3 MB a second, and one replaces what it has.
SECONDS = 60
LEAKED = []
RECENT = Array.new(200)

def handle(turn)
  RECENT[turn % RECENT.size] = 'r' * 1000 # healthy
  LEAKED << 'l' * 1000 # leaks: small
end

puts 'ready'
$stdout.flush
(SECONDS * 20).times do
  150.times { |turn| handle(turn) }
  sleep 0.05
end
