# Everyday Ruby: builds records, round-trips JSON and renders a template.
require "erb"
require "json"

page = ERB.new("<% items.each do |item| %><li><%= item['name'] %>: <%= item['text'] %></li><% end %>")
kept = {}
(600 * Float(ARGV[0])).to_i.times do |number|
  records = Array.new(200) { |n| { name: "item #{number}-#{n}", text: "word#{n} " * (n % 40), tags: [n, n % 7] } }
  items = JSON.parse(JSON.generate(records))
  kept[number / 2] = [items, page.result(binding)]
end
puts kept.size
