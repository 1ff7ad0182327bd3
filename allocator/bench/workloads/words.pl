# Everyday Perl: splits lines, counts into nested hashes, sorts and formats.
use strict;
use warnings;

my $lines = 300_000 * $ARGV[0];
my (%by_client, @requests);
for my $n (1 .. $lines) {
    my $line = sprintf 'client%d GET /item/%d?ref=%d %d', $n % 4999, $n * 31 % 20011, $n, $n % 977;
    my ($client, $verb, $address, $bytes) = split ' ', $line;
    my ($path, $query) = $address =~ /^(.*)\?(.*)$/;
    $by_client{$client}{$path} += $bytes;
    push @requests, {client => $client, verb => $verb, query => [split /=/, $query]};
    shift @requests if @requests > $lines / 4;
}
my $report = '';
$report .= join(',', $_, sort keys %{$by_client{$_}}) . "\n" for sort keys %by_client;
print length($report), "\n";
