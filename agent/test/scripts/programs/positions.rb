# Keeps one large object at each of many awkward places, and prints those places as JSON.
require 'json'

BYTES = 8 << 20 # so large that it is always sampled; its pages are never touched
PLACES = []
KEPT = Array.new(2) { String.new(capacity: BYTES) } # oakum starts once the heap has grown

def keep(thing)
  place = caller_locations(1, 1).first
  KEPT << thing
  PLACES << { function: place.base_label, file: place.absolute_path || place.path, line: place.lineno }
end

def run(source, file) = RubyVM::InstructionSequence.compile(source, file, file).eval

ALLOCATE = 'keep(String.new(capacity: BYTES))'

# Its instructions fill many blocks of the table of lines.
chance = Random.new(Integer(ARGV[0]))
lines = ['def long(n)']
60.times do
  lines.concat([''] * [0, 0, 1, 300].sample(random: chance))
  lines << 'n += 1; ' * [0, 1, 9, 200].sample(random: chance) << ALLOCATE
end
run([*lines, 'end', 'long(0)'].join("\n"), '/app/long.rb')

['café', '泄漏', 'a_name_too_long_to_be_embedded_in_a_small_string'].each do |name|
  run("def #{name}\n#{ALLOCATE}\nend\n#{name}", "/app/#{name}.rb")
end
run(ALLOCATE, "/app/\e[31m\n.rb")
20.times do |number| # each piece of code is freed, and the next takes its addresses
  run(ALLOCATE, format('/app/made-%02d.rb', number))
  GC.start
end

def recurse(depth) = depth > 0 ? recurse(depth - 1) : keep(String.new(capacity: BYTES))

def in_blocks
  Thread.new { keep(String.new(capacity: BYTES)) }.join
  Fiber.new { keep(String.new(capacity: BYTES)) }.resume
  [1].lazy.map { keep(String.new(capacity: BYTES)) }.each_entry.next
end

recurse(900)
GC.compact if GC.respond_to?(:compact)
in_blocks

puts JSON.generate(PLACES)
$stdout.flush
$stdin.read
