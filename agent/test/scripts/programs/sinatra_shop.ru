# A Sinatra service with four leaks. With HEALTHY set, each store keeps only its latest entries.
require 'active_support'
require 'active_support/cache'
require 'erb'
require 'json'
require 'nokogiri'
require 'sinatra/base'

class Shop < Sinatra::Base
  HEALTHY = ENV.key?('HEALTHY')
  PAGE = ERB.new('<% rows.each do |row| %><li><%= row["name"].capitalize %>: <%= row["price"].round(2) %><% end %>')
  ORDERS = JSON.generate(Array.new(20) { |n| { id: n, note: 'n' * 5000 } })
  FEED = "<feed>#{"<entry id='1'>#{'e' * 400}</entry>" * 110}</feed>"
  CACHE = ActiveSupport::Cache::MemoryStore.new(size: 1 << 30)
  KEPT = Hash.new { |all, name| all[name] = [] }

  after { KEPT.each_value { |list| list.shift while list.size > 8 } if HEALTHY }

  get '/work/:turn' do |turn|
    rows = Array.new(100) { |n| { name: "item #{turn} #{n}", price: n / 7.0 } }
    PAGE.result_with_hash(rows: JSON.parse(JSON.generate(rows)))
  end

  get '/log/:turn' do |turn|
    KEPT[:log] << Array.new(50) { turn.ljust(2000, '.') } # leaks: log
    'ok'
  end

  get '/json/:turn' do
    KEPT[:orders] << JSON.parse(ORDERS) # leaks: json
    'ok'
  end

  get '/nokogiri/:turn' do
    KEPT[:feeds] << Nokogiri::XML(FEED) # leaks: nokogiri
    'ok'
  end

  get '/cache/:turn' do |turn|
    CACHE.write(HEALTHY ? turn.to_i % 8 : turn, Random.bytes(100_000)) # leaks: cache
    'ok'
  end
end

run Shop
