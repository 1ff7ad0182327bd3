# Ruby's fibers, whose stacks come from a pool and are given back to the kernel when they end.
require "zlib"

$stdout.sync = true
KEPT = []

# Through a method written in C, so that each level takes frames on the machine's stack too.
def keep_below(frames, number)
  return [frames - 1].sum { |rest| keep_below(rest, number) } + 1 if frames > 0

  2.times do
    10.times { |index| KEPT << (number % 256).chr * (1000 + index) }
    Fiber.yield
  end
  number
end

def run_fibers
  (0...1500).filter_map do |number|
    fiber = Fiber.new { keep_below(number * 7 % 30, number) }
    2.times { fiber.resume }
    next fiber if number % 3 == 0

    fiber.resume if number.even? # the rest are left to the collector
    nil
  end
end

first = run_fibers
Thread.new { run_fibers.each(&:resume) }.join
puts "filled #{KEPT.size}"
$stdin.gets
total = (first + run_fibers).sum(&:resume)
puts "used #{total} #{KEPT.reduce(0) { |sum, text| Zlib.crc32(text, sum) }}"
$stdin.gets
