# Allocates while frames, code and threads come and go. Its output is the same on every run.
require 'zlib'

Warning[:experimental] = false
$stdout.sync = true
RubyVM::YJIT.enable if defined?(RubyVM::YJIT.enable)
ROUNDS = Integer(ARGV[0])
HELD = Array.new(6000) { 'x' * 1000 } # oakum starts once the heap has grown

def work(size = 60) = Zlib.crc32(Array.new(size) { |n| { n => n.to_s * 700 }.values }.join)

def threads_exit
  sleepers = Array.new(4) { Thread.new { sleep rescue work } }
  values = Array.new(12) { Thread.new { work + Zlib::Deflate.deflate('x' * 50_000).size } }.map(&:value)
  sleepers.each(&:kill).each(&:join)
  values
end

def fibers
  all = Array.new(30) { |n| Fiber.new { loop { Fiber.yield work(n) } } }
  all.map(&:resume) + all.map(&:resume)
end

def code_dies
  Array.new(60) { |n| Class.new { class_eval("def f#{n} = work(9)", "/made/#{n}.rb") }.new.send("f#{n}") }
end

FINALIZER = proc { work(5) }

def collection
  100.times { ObjectSpace.define_finalizer(Object.new, FINALIZER) }
  beside = Thread.new { Array.new(20) { Zlib::Deflate.deflate('y' * 50_000).size } } # without the lock
  GC.compact if GC.respond_to?(:compact)
  [work, beside.value]
end

def deoptimisation
  adder = Class.new { def add(a, b) = a + b }
  results = Array.new(500) { |n| adder.new.add(n, n) } + Array.new(500) { |n| adder.new.add('a' * n, 'b' * 700) }
  adder.prepend(Module.new { def add(a, b) = [super, work(2)] })
  TracePoint.new(:line, :call, :c_return) { 'z' * 2000 }.enable { results + Array.new(9) { adder.new.add(1, 2) } }
end

def descend(depth) = ('d' * 700).size + descend(depth + 1)

def recursion
  Thread.new do
    descend(0)
  rescue SystemStackError => e
    e.class
  end.value
end

def forks = Process.wait2(fork { exit!((work + Array.new(6000) { 'c' * 1000 }.size) % 100) })[1].exitstatus

def ractors
  all = Array.new(3) { Ractor.new { Array.new(500) { |n| n.to_s * 700 }.sum(&:size) } }
  all.map { |each| each.respond_to?(:value) ? each.value : each.take }
end

%i[forks threads_exit fibers code_dies collection deoptimisation recursion ractors].each do |part|
  puts "#{part} #{Zlib.crc32(Array.new(ROUNDS) { send(part) }.inspect)}"
end
$stdin.gets
6.times { Thread.new { loop { Zlib::Deflate.deflate('z' * 1000) } } }
at_exit { work(500) }
