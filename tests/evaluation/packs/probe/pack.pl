#!/usr/bin/perl
# A pack for the tests. Its parameter `do` names one of the functions below.
use strict;
use IO::Socket::INET;

my %arguments = @ARGV;
my %params = $arguments{'--test-params'} =~ /"(\w+)": "?([^",}]*)/g;
chdir '/output' or die;
__PACKAGE__->can("do_$params{do}")->();

sub save { open my $file, '>>', shift or die $!; print $file @_ }
sub text { open my $file, '<', shift or return ''; local $/; <$file> }
sub row { save 'items.jsonl', @_, "\n" }

sub do_rows {
    row '{"item_id": "a", "outcome": {"right": true}, "cost": {"usd": 0.25}, "pack_id": "another"}';
    row '{"item_id": "b", "outcome": {"right": false}}';
    save 'arguments', join "\n", @ARGV;
    save 'status', text '/proc/self/status';
    save 'devices', text '/proc/net/dev';
    save 'variables', map "$_=$ENV{$_}\n", keys %ENV;
    save 'writable', join ' ', grep { open my $file, '>', "$_/new" } '/app', '/tmp';
}

sub do_summary { save 'result.json', '{"accuracy": 0.5}' }
sub do_fail { die "refused the key $ENV{PACK_KEY}\n" }
sub do_grow { my $all = 'x' x (200_000_000 + @ARGV) }
sub do_wait { row '{"item_id": "early"}'; sleep 600 }
sub do_flood { row '{"item_id": "early"}'; save "part$_", 'x' x 900_000 for 1 .. 3; sleep 600 }

sub do_tricks {
    symlink $params{target}, 'items.jsonl';
    system 'mkfifo', 'pipe';
    mkdir 'traces';
    save $_, 'text' for 'traces/kept', "traces/\e[2Jname", "\xff";
    chmod 04777, 'traces/kept';
    chmod 0, 'traces';
}

sub ask {
    my ($address, @requests) = @_;
    my $server = IO::Socket::INET->new(PeerAddr => $address, Timeout => 5) or return "no connection\n";
    print $server map "$_\r\n\r\n", @requests;
    local $/;
    <$server>;
}

sub do_reach {
    my ($proxy) = $ENV{HTTPS_PROXY} =~ m{//(.*)};
    my $port = $params{port};
    save 'tunnel', ask $proxy, 'CONNECT Model.test:443 HTTP/1.1', 'GET /tunnel HTTP/1.0';
    save 'plain', ask $proxy, 'GET http://model.test/plain?key=hidden HTTP/1.1';
    save 'chained', ask $proxy, 'CONNECT api.test:443 HTTP/1.1', 'GET /chained HTTP/1.0';
    save 'undeclared', ask $proxy, 'CONNECT sub.model.test:443 HTTP/1.1', 'GET /undeclared HTTP/1.0';
    save 'own', ask $proxy, "CONNECT localhost:$port HTTP/1.1", 'GET /own HTTP/1.0';
    save 'loopback', ask "127.0.0.1:$port", 'GET /loopback HTTP/1.0';
    do_direct();
}

sub do_direct {
    save 'direct', ask $params{bridge}, 'GET /direct HTTP/1.0';
    do_rows();
}
